"""Why a task or job is where it is."""

from collections.abc import Mapping

import attrs

from batchsched.cluster import Job, Task
from batchsched.framework.diagnosis import Cause, diagnose, job_cause
from batchsched.framework.session import Session


@attrs.frozen(kw_only=True)
class Explanation:
    """Why the task or job `name` waits, or where it is. `str` renders it as text.

    Attributes:
        gate: What holds it back, or None if nothing does.
        resources: The resources that it lacks there.
        turned_away: How many nodes each filter or lack of room turned away.
    """

    name: str
    gate: str | None
    reason: str
    resources: frozenset[str] = frozenset()
    turned_away: Mapping[str, int] = attrs.field(factory=dict)

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def explain(session: Session, subject: Task | Job) -> Explanation:
    job = subject if isinstance(subject, Job) else subject.job
    causes = diagnose(session, job) if job else {}
    cause: Cause | None
    if isinstance(subject, Task):
        cause = causes.get(subject)
        state = f"{subject.status}{f' on {subject.node}' * bool(subject.node)}"
    else:
        cause = next(iter(causes.values()), None) or job_cause(session, subject)
        state = f"{subject.phase}, with {subject.counts.ready} tasks ready"
    if cause is None:
        return Explanation(name=subject.name, gate=None, reason=state)
    return Explanation(name=subject.name, **attrs.asdict(cause, recurse=False))
