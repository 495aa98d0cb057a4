"""Where and when a job would first fit, if running tasks end in the order of their estimates.

Amounts alone say how many must end at least, which is cheap and usually all there is to it. Only
from there on is the job placed on trial, under all its rules.
"""

import bisect
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from batchsched.framework import Filter, Job, Session, Task
from batchsched.plugins.names import SLOTS
from batchsched.plugins.progress.holds import UsedAtMost, node_names, rows_by_name
from batchsched.plugins.progress.survey import Survey

Places = tuple[tuple[str, str], ...]
"""The node of each task."""

_ROUNDING = 1 + 1e-9


class _Ending(NamedTuple):
    """Sorts by its turn to end. Without estimates, young nodes drain first."""

    at: float
    age: float
    row: int
    name: str
    task: Task


def expected_end(session: Session, task: Task) -> float:
    """Infinite if there is no telling, as for one that is overdue."""
    status, now = task.status, session.clock
    if status == "terminating":
        return now
    estimate = task.job.info.estimate if task.job else None
    if estimate is None:
        return math.inf
    end = (task.started if status == "bound" else now) + estimate
    return end if end > now else math.inf


def soonest(
    session: Session, job: Job, taken: Collection[str], *, before: float | None = None
) -> tuple[float, Places]:
    """A start and its places, off the `taken` nodes. No places if there are none `before` then."""
    closed = tuple(sorted(rows_by_name(session)[node] for node in taken))
    order = sorted(_in_the_way(session, job, before))
    least = _least_ends(session, job, order, closed)
    if least is None:
        return math.inf, ()
    filters = [UsedAtMost(closed, ((SLOTS, (-1,) * len(closed)),), "reserved")] if closed else []
    count, places = _fewest_ends(session, job, [it.task for it in order], least, filters)
    return order[count - 1].at if count else session.clock, places


def _in_the_way(session: Session, job: Job, before: float | None) -> list[_Ending]:
    survey = Survey.of(session)
    outlook, endings = survey.outlooks[job], list[_Ending]()
    usable = np.zeros(len(session.nodes), dtype=bool)
    for nodes, _ in outlook.waiting:
        usable |= True if (mask := survey.vacancies.masks[nodes]) is None else mask
    tight = [limit for limit in session.limits(job.queue) if limit.excess(outlook.need)]
    for row, (name, is_usable) in enumerate(zip(node_names(session), usable.tolist(), strict=True)):
        if not (is_usable or tight):
            continue
        tasks = [
            task
            for task in session.nodes[name].tasks.values()
            if task.status == "terminating" or (task.job and task.status != "stuck")
            if is_usable or (task.job and any(limit.covers(task.job.queue) for limit in tight))
        ]
        age = -min([task.started for task in tasks], default=0)
        endings += [_Ending(expected_end(session, t), age, row, t.name, t) for t in tasks]
    return endings if before is None else [ending for ending in endings if ending.at < before]


def _least_ends(
    session: Session, job: Job, order: Sequence[_Ending], closed: Sequence[int]
) -> int | None:
    """How many must end before the nodes have slots enough. None if not even all would do."""
    survey, nodes = Survey.of(session), session.columns
    pending = (task for task in job.tasks.values() if task.status == "pending")
    kinds = Counter([survey.vacancies.kind_of(session, task) for task in pending])
    rows = np.array([ending.row for ending in order], dtype=np.intp)
    names = {name for _, demand in kinds for name in demand}
    idle = {name: nodes.idle(name).astype(float) for name in names}
    # The room of a nominee is still idle, or is that of a task that terminates.
    held = [ending.task.demand if ending.task.status != "pipelined" else {} for ending in order]
    freed = {name: np.array([demand.get(name, 0) for demand in held], float) for name in names}
    missing = job.info.min_available - job.counts.placed if session.starts_whole(job) else 1

    def suffice(count: int) -> bool:
        room = {
            name: idle[name] + np.bincount(rows[:count], freed[name][:count], len(nodes))
            for name in names
        }
        possible = 0.0
        for (usable, demand), tasks in kinds.items():
            each = [room[name] * _ROUNDING / float(min(n, 2**62)) for name, n in demand.items()]
            slots, mask = np.floor(np.minimum.reduce(each)), survey.vacancies.masks[usable]
            slots[list(closed)] = 0
            possible += min(np.maximum(slots, 0).sum(where=mask is None or mask), tasks)
        return possible >= max(missing, 1)

    if not suffice(len(order)):
        return None
    return bisect.bisect_left(range(len(order)), True, key=suffice)


def _fewest_ends(
    session: Session, job: Job, tasks: Sequence[Task], least: int, filters: Sequence[Filter]
) -> tuple[int, Places]:
    """How many of the tasks must end, and the job's places then. It strides ahead, then bisects."""
    fails, works, stride = least - 1, len(tasks) + 1, 1
    found: Places = ()
    with session.suppose() as known:
        for task in tasks[: max(fails, 0)]:
            known.end(task)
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
