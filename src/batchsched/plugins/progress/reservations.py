"""Reservations for the jobs that have waited too long.

The first of them in line get the room that comes free soonest: running tasks are supposed to end,
in the order of their estimates, until the job fits. If the estimates give a start, other jobs may
use the room as long as they end by then. If not, the nodes drain. A reservation counts only against
the jobs that could use its nodes, so each pool of nodes has its own.

A reservation stays where it is, so that the nodes do come free. It is planned anew when its start
has passed. One that drains is planned anew only after the job's wait has doubled: that leaves a
node whose tasks never end, and yet outwaits any that do.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from batchsched.framework import Filter, FrozenMap, Job, Session, Task
from batchsched.plugins.names import SLOTS
from batchsched.plugins.progress.holds import Hold, Holds, UsedAtMost, node_names, rows_by_name
from batchsched.plugins.progress.survey import Survey, is_under_way
from batchsched.plugins.progress.vacancies import Kind
from batchsched.plugins.shares import Units, combined

_RESERVATIONS = "progress.reservations"
_SHELTERED = "progress.sheltered"
_MOST_PLANS = 8
"""In one session. The next, a second later, goes on."""


class Reservation(NamedTuple):
    """The node of each task, or no `places` if there are none. `start` is None if it drains."""

    places: tuple[tuple[str, str], ...]
    start: float | None
    expires: float


def keep_room(
    session: Session, holds: Holds, count: int, deadline: Callable[[Job], float], patience: float
) -> None:
    """Hold room for the first `count` jobs of each pool that are past their `deadline`."""
    known = session.store.get(_RESERVATIONS, FrozenMap())
    made: dict[str, Reservation] = {}
    reserved: list[Hold] = []
    survey, crowded, plans = Survey.of(session), set[tuple[Kind, ...]](), 0
    for job in _overdue(session, deadline):
        kinds = survey.outlooks[job].waiting
        if kinds in crowded or _count_in_reach(session, kinds, reserved) >= count:
            crowded.add(kinds)
            continue
        if job.phase == "Pending" and session.refusals(job):
            continue
        taken = {node for hold in reserved for node in hold.room}
        reservation = Reservation(*known[job.name]) if job.name in known else None
        if reservation is None or not _stands(session, job, reservation, taken):
            if session.blocked(job) is not None or _exceeds_limits(session, job):
                continue
            if (plans := plans + 1) > _MOST_PLANS:
                session.has_passed(session.clock + 1)
                continue
            reservation = _plan(session, job, taken, patience)
            session.has_passed(reservation.expires)
        made[job.name] = reservation
        if reservation.places:
            reserved.append(_hold(session, job, reservation))
    if made != dict(known):
        session.store[_RESERVATIONS] = FrozenMap({name: tuple(it) for name, it in made.items()})
    holds.listed += reserved


def shelter_until(session: Session, job: Job, period: float) -> float | None:
    """Until when a job that started by its reservation is safe from reclaim."""
    until: float | None = session.store.get(_SHELTERED, {}).get(job.name)
    reserved = session.store.get(_RESERVATIONS, {}).get(job.name)
    return session.clock + period if reserved and reserved[0] else until


def note_starts(session: Session, period: float) -> None:
    """Shelter the jobs whose reservations were met, or others would take the room straight back."""
    known = session.store.get(_SHELTERED, FrozenMap())
    sheltered = {name: until for name, until in known.items() if until > session.clock}
    for name, (places, *_) in session.store.get(_RESERVATIONS, {}).items():
        if places and (job := session.jobs.get(name)) and is_under_way(session, job):
            sheltered[name] = session.clock + period
    if sheltered != dict(known):
        session.store[_SHELTERED] = FrozenMap(sheltered)


def _overdue(session: Session, deadline: Callable[[Job], float]) -> list[Job]:
    deadlines = {job: deadline(job) for job in Survey.of(session).unstarted if not job.counts.bound}
    now = session.clock
    session.has_passed(min([time for time in deadlines.values() if time > now], default=now))
    overdue = [job for job, time in deadlines.items() if time <= now]
    return sorted(overdue, key=lambda job: (-job.info.priority, deadlines[job], job.name))


def _count_in_reach(session: Session, kinds: Sequence[Kind], holds: Sequence[Hold]) -> int:
    """How many of the holds have a node that would take a task of these kinds."""
    if not holds:
        return 0
    vacancies, rows = Survey.of(session).vacancies, rows_by_name(session)
    return sum(
        any(vacancies.takes_one(session, kind, rows[node]) for node in hold.room for kind in kinds)
        for hold in holds
    )


def _exceeds_limits(session: Session, job: Job) -> bool:
    need = Survey.of(session).outlooks[job].need
    limits = session.limits(job.queue)
    return any(n > limit.amounts.get(name, n) for limit in limits for name, n in need.items())


def _stands(session: Session, job: Job, reservation: Reservation, taken: set[str]) -> bool:
    if session.has_passed(reservation.expires) or session.blocked(job) is not None:
        return False
    rows, vacancies = rows_by_name(session), Survey.of(session).vacancies
    for name, node in reservation.places:
        task = job.tasks.get(name)
        if task is None or task.status != "pending" or node not in rows or node in taken:
            return False
        if (eligible := session.eligible(task)) is not None and not eligible[rows[node]]:
            return False
    return not _exceeds_limits(session, job) and all(
        amount <= int(vacancies.room_of(session, name)[rows[node]])
        for node, amounts in _room(job, reservation).items()
        for name, amount in amounts.items()
    )


def _room(job: Job, reservation: Reservation) -> dict[str, Units]:
    room: dict[str, Units] = {}
    for name, node in reservation.places:
        room[node] = combined(room.get(node, {}), [job.tasks[name].demand])
    return room


def _hold(session: Session, job: Job, reservation: Reservation) -> Hold:
    room, start = _room(job, reservation), reservation.start
    ending: list[Task] = []
    purpose = "which has waited too long"
    if start is not None:
        purpose += f" and is expected to start at {start:.15g}"
        tasks = (task for node in room for task in session.nodes[node].tasks.values())
        ending = [task for task in tasks if task.status == "bound" and _end(session, task) <= start]
    return Hold(
        job,
        room,
        purpose,
        lambda rival: rival.info.priority > job.info.priority,
        lambda: is_under_way(session, job),
        math.inf if start is None else start,
        ending,
    )


def _end(session: Session, task: Task) -> float:
    """When it is expected to end. Infinite if there is no telling, as for one that is overdue."""
    if task.status == "terminating":
        return session.clock
    estimate = task.job.info.estimate if task.job else None
    if estimate is None:
        return math.inf
    end = (task.started if task.status == "bound" else session.clock) + estimate
    return end if end > session.clock else math.inf


def _plan(session: Session, job: Job, taken: set[str], patience: float) -> Reservation:
    now = session.clock
    review = now + max(patience, now - job.created)
    rows = tuple(sorted(rows_by_name(session)[node] for node in taken))
    filters = [UsedAtMost(rows, ((SLOTS, (-1,) * len(rows)),), "reserved")] if rows else []
    order = sorted(_in_the_way(session, job), key=lambda item: item[:3])
    count, places = _fewest_ends(session, job, [item[3] for item in order], filters)
    start = order[count - 1][0] if count else now
    if now < start < math.inf and places:
        return Reservation(places, start, start)
    return Reservation(places, None, review)


def _in_the_way(session: Session, job: Job) -> Iterator[tuple[float, float, str, Task]]:
    """Tasks with the keys of their turn to end. Without estimates, young nodes drain first."""
    masks = {id(mask): mask for mask in map(session.eligible, job.missing_tasks)}.values()
    usable = np.zeros(len(session.nodes), dtype=bool)
    for mask in masks:
        usable |= True if mask is None else mask
    need = Survey.of(session).outlooks[job].need
    tight = [limit for limit in session.limits(job.queue) if limit.excess(need)]
    for name, is_usable in zip(node_names(session), usable.tolist(), strict=True):
        if not (is_usable or tight):
            continue
        tasks = [
            task
            for task in session.nodes[name].tasks.values()
            if task.status == "terminating" or (task.job and task.status != "stuck")
            if is_usable or (task.job and any(limit.covers(task.job.queue) for limit in tight))
        ]
        oldest = min([task.started for task in tasks], default=0)
        for task in tasks:
            yield _end(session, task), -oldest, f"{name} {task.name}", task


def _fewest_ends(
    session: Session, job: Job, tasks: Sequence[Task], filters: Sequence[Filter]
) -> tuple[int, tuple[tuple[str, str], ...]]:
    """How many of the tasks must end, and the job's places then. It strides ahead, then bisects."""
    fails, works, stride = -1, len(tasks) + 1, 1
    found: tuple[tuple[str, str], ...] = ()
    with session.suppose() as known:
        while works - fails > 1:
            trying = (fails + works) // 2 if found else min(fails + stride, len(tasks))
            more = tasks[max(fails, 0) : trying]
            with session.suppose() as future:
                for task in more:
                    future.end(task)
                started = future.start(job, filters=filters)
                own = [task for task in future.moved if task.job is job and task.node]
                places = tuple([(task.name, task.node or "") for task in own])
            if started and places:
                works, found = trying, places
            else:
                for task in more:
                    known.end(task)
                fails, stride = trying, 2 * stride
    return (works, found) if found else (0, ())
