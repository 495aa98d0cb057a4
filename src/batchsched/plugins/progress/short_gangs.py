"""Gangs that hold room below their minimum: for a while they keep more, and then they go whole."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from batchsched.framework import FrozenMap, Job, Session, Task
from batchsched.plugins.progress.admission import may_oust, place_in_line
from batchsched.plugins.progress.holds import FreeRoom, Hold, Holds
from batchsched.plugins.progress.survey import Survey
from batchsched.plugins.shares import Units, combined

_SHORT_SINCE = "progress.short"
_MOST_TRIALS = 64
"""Enough for every choice among six gangs."""


def keep_room(session: Session, holds: Holds, grace: float) -> None:
    """Hold room for the members that each gang lacks, until its `grace` is over."""
    short = sorted(Survey.of(session).short, key=place_in_line)
    known = session.store.get(_SHORT_SINCE, FrozenMap())
    since = {_key(job): known.get(_key(job), session.clock) for job in short}
    if since != dict(known):
        session.store[_SHORT_SINCE] = FrozenMap(since)
    free = FreeRoom(session, holds.listed)
    for job in short:
        if session.has_passed(since[_key(job)] + grace) or not job.queue.info.open:
            continue
        room: dict[str, Units] = {}
        for task in _missing(job):
            lost_on = None if task.status == "bound" else task.node or task.info.node
            if node := free.node_for(task.demand, session.eligible(task), lost_on):
                free.take({node: task.demand})
                room[node] = combined(room.get(node, {}), [task.demand])
        if room:
            holds.listed.append(_hold(session, job, room))


def release(session: Session, grace: float) -> None:
    """Evict the gangs whose grace is over, but for those that the room of the others completes."""
    since = session.store.get(_SHORT_SINCE)
    if not since:
        return
    overdue = [
        job
        for job in sorted(Survey.of(session).short, key=place_in_line)
        if _key(job) in since and session.has_passed(since[_key(job)] + grace)
    ]
    stuck = [job for job in overdue if _is_stuck(job)]
    for job in (going := _fewest_to_go(session, [job for job in stuck if _may_go(session, job)])):
        with session.statement(job) as statement:
            cause = f"released: {job.name} has been short of its minimum for {grace:g} s"
            if statement.evict(*_running(job), cause=cause):
                statement.commit()
    for job in (job for job in stuck if going and job not in going):
        with session.statement(job) as statement:
            if statement.place_next() and statement.commit():
                continue
        session.has_passed(session.clock + 1)  # it is looked at again


def _fewest_to_go(session: Session, stuck: Sequence[Job]) -> Sequence[Job]:
    """Of equally few, the last in line. Among many gangs, none goes that could simply stay."""
    if len(stuck) < 2:
        return stuck
    for job in stuck:
        session.limits(job.queue)  # shares must be fixed before anything is supposed
    hopeless = [job for job in stuck if not _complete(session, [job], without=stuck)]
    rivals = [job for job in stuck if job not in hopeless]
    sizes = range(len(rivals))
    choices = (going for n in sizes for going in itertools.combinations(reversed(rivals), n))
    for going in itertools.islice(choices, _MOST_TRIALS):
        if _complete(session, [job for job in rivals if job not in going], without=stuck):
            return [*hopeless, *going]
    staying: list[Job] = []
    for job in rivals:
        if _complete(session, [*staying, job], without=stuck):
            staying.append(job)
    return [job for job in stuck if job not in staying]


def _key(job: Job) -> tuple[str, str | None]:
    return job.name, job.info.uid


def _hold(session: Session, job: Job, room: dict[str, Units]) -> Hold:
    return Hold(
        job,
        room,
        "which is short of a member",
        lambda rival: may_oust(session, rival, job),
        lambda: not _is_stuck(job),
    )


def _is_stuck(job: Job) -> bool:
    return job.counts.bound > 0 and not job.reaches_minimum("placed")


def _running(job: Job) -> list[Task]:
    return [task for _, task in sorted(job.tasks.items()) if task.status == "bound"]


def _may_go(session: Session, job: Job) -> bool:
    return all(session.victim_with(task) for task in _running(job)[:1])


def _complete(session: Session, jobs: Sequence[Job], *, without: Sequence[Job]) -> bool:
    """Whether the jobs could all be completed once the others among `without` have gone."""
    if any(session.blocked(job) is not None for job in jobs):
        return False
    with session.suppose() as future:
        for task in [task for rival in without if rival not in jobs for task in _running(rival)]:
            future.end(task)
        return all(future.start(job) for job in jobs)


def _missing(job: Job) -> Iterator[Task]:
    """Tasks like those that it lacks: waiting ones, else lost ones, else running ones."""
    tasks = [task for _, task in sorted(job.tasks.items())]
    absent = [task for task in tasks if task.status in ("pending", "gated")]
    absent += [task for task in tasks if task.status in ("terminating", "failed", "stuck")]
    running = _running(job)
    roles = list(Counter(job.short_roles("placed")).elements())
    in_subgroups = sum(max(it.policy.size - it.counts.placed, 0) for it in job.subgroups)
    count = max(job.info.min_available - job.counts.placed, len(roles))
    count = max(count, in_subgroups if job.short_subgroups("placed") else 0)
    for role in [*roles, *[None] * (count - len(roles))]:
        if task := next((task for task in absent if role in (None, task.info.role)), None):
            absent.remove(task)
            yield task
        elif alike := [task for task in running if role in (None, task.info.role)]:
            ((usual, _),) = Counter(task.demand for task in alike).most_common(1)
            yield next(task for task in alike if task.demand == usual)
