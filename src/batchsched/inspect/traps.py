"""The known ways in which Volcano's own rules keep a job waiting while room idles.

Each test looks at the books as a dry run leaves them. The plugin `progress` avoids all these
traps, so none is looked for under it.
"""

from collections.abc import Iterable, Iterator

import attrs
import numpy as np

from batchsched.cluster import Job, Task, TaskStatus
from batchsched.framework import Session
from batchsched.framework.explanation.building import cause_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.eviction import gang_demand, possible_rows
from batchsched.framework.explanation.values import Gate
from batchsched.inspect.taints import is_in_service
from batchsched.model import JobPhase
from batchsched.model.quantity import format_units

_LONG_WAIT = 1800
_MOST_DIAGNOSED = 50
_FOR_ROOM = (Gate.NODES, Gate.GANG, Gate.TOPOLOGY)


@attrs.frozen
class Trap:
    """A known trap by `name`, the `evidence` that a job is in it, and the `remedy` in Volcano."""

    name: str
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name}: {self.evidence}. In Volcano, {self.remedy}."


def traps(session: Session, job: Job, cause: Cause) -> list[Trap]:
    config = session.config
    if "progress" in config.plugins or "allocate" not in config.actions:
        return []
    tests = (_idle_admissions, _idle_shares, _inflated_shares, _partial_gangs, _overtaken)
    return [trap for test in tests for trap in test(session, job, cause)]


def _names(jobs: Iterable[Job]) -> str:
    return ", ".join(sorted(job.name for job in jobs))


def _idle_admissions(session: Session, job: Job, cause: Cause) -> Iterator[Trap]:
    """It would be admitted, and placed, if the admitted jobs that hold nothing were not."""
    if cause.gate is not Gate.ADMISSION:
        return
    idle = [
        other
        for other in session.jobs.values()
        if other.phase is JobPhase.INQUEUE and not other.counts.placed and other.info.min_resources
        if other.tasks and not cause.resources.isdisjoint(other.info.min_resources)
    ]
    journal = session._context.journal
    mark, by_overcommit = journal.mark(), "overcommit" in cause.reason
    idle = [other for other in idle if by_overcommit or _top(other) is _top(job)]
    for other in idle:
        journal.set_phase(other, JobPhase.PENDING)
    admitted = bool(idle) and not session.refusals(job)
    journal.set_phase(job, JobPhase.INQUEUE)
    then = cause_of(session, job) if admitted else None
    journal.unwind(mark)
    if admitted and (then is None or then.gate is Gate.TURN or not job.tasks):
        limit = "overcommit-factor" if by_overcommit else "the queue's capability"
        yield Trap(
            "admitted jobs that cannot run use up the allowance",
            f"enqueue counts the minimum resources of {_names(idle)}, which hold nothing",
            f"fix or delete those jobs, raise {limit}, or take enqueue out of the actions",
        )


def _top(job: Job) -> object:
    """The queues below one of these share its capability."""
    return [job.queue, *(above for above in job.queue.ancestors if above.name != "root")][-1]


def _idle_shares(session: Session, job: Job, cause: Cause) -> Iterator[Trap]:
    """Its share keeps it out of room that the whole cycle has left idle."""
    by_share = cause.limit.name == "deserved share" if cause.limit else "deserved" in cause.reason
    if cause.gate is not Gate.QUEUE or not by_share:
        return
    demand = gang_demand(job, cause)
    lacking = cause.resources or demand.keys()
    if any(session.unclaimed(name) < demand.get(name, 0) for name in lacking):
        return
    rivals = [
        other
        for _, other in sorted(session.jobs.items())
        if other.queue is not job.queue and other.counts.valid > other.counts.placed
        if any(name in task.demand for task in other.tasks.values() for name in lacking)
    ]
    causes = {other: cause_of(session, other) for other in rivals[:_MOST_DIAGNOSED]}
    also_limited = [other for other, its in causes.items() if its and its.gate is Gate.QUEUE]
    unable = [
        other for other, its in causes.items() if its and its.gate not in (Gate.QUEUE, Gate.TURN)
    ]
    lend = "use the capacity plugin, which lends idle room, in place of proportion"
    if unable:
        yield Trap(
            "demand that cannot run takes a share",
            f"room idles for {_names(unable)}, which cannot start",
            f"fix or delete those jobs, or {lend}",
        )
    if also_limited:
        yield Trap(
            "no queue's share holds its job, so room idles",
            f"{_names(also_limited)} cannot start within a share either",
            f"give one queue a weight that holds its whole job, or {lend}",
        )


