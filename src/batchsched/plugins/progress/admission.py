"""Admission that follows placement.

A job whose tasks all exist needs no admission: placing them decides. One whose `min_resources` call
for tasks that are yet to come, such as a driver's executors, is admitted if that much is free on
the nodes that it can use. The room is then held, for at most the nomination timeout.
"""

import math
from collections.abc import Iterator

import numpy as np

from batchsched.framework import FrozenMap, Job, Mask, Queue, Refusal, Session, format_units
from batchsched.plugins.progress.holds import FreeRoom, Hold, Holds, Room
from batchsched.plugins.progress.survey import (
    Survey,
    podless,
    schedulable,
    shortfall,
    still_to_come,
)
from batchsched.plugins.shares import Units, overrun

_ADMITTED_AT = "progress.admitted"


def vote(session: Session, holds: Holds, job: Job, deadline: float | None) -> Refusal | None:
    """After its `deadline`, a job is admitted without room, so that it can come to reserve some."""
    holds.listed[:] = [hold for hold in holds.listed if hold.job is not job or not hold.is_over()]
    if job.counts.bound or not still_to_come(job):
        return None
    wanted, nodes = shortfall(job, {}), _nodes_of(session, job)
    if refusal := _never(session, job, wanted, nodes):
        return refusal
    # Jobs are voted on in turn, so those of this session were ahead of this one.
    ahead = [*holds.before(job), *(hold for hold in holds.listed if hold in voted(session))]
    ahead = [hold for hold in dict.fromkeys(ahead) if hold.job is not job and not hold.is_over()]
    room, whole = FreeRoom(session, ahead).spread(wanted, nodes)
    refusal = _beyond_limits(session, holds, ahead, job, wanted) if whole else _lack(wanted, room)
    if refusal is None:
        voted(session).add(hold := _hold(session, job, room))
        holds.listed.insert(holds.listed.index(ahead[-1]) + 1 if ahead else 0, hold)
    return None if deadline is not None and session.has_passed(deadline) else refusal


def voted(session: Session) -> set[Hold]:
    """The holds of the jobs that this session has let in."""
    return session.once(voted, set)


def keep_room(session: Session, holds: Holds) -> None:
    """Hold room for the later tasks of admitted jobs. Those that hold nothing get all or none."""
    jobs = [job for job in (*Survey.of(session).unfilled, *podless(session)) if _is_in(job)]
    known = session.store.get(_ADMITTED_AT, FrozenMap())
    since = {job.name: known.get(job.name, session.clock) for job in jobs if not job.counts.bound}
    if since != dict(known):
        session.store[_ADMITTED_AT] = FrozenMap(since)
    free = FreeRoom(session, holds.listed)
    for job in sorted(jobs, key=lambda job: (not job.counts.bound, *place_in_line(job))):
        start = min(_starts(job)) if job.counts.bound else since[job.name]
        if not job.queue.info.open or session.has_passed(start + session.config.nomination_timeout):
            continue
        if not (wanted := shortfall(job, job.held)):
            continue
        room, whole = free.spread(wanted, _nodes_of(session, job))
        if room and (job.counts.bound or (whole and _could_start(session, job, wanted))):
            free.take(room)
            holds.listed.append(_hold(session, job, room))


def place_in_line(job: Job) -> tuple[int, float, str]:
    return -job.info.priority, job.created, job.name


def may_oust(session: Session, rival: Job, job: Job) -> bool:
    """Whether the rival could preempt the job's tasks, and so has no need to respect its room."""
    preempts = not {"preempt", "gangpreempt"}.isdisjoint(session.config.actions)
    return preempts and rival.queue is job.queue and rival.info.priority > job.info.priority


def _is_in(job: Job) -> bool:
    return job.counts.bound > 0 or job.phase == "Inqueue"


def _starts(job: Job) -> Iterator[float]:
    return (task.started for task in job.tasks.values() if task.status == "bound")


def _could_start(session: Session, job: Job, wanted: Units) -> bool:
    outlook = Survey.of(session).outlooks.get(job)
    if outlook is not None and not outlook.fits and job.counts.valid >= job.info.min_available:
        return False
    return not any(limit.excess(wanted) for limit in session.limits(job.queue))


def _hold(session: Session, job: Job, room: Room) -> Hold:
    runs = job.counts.bound > 0
    owners = set() if runs else _owners(session, job)

    def yields_to(rival: Job) -> bool:
        if runs:
            return may_oust(session, rival, job)
        return rival.queue in owners or place_in_line(rival) < place_in_line(job)

    def is_over() -> bool:
        return not (_is_in(job) and shortfall(job, job.held))

    return Hold(job, room, "whose minimum resources call for more tasks", yields_to, is_over)


def _owners(session: Session, job: Job) -> set[Queue]:
    """The queues that are below their shares in what the job would borrow, and could reclaim it."""
    reclaims = not {"reclaim", "gangreclaim"}.isdisjoint(session.config.actions)
    if not (reclaims and job.queue.info.reclaimable):
        return set()

    def spare(queue: Queue, resource: str, unshared: float) -> float:
        share = session.deserved(queue) or {}
        return share.get(resource, unshared) - queue.own.allocated.get(resource, 0)

    wanted = shortfall(job, {})
    loans = [name for name, amount in wanted.items() if amount > spare(job.queue, name, math.inf)]
    others = (queue for queue in session.queues.values() if queue is not job.queue)
    return (
        {queue for queue in others if any([spare(queue, it, 0) > 0 for it in loans])}
        if loans
        else set()
    )


def _nodes_of(session: Session, job: Job) -> Mask:
    """Later tasks are taken to go where the first ones may."""
    masks = [session.eligible(task) for task in job.tasks.values()]
    usable = np.zeros(len(session.nodes), dtype=bool)
    for mask in {id(mask): mask for mask in masks}.values() or [schedulable(session)]:
        usable |= True if mask is None else mask
    return usable


def _never(session: Session, job: Job, wanted: Units, nodes: Mask) -> Refusal | None:
    columns = session.columns
    sizes = {name: sum(columns.allocatable(name)[nodes].tolist()) for name in wanted}
    bounds: list[tuple[str, Units]] = [("what the nodes that it can use have", sizes)]
    bounds += [
        (f"the {limit.name} of queue {limit.queue.name!r}", limit.amounts)
        for limit in session.limits(job.queue)
    ]
    for what, most in bounds:
        if over := [name for name, amount in wanted.items() if amount > most.get(name, amount)]:
            figures = overrun(over, wanted, {}, most)
            return Refusal(f"its minimum resources exceed {what}: {figures}")
    return None


def _lack(wanted: Units, room: Room) -> Refusal:
    figures = ", ".join(
        f"{name} {format_units(name, sum(part.get(name, 0) for part in room.values()))} "
        f"of {format_units(name, amount)}"
        for name, amount in wanted.items()
    )
    return Refusal(
        f"the nodes that it can use lack room for its minimum resources: {figures}", wanted
    )


def _beyond_limits(
    session: Session, holds: Holds, ahead: list[Hold], job: Job, wanted: Units
) -> Refusal | None:
    for limit in session.limits(job.queue):
        if over := limit.excess(wanted):
            what = f"the {limit.name} of queue {limit.queue.name!r}"
            figures = overrun(over, wanted, limit.allocated, limit.amounts)
            return Refusal(f"its minimum resources exceed {what}: {figures}", over)
    reason = holds.quota_taken(ahead, job, wanted)
    return None if reason is None else Refusal(reason, wanted)
