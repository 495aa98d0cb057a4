"""Nominations: checked when a session opens, and bound when their room is free."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import PENDING, PIPELINED, STUCK, TERMINATING
from batchsched.cluster.table import HUGE
from batchsched.framework.fit import FUTURE, NOW, has_room
from batchsched.framework.nodes import Nodes
from batchsched.framework.order import job_key, task_key
from batchsched.framework.placing import Placer, occupy_if_fits
from batchsched.framework.turn import Turn
from batchsched.model import JobPhase

if TYPE_CHECKING:
    from batchsched.framework.session import Session


def nominees_by_job(session: "Session") -> dict[Job, list[Task]]:
    by_job: dict[Job, list[Task]] = {}
    for task in session._books.nominees:
        if task.job is not None:
            by_job.setdefault(task.job, []).append(task)
    return by_job


def next_lapse(session: "Session") -> float | None:
    since = [task._since.time for task in session._books.nominees]
    first = min((session._now if time is None else time for time in since), default=None)
    return None if first is None else first + session.config.nomination_timeout


def need_another_cycle(session: "Session", moved: Iterable[Task]) -> bool:
    """Whether a nominee was displaced, or a new one may be able to bind at once."""
    if session._evictors:
        victims = [victim for it in session._committed for victim in it._victims.since()]
        if any(old[0] is PIPELINED for victim in victims for old in victim.before.values()):
            return True
    nodes = session._books.nodes
    fresh = {task.job for task in moved if task.status is PIPELINED}
    by_job = [it for job, it in nominees_by_job(session).items() if job in fresh] if fresh else []
    return any(
        not any(nodes[task.node or ""].releasing for task in tasks if task.node in nodes)
        for tasks in by_job
    ) or bool(fresh and not session._evictors and may_move(session))


def may_move(session: "Session") -> bool:
    """Whether a nominee might bind elsewhere, and so leave room in the middle of the cycle."""
    nodes = Nodes(session._books)
    for job, tasks in nominees_by_job(session).items():
        demands = {task.demand for task in tasks}
        alike = len(demands) == 1 and not job.counts.pending and session.starts_whole(job)
        needed = job.info.min_available - job.counts.ready if alike else 1
        for demand in demands:
            room = [has_room(nodes, name, amount, NOW) for name, amount in demand.items()]
            if np.logical_and.reduce(room).any() and _idle_slots(nodes, demand) >= needed:
                return True
    return False


def _idle_slots(nodes: Nodes, demand: Units) -> float:
    each = np.minimum.reduce([nodes.idle(name) / min(n, HUGE) for name, n in demand.items()])
    return float(np.floor(np.maximum(each, 0)).sum())


def review(session: "Session") -> None:
    """End the nominations that have lapsed or cannot be met. The first in line keep theirs."""
    journal, books = session._journal, session._books
    by_job = nominees_by_job(session)
    jobs = sorted(by_job, key=lambda job: (-job.queue.info.priority, job_key(session, job)))
    held = {task: task._state for job in jobs for task in _ordered(session, by_job[job])}
    blocked = {job for job in jobs if session.blocked(job) is not None}
    mark = journal.mark()
    _release(session, held)
    standing = []
    for task, (_, name, _, since) in held.items():
        node = books.nodes.get(name or "")
        if node is not None and _overdue(session, since.time):
            _give_up_on(session, node._tasks.values())
        elif node is not None and task.job not in blocked:
            standing.append((task, node, since))
    for task, node, since in standing:
        if occupy_if_fits(session, task, node, FUTURE):
            task._since = since
    if all(task._state == state for task, state in held.items()):
        del journal.entries[mark:]  # nothing changed, so there is nothing to undo
    for job in jobs:
        if job.phase is JobPhase.PENDING and job.counts.pipelined:
            journal.set_phase(job, JobPhase.INQUEUE)


def _overdue(session: "Session", since: float | None) -> bool:
    return since is not None and session._now >= since + session.config.nomination_timeout


def _give_up_on(session: "Session", tasks: Iterable[Task]) -> None:
    """Room that has not come free in all that time is not promised again."""
    for task in list(tasks):
        if task.status is TERMINATING and _overdue(session, task._since.time):
            session._journal.move(task, (STUCK, task.node, task.cards, task._since))


def drop_partial(session: "Session") -> None:
    """A gang or subgroup that is not whole even with its nominees holds no room."""
    before = len(session._books.nominees)
    for job, tasks in nominees_by_job(session).items():
        if session.starts_whole(job):
            groups = [(task, task.subgroup) for task in tasks if task.subgroup]
            _release(session, [t for t, it in groups if it.counts.placed < it.policy.size])
            if not job.reaches_minimum("placed"):
                _release(session, tasks)
    session._unfinished |= len(session._books.nominees) < before


def bind_nominees(session: "Session", job: Job, *, anywhere: bool) -> bool:
    if not job.counts.pipelined:
        return False
    journal, start = session._journal, session._journal.mark()
    turn = Turn(session, job, Placer(session, times=(NOW,)))
    for task in _ordered(session, [t for t in job._tasks.values() if t.status is PIPELINED]):
        node, mark = session._books.nodes.get(task.node or ""), journal.mark()
        _release(session, [task])
        at_home = node is not None and occupy_if_fits(session, task, node, NOW)
        if not at_home and not (anywhere and turn.grow(task, None)):
            journal.unwind(mark)
    if session._is_short(job):
        journal.unwind(start)
        if anywhere:
            turn.move_gang()
    return journal.mark() > start


def _ordered(session: "Session", tasks: list[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: task_key(session, task))


def _release(session: "Session", tasks: Iterable[Task]) -> None:
    for task in tasks:
        if task.status is PIPELINED:
            session._journal.move(task, (PENDING, None, (), session._moment))
