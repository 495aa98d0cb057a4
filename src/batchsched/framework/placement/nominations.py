"""Nominations: checked when a session opens, and bound when their room is free."""

from collections.abc import Iterable

import numpy as np

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import PIPELINED, STUCK, TERMINATING
from batchsched.cluster.table import HUGE
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, NOW, has_room
from batchsched.framework.core.order import job_key, sorted_tasks
from batchsched.framework.placement.assigned import occupy_all
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.gang import GangPlacement
from batchsched.framework.placement.kinds import rough_kinds_of
from batchsched.framework.placement.placer import Placer, occupy_if_fits
from batchsched.framework.placement.refused_nodes import NotRefused, not_refused
from batchsched.model import JobPhase


def nominees_by_job(context: Context) -> dict[Job, list[Task]]:
    by_job: dict[Job, list[Task]] = {}
    for task in context.books.nominees:
        if task.job is not None:
            by_job.setdefault(task.job, []).append(task)
    return by_job


def next_lapse(context: Context, now: float, timeout: float) -> float | None:
    since = [task._since.time for task in context.books.nominees]
    first = min((now if time is None else time for time in since), default=None)
    return None if first is None else first + timeout


def need_another_cycle(context: Context, moved: Iterable[Task]) -> bool:
    """Whether a new nominee may be able to bind at once."""
    nodes = context.books.nodes
    fresh = {
        task.job for task in moved if task.status is PIPELINED and task.job and task.job._waits
    }
    by_job = [it for job, it in nominees_by_job(context).items() if job in fresh] if fresh else []
    return any(
        not any(nodes[task.node or ""].releasing for task in tasks if task.node in nodes)
        for tasks in by_job
    ) or bool(fresh and not context.evictors and may_move(context))


def may_move(context: Context) -> bool:
    """Whether a nominee might bind elsewhere, and so leave room in the middle of the cycle."""
    nodes = Nodes(context.books)
    for job, tasks in nominees_by_job(context).items():
        demands = {task.demand for task in tasks if job._waits}  # a placeholder never binds
        alike = len(demands) == 1 and not job.counts.pending and context.starts_whole(job)
        needed = job.info.min_available - job.counts.ready if alike else 1
        for demand in demands:
            room = [has_room(nodes, name, amount, NOW) for name, amount in demand.items()]
            if np.logical_and.reduce(room).any() and _idle_slots(nodes, demand) >= needed:
                return True
    return False


def _idle_slots(nodes: Nodes, demand: Units) -> float:
    each = np.minimum.reduce([nodes.idle(name) / min(n, HUGE) for name, n in demand.items()])
    return float(np.floor(np.maximum(each, 0)).sum())


def review(context: Context, now: float, timeout: float) -> None:
    """End the nominations that have lapsed or cannot be met. The first in line keep theirs."""
    journal, books = context.journal, context.books
    by_job = nominees_by_job(context)
    jobs = sorted(by_job, key=lambda job: (-job.queue.info.priority, job_key(context, job)))
    blocked = {job for job in jobs if context.blocked(job) is not None}
    for task in list(books.nominees):
        if _overdue(task._since.time, now, timeout) and (node := books.nodes.get(task.node or "")):
            _give_up_on(context, node._tasks.values(), now, timeout)
    doubtful = jobs
    if all(context.shape(task).is_plain and not task.assignment for task in books.nominees):
        # Nominees that only take room, and have it with all the others counted, stand as they are.
        doubtful = [
            job for job in jobs if job in blocked or not _stand(context, by_job[job], now, timeout)
        ]
    held = {task: task._state for job in doubtful for task in sorted_tasks(context, by_job[job])}
    mark = journal.mark()
    _release(context, held)
    standing: dict[Job | None, dict[Task, Node]] = {}
    for task, (_, name, _, since) in held.items():
        node = books.nodes.get(name or "")
        if node is not None and not _overdue(since.time, now, timeout) and task.job not in blocked:
            standing.setdefault(task.job, {})[task] = node
    for nodes in standing.values():
        occupy_all(context, nodes, FUTURE)
        for task in nodes:
            if task.status is PIPELINED:
                task._since = held[task][3]
    if all(task._state == state for task, state in held.items()):
        del journal.entries[mark:]  # nothing changed, so there is nothing to undo
    for job in jobs:
        if job.phase is JobPhase.PENDING and job.counts.pipelined:
            journal.set_phase(job, JobPhase.INQUEUE)


