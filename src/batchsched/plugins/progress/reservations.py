"""Reservations for the jobs that have waited too long.

The first of them get the room that comes free soonest. If the estimates give a start, other jobs
may use the room as long as they end by then. If not, the nodes drain. A reservation counts only
against the jobs that could use its nodes, so each pool of nodes has its own.

The first is the one that is latest for its size. Reserving idles room, the more the larger the job,
and under overload the oldest job would always be a large one. Each still gets its turn, as it grows
ever later, and keeps that turn until it starts.

A reservation with a start moves only to an earlier one, and is planned anew when its start has
passed. One that drains stays where it is until the job's wait has doubled: that leaves a node whose
tasks never end, and yet outwaits any that do.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from batchsched.framework import FrozenMap, Job, Session, Task
from batchsched.plugins.progress.holds import Hold, Holds, rows_by_name
from batchsched.plugins.progress.soonest import Places, expected_end, soonest
from batchsched.plugins.progress.survey import Survey, is_under_way
from batchsched.plugins.progress.vacancies import Kind
from batchsched.plugins.shares import Units, combined, dominant_share

_RESERVATIONS = "progress.reservations"
_SHELTERED = "progress.sheltered"
_MOST_PLANS = 8
"""In one session. The next, a second later, goes on."""


class Reservation(NamedTuple):
    """The node of each task, or no `places` if there are none. `start` is None if it drains."""

    places: Places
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
    for job in _overdue(session, deadline, [name for name, it in known.items() if it[0]]):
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
        elif reservation.start is not None:
            start, places = soonest(session, job, taken, before=reservation.start)
            if places and start > session.clock:
                reservation = Reservation(places, start, start)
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


def _overdue(
    session: Session, deadline: Callable[[Job], float], reserving: Collection[str]
) -> list[Job]:
    survey, now, total = Survey.of(session), session.clock, session.total
    deadlines = {job: deadline(job) for job in survey.unstarted if not job.counts.bound}
    session.has_passed(min([time for time in deadlines.values() if time > now], default=now))
    overdue = [job for job, time in deadlines.items() if time <= now]
    work = {
        job: dominant_share(survey.outlooks[job].need, total) * estimate
        for job in overdue
        if (estimate := job.info.estimate)
    }
    usual = math.fsum(work.values()) / len(work) if any(work.values()) else 1

    def turn(job: Job) -> tuple[int, bool, float, float, str]:
        lateness = (now - deadlines[job]) / (work.get(job) or usual)
        return -job.info.priority, job.name not in reserving, -lateness, deadlines[job], job.name

    return sorted(overdue, key=turn)


def _plan(session: Session, job: Job, taken: set[str], patience: float) -> Reservation:
    now = session.clock
    start, places = soonest(session, job, taken)
    if now < start < math.inf and places:
        return Reservation(places, start, start)
    return Reservation(places, None, now + max(patience, now - job.created))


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
        ending = [
            task
            for task in tasks
            if task.status == "bound" and expected_end(session, task) <= start
        ]
    return Hold(
        job,
        room,
        purpose,
        lambda rival: rival.info.priority > job.info.priority,
        lambda: is_under_way(session, job),
        math.inf if start is None else start,
        ending,
    )