def _inflated_shares(session: Session, job: Job, cause: Cause) -> Iterator[Trap]:
    """Its queue has less than another, which is within a share of partly useless room."""
    own = session.deserved(job.queue)
    reclaims = any("reclaim" in action.evicts for _, action in session.config._actions)
    if cause.gate not in _FOR_ROOM or cause.task is None or not (own and reclaims):
        return
    eligible = session.eligible(cause.task)
    unusable = [
        node
        for row, node in enumerate(session._context.table.nodes)
        if eligible is not None and not eligible[row]
        if not is_in_service(node.info) or not any(task.job for task in node.tasks.values())
        if node.info.taints or node.info.unschedulable
    ]
    for name in sorted(cause.resources):
        dead, total = (
            sum(node.idle.positive().units.get(name, 0) for node in unusable),
            session.total.get(name, 0),
        )
        held = job.queue.total.allocated.get(name, 0)
        if not dead or held + cause.task.demand.get(name, 0) > own.get(name, 0) * (
            1 - dead / total
        ):
            continue
        for _, queue in sorted(session.queues.items()):
            share = (session.deserved(queue) or {}).get(name, 0)
            if queue is not job.queue and share >= queue.own.allocated.get(name, 0) > share * (
                1 - dead / total
            ):
                yield Trap(
                    "room that nobody can use inflates the shares",
                    f"{format_units(name, dead)} {name} on {', '.join(n.name for n in unusable)} "
                    f"count too, so queue {queue.name!r} seems to be within its share",
                    "keep those nodes from the scheduler with its --node-selector, or state each "
                    "queue's deserved amounts under the capacity plugin",
                )
                return


def _holders(session: Session, cause: Cause) -> list[Task]:
    """The running tasks that hold what the job lacks, on nodes that it could use."""
    if cause.gate not in _FOR_ROOM or cause.task is None:
        return []
    nodes = session._context.table.nodes
    return [
        task
        for row in possible_rows(session, cause)
        for task in nodes[row].tasks.values()
        if task.status is TaskStatus.BOUND and not cause.resources.isdisjoint(task.demand)
    ]


def _partial_gangs(session: Session, job: Job, cause: Cause) -> Iterator[Trap]:
    others = {task.job for task in _holders(session, cause) if task.job and task.job is not job}
    short = [
        other for other in others if other.counts.pending and not other.reaches_minimum("placed")
    ]
    if short and session.starts_whole(job):
        yield Trap(
            "gangs that are short of their minimum keep their room",
            f"nothing ever releases {_names(short)}",
            "restart those jobs, and give Volcano Jobs a policy that answers PodEvicted and "
            "PodFailed with RestartJob",
        )


def _overtaken(session: Session, job: Job, cause: Cause) -> Iterator[Trap]:
    """It has waited for long, would fit the empty nodes, and younger, smaller jobs run there."""
    if job.info.created is None or session.clock - job.created < _LONG_WAIT or cause.task is None:
        return
    demand, table = gang_demand(job, cause), session._context.table
    rows = possible_rows(session, cause)
    if any(
        np.sum(table.columns(r).allocatable[rows], dtype=float) < demand[r] for r in cause.resources
    ):
        return
    younger = {
        other
        for other in {task.job for task in _holders(session, cause)}
        if other and other.created > job.created and other.info.priority <= job.info.priority
        if all(other.held.get(name, 0) < demand[name] for name in cause.resources)
    }
    if younger:
        yield Trap(
            "smaller jobs take the room as it comes free",
            f"nothing is reserved for it, and {_names(younger)} came later and run",
            "give it a higher priority, with preempt among the actions, or give its queue a "
            "guarantee",
        )
