"""Jobs that were promised a start within some time."""

import math
from typing import Literal

import attrs

from batchsched.framework import Job, Plugin, Session, register_plugin
from batchsched.plugins.durations import duration_argument, seconds


@register_plugin("sla")
@attrs.frozen(kw_only=True)
class ServiceLevel(Plugin):
    """Order by deadline, and admit an overdue job past the votes of later tiers.

    A deadline is `JobInfo.max_wait`, or else `max_wait`, after the job's creation.
    """

    max_wait: float | str | None = duration_argument("sla-waiting-time", None)

    def job_key(self, session: Session, job: Job) -> float:
        if job.info.max_wait is not None:
            return job.created + job.info.max_wait
        return math.inf if self.max_wait is None else job.created + seconds(self.max_wait)

    def admits(self, session: Session, job: Job) -> Literal[True] | None:
        deadline = self.job_key(session, job)
        return True if deadline < math.inf and session.has_passed(deadline) else None
