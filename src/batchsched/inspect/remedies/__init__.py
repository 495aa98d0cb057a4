"""Changes that might start a job, the least intrusive first. They are guesses until tried."""

from collections.abc import Iterator, Mapping

from batchsched.cluster import Job
from batchsched.framework.explanation.building import cause_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.values import Gate
from batchsched.inspect.dry_run import DryRun
from batchsched.inspect.remedies import jobs, nodes, policy
from batchsched.inspect.remedies.victims import make_way
from batchsched.inspect.remedies.waiting_job import Remedy, WaitingJob
from batchsched.model import JobPhase

__all__ = ["PRECEDENCE", "Remedy", "remedies"]

PRECEDENCE = frozenset({"raise_priority", "raise_queue_priority"})
"""The kinds that put a job ahead of those who would take its room."""

_STOP = "stop_tasks"
_PROPOSERS = (
    jobs.lift_gates,
    policy.provide_queue,
    nodes.uncordon,
    policy.raise_capability,
    policy.raise_weight,
    policy.raise_quota,
    policy.overcommit_more,
    jobs.raise_priority,
    policy.raise_queue_priority,
    jobs.tolerate,
    jobs.drop_constraint,
    jobs.widen_topology,
    policy.enable_eviction,
    make_way,
    jobs.lower_minimum,
    jobs.request_less,
    nodes.add_nodes,
)


def remedies(
    run: DryRun, job: Job, cause: Cause, priority_classes: Mapping[str, int] | None
) -> list[Remedy]:
    session, mark = run.session, run.session._context.journal.mark()
    rivals = {task.job for task in run.placed if task.job and task.node} - {job}
    unadmitted = cause.gate is Gate.ADMISSION
    if unadmitted:  # what it would lack once admitted is often why it is not
        session._context.journal.set_phase(job, JobPhase.INQUEUE)
        cause = cause_of(session, job) or cause
        session._context.journal.unwind(mark)
    found = list(
        _propose(WaitingJob(session, job, cause, unadmitted, frozenset(rivals), priority_classes))
    )
    return sorted(found, key=lambda remedy: remedy.kind == _STOP)  # the most intrusive of all


def _propose(waiting: WaitingJob) -> Iterator[Remedy]:
    for proposer in _PROPOSERS:
        for change in proposer(waiting):
            kind = proposer.__name__
            if proposer in (jobs.drop_constraint, jobs.request_less):
                kind = change.description
            elif proposer is make_way:
                kind = _STOP if change.remove else "move_tasks"
            yield Remedy(kind, change)
