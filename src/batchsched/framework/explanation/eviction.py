"""Whether eviction could give a waiting job its place, and if not, what stands in the way."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ALLOCATED, BOUND, STUCK, TERMINATING
from batchsched.cluster.table import HUGE
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.victim_table import is_evictable
from batchsched.framework.eviction.sources import OtherQueues, SameQueue
from batchsched.framework.eviction.victims import (
    prohibition,
    protection,
    surplus_with,
    whole_with,
)
from batchsched.framework.explanation.causes import Cause, domain_mask
from batchsched.framework.explanation.misses import shortfalls
from batchsched.framework.explanation.values import Gate
from batchsched.framework.extension.session import Session
from batchsched.model import JobPhase

_FOR_LACK_OF_ROOM = (Gate.ADMISSION, Gate.QUEUE, Gate.NODES, Gate.GANG, Gate.TOPOLOGY)
_MOST_JUDGED = 2000
_MOST_VERDICTS = 10
_QUEUE = re.compile(r"^queue '[^']*' is ")


def eviction_outlook(session: Session, job: Job, cause: Cause) -> tuple[str, ...]:
    if cause.gate not in _FOR_LACK_OF_ROOM or (cause.gate is Gate.GANG and not cause.task):
        return ()
    if cause.gate is Gate.ADMISSION and not all(
        refusal.lacking for refusal in session.refusals(job)
    ):
        return ("cannot help: it would be refused even with nothing running",)
    if cause.task and cause.turned_away and not possible_rows(session, cause):
        return ("cannot help: no node that passes its filters could hold it, even if empty",)
    kinds = {kind for _, action in session.config._actions for kind in action.evicts}
    if not kinds:
        return ("is off: the configuration has neither preempt nor reclaim",)
    if job in session._context.vetoed:
        return ("is held back: a job that waits would take the room, and it would not start",)
    if success := _try_evicting(session, job):
        return (success,)
    if cause.task and not cause.task.info.may_preempt:
        return (f"cannot help: {cause.task.name} may not preempt (preemptionPolicy Never)",)
    if not session.starves(job):
        return ("cannot help: no plugin finds the job starving, so nobody is evicted for it",)
    return tuple(_verdict_counts(session, job, cause, kinds))


def possible_rows(session: Session, cause: Cause) -> list[int]:
    """The nodes that would take the task if they were empty, the nearest first."""
    if cause.task is None:
        return list(range(session._context.table.size))
    possible = domain_mask(session, None)
    allowed = session._context.shape(cause.task).core.allowed(session._context.books)
    possible &= possible if allowed is None else allowed
    for resource, amount in cause.task.demand.items():
        possible &= session._context.table.columns(resource).allocatable >= min(amount, HUGE)
    order = np.argsort(shortfalls(session, cause.task), kind="stable")
    rows: list[int] = order[possible[order]].tolist()
    return rows


def _try_evicting(session: Session, job: Job) -> str | None:
    """Run each action that evicts for this job alone."""
    journal, awake, placed, phase = (
        session._context.journal,
        session._worklist.jobs,
        job.counts.placed,
        job.phase,
    )
    mark, session._worklist.jobs = journal.mark(), [job]
    try:
        for name, action in session.config._actions:
            if action.evicts:
                session._context.action_cache.clear()
                action.run(session)
                if job.counts.placed > placed:
                    victims = [
                        task for task in journal.moved_since(mark) if task.status is TERMINATING
                    ]
                    return f"{name} can make room for it, by evicting {listed(victims)}"
                if phase is JobPhase.PENDING and job.phase is not phase:
                    return f"{name} can make the room that it needs to be admitted"
    finally:
        journal.unwind(mark)
        session._context.action_cache.clear()
        session._worklist.jobs = awake
    return None


def listed(tasks: Sequence[Task]) -> str:
    return ", ".join(sorted(task.name for task in tasks)) or "nobody"


def _verdict_counts(session: Session, job: Job, cause: Cause, kinds: set[str]) -> Iterator[str]:
    holders = _tasks_in_the_way(session, job, cause)
    if not holders:
        yield "cannot help: no other job holds what it lacks on a node that it could use"
        return
    judged = holders[:_MOST_JUDGED]
    verdicts = Counter(_verdict(session, job, cause, kinds, task) for task in judged)
    if len(verdicts) > _MOST_VERDICTS:  # without their names, a hundred queues count as one
        verdicts = Counter(_QUEUE.sub("its queue is ", one) for one in verdicts.elements())
    which = "the" if len(judged) == len(holders) else "the nearest"
    yield f"cannot help; of {which} {len(judged):,} task{'s' * (len(judged) > 1)} in its way:"
    for verdict, count in verdicts.most_common():
        yield f"  {count:,}: {verdict}"


def _tasks_in_the_way(session: Session, job: Job, cause: Cause) -> list[Task]:
    """The tasks of others that hold what the job lacks: on nodes, or in its queue's limit."""
    if cause.gate is Gate.QUEUE and (limit := cause.limit):
        queues = [
            queue
            for queue in session.queues.values()
            if queue is limit.queue or (limit.subtree and limit.queue in queue.ancestors)
        ]
        members = (
            task for queue in queues for other in queue.jobs for task in other._tasks.values()
        )
        tasks = sorted(
            (task for task in members if task.status in ALLOCATED), key=lambda task: task.name
        )
    else:
        nodes = (session._context.table.nodes[row] for row in possible_rows(session, cause))
        tasks = [task for node in nodes for _, task in sorted(node._tasks.items())]
    return [
        task
        for task in tasks
        if task.job is not job
        and task.status is not TERMINATING
        and not (cause.resources and cause.resources.isdisjoint(task.demand))
    ]