def _stand(context: Context, nominees: list[Task], now: float, timeout: float) -> bool:
    books, resources = context.books, dict[str, int]()
    for task in nominees:
        node, info = books.nodes.get(task.node or ""), task.info
        if node is None or _overdue(task._since.time, now, timeout):
            return False
        if info.card_requests or info.device_claims or info.volume_claims:
            return False
        allowed = context.shape(task).core.allowed(books)
        if allowed is not None and not allowed[node._row]:
            return False
        for resource in task.demand:
            if node._future(resource) < 0:
                return False
            resources[resource] = 0
    job = nominees[0].job
    return job is not None and not any(
        [limit.excess(resources) for limit in context.limits(job.queue)]
    )


def _overdue(since: float | None, now: float, timeout: float) -> bool:
    return since is not None and now >= since + timeout


def _give_up_on(context: Context, tasks: Iterable[Task], now: float, timeout: float) -> None:
    """Room that has not come free in all that time is not promised again."""
    for task in list(tasks):
        if task.status is TERMINATING and _overdue(task._since.time, now, timeout):
            context.journal.restate(task, STUCK, task._since)


def drop_partial(context: Context) -> None:
    """A gang or subgroup that is not whole even with its nominees holds no room."""
    before = len(context.books.nominees)
    for job, tasks in nominees_by_job(context).items():
        if context.starts_whole(job):
            groups = [(task, task.subgroup) for task in tasks if task.subgroup]
            _release(context, [t for t, it in groups if it.counts.placed < it.policy.size])
            if not job.reaches_minimum("placed"):
                _release(context, tasks)
    context.late_changes |= len(context.books.nominees) < before


def bind_nominees(context: Context, job: Job, *, anywhere: bool) -> bool:
    if not job.counts.pipelined:
        return False
    context.binds_nominees = True
    avoiding = not_refused(context, job)
    nodes = (task.node for task in job._tasks.values() if task.status is PIPELINED)
    moved = False
    if avoiding and not avoiding.names.isdisjoint(nodes):
        moved = _bind_nominees(context, job, avoiding, anywhere=True)
    return _bind_nominees(context, job, None, anywhere=anywhere) or moved


def _bind_nominees(
    context: Context, job: Job, avoiding: NotRefused | None, *, anywhere: bool
) -> bool:
    journal, start = context.journal, context.journal.mark()
    nominees = [task for task in job._tasks.values() if task.status is PIPELINED]
    needed = job.info.min_available - job.counts.ready if context.starts_whole(job) else 0
    if _most_that_bind(context, nominees, anywhere=anywhere) < max(needed, 1):
        return False
    nominees = sorted_tasks(context, nominees)
    if not avoiding and _bind_all_at_home(context, nominees):
        return True
    filters = [avoiding] if avoiding else []
    gang = GangPlacement(context, job, Placer(context, filters, times=(NOW,)))
    for task in nominees:
        node, mark = context.books.nodes.get(task.node or ""), journal.mark()
        if avoiding and task.node in avoiding.names:
            node = None
        _release(context, [task])
        at_home = node is not None and occupy_if_fits(context, task, node, NOW)
        if not at_home and not (anywhere and gang.grow(task, None)):
            journal.unwind(mark)
    if context.is_short(job):
        journal.unwind(start)
        if anywhere:
            gang.move_gang()
    return journal.mark() > start


def _most_that_bind(context: Context, nominees: list[Task], *, anywhere: bool) -> int:
    """At most how many tasks a turn of these nominees binds. Most wait for many cycles."""
    homes = [(task, context.books.nodes.get(task.node or "")) for task in nominees]
    at_home = sum([node is not None and _is_idle(node, task.demand) for task, node in homes])
    if not anywhere:
        return at_home
    if any([task.subgroup is not None for task in nominees]):
        return HUGE  # a subgroup that moves may take pending members along
    own = {node for _, node in homes if node is not None}
    capacity, most = Capacity(context, NOW), 0
    for kind in rough_kinds_of(context, nominees):
        demand = kind.demand.items()
        given_up = sum([max(min([node._idle(name) // n for name, n in demand]), 0) for node in own])
        most += min(int(capacity.by_room(kind.shape.core).sum()) + given_up, len(kind.tasks))
    return most


def _is_idle(node: Node, demand: Units) -> bool:
    return all([node._idle(resource) >= amount for resource, amount in demand.items()])


def _bind_all_at_home(context: Context, nominees: list[Task]) -> bool:
    """Taken one by one, each would be judged as the last of its gang, which not all can be."""
    nodes, mark = context.books.nodes, context.journal.mark()
    homes = {task: nodes[task.node] for task in nominees if task.node in nodes}
    if len(nominees) < 2 or len(homes) < len(nominees):
        return False
    if not all([_is_idle(node, task.demand) for task, node in homes.items()]):
        return False
    _release(context, nominees)
    if occupy_all(context, homes, NOW):
        return True
    context.journal.unwind(mark)
    return False


def _release(context: Context, tasks: Iterable[Task]) -> None:
    for task in tasks:
        if task.status is PIPELINED:
            context.journal.release(task)
