"""Dominant resource fairness between jobs."""

from collections.abc import Mapping, Sequence

import attrs

from batchsched.framework import Claim, Job, Plugin, Session, Task, register_plugin
from batchsched.plugins.shares import combined, dominant_share

_TOLERANCE = 1e-6


@register_plugin("drf")
@attrs.frozen(kw_only=True)
class DominantShare(Plugin):
    """Serve first the job that holds the least of the resource that it holds most of."""

    def job_key(self, session: Session, job: Job) -> float:
        return dominant_share(job.held, session.total)

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        job = victims[0].job
        held: Mapping[str, int] = job.held if job else {}
        left = combined(held, [task.demand for task in victims], -1)
        return dominant_share(left, session.total) >= self.claim_key(session, claim) - _TOLERANCE

    def claim_key(self, session: Session, claim: Claim) -> float:
        return dominant_share(combined(claim.job.held, [claim.demand]), session.total)