def _verdict(session: Session, job: Job, cause: Cause, kinds: set[str], task: Task) -> str:
    owner = task.job
    if owner is None:
        return "placed by another scheduler"
    if task.status is STUCK:
        return "stuck on its node"
    if not is_evictable(task):
        return "not preemptable" if owner.queue._known else "its job or queue does not exist"
    kind: Kind = "preempt" if owner.queue is job.queue else "reclaim"
    if kind not in kinds:
        return f"in {'its own' if kind == 'preempt' else 'another'} queue, and {kind} is off"
    claim = _claim(kind, job, cause)
    if objection := _objection(session, claim, owner, [task]):
        return objection.replace(task.name, "it")
    unit = (SameQueue() if kind == "preempt" else OtherQueues()).unit(session._context, job, owner)
    if task.status is BOUND and unit is not VictimUnit.TASK and not surplus_with(owner, task):
        if unit is VictimUnit.SURPLUS:
            return "its gang has no surplus, and gangs are not evicted whole"
        if objection := _objection(
            session, claim, owner, whole_with(session._context, owner, task)
        ):
            return f"its gang would have to go whole, but {objection}"
    return "could go, but that is not enough"


def _claim(kind: Kind, job: Job, cause: Cause) -> Claim:
    minimum = job.info.min_resources
    demand = minimum.units if cause.gate is Gate.ADMISSION and minimum else gang_demand(job, cause)
    return Claim(kind, job, cause.task, demand, cause.resources or frozenset(demand))


def gang_demand(job: Job, cause: Cause) -> dict[str, int]:
    """What the job still needs for its minimum, or for one more task if it has that."""
    needed = max(job.info.min_available - job.counts.placed, 1)
    total = Counter[str]()
    for task in sorted(job.missing_tasks, key=lambda task: (task is not cause.task, task.name))[
        :needed
    ]:
        total.update(task.demand)
    return dict(total)


def _objection(session: Session, claim: Claim, owner: Job, tasks: list[Task]) -> str | None:
    victim_hooks, queue = session._context.hooks.victim_hooks[claim.kind], claim.job.queue
    if reason := protection(session._context, tasks, claim.kind) or prohibition(
        session._context, claim, owner, tasks
    ):
        return reason
    if claim.kind == "reclaim" and session.overused(queue):
        return f"queue {queue.name!r} already has its deserved share, so it may not reclaim"
    if (
        barred := {
            resource for hook in victim_hooks.beyond_share for resource in hook(session, claim)
        }
        & claim.lacking
    ):
        return f"reclaiming would take queue {queue.name!r} past its share of {min(barred)}"
    if any(all(hook(session, claim, tasks) for hook in tier) for tier in victim_hooks.justifies):
        return None
    theirs, ours = owner.info.priority, claim.job.info.priority
    if claim.kind == "preempt" and theirs >= ours and victim_hooks.justifies:
        return f"priority {theirs} is not lower than {ours}"
    return f"no plugin justifies it as a victim of {claim.kind}"
