"""The earliest room for a job: by counting if its tasks are alike and plain, else by trying."""

import functools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from batchsched.actions.reservations.backlog import WaitingJob
from batchsched.actions.reservations.reservation import (
    Amounts,
    Place,
    Reservation,
    SpareRoom,
    holds_quota,
    node_names,
    rows_by_name,
)
from batchsched.actions.reservations.timeline import Step, Timeline, has_permanent_tasks, in_transit
from batchsched.cluster import TaskStatus
from batchsched.framework import Reads, Session, Supposition, Task

Plan = Sequence[tuple[str, str]]
"""The names of some tasks, each with that of its node."""

_LARGEST = 2**60


def reserve(
    session: Session,
    waiter: WaitingJob,
    earlier: Sequence[Reservation],
    timeline: Timeline,
    plan: Plan = (),
) -> Reservation | None:
    """The earliest room that the `earlier` ones leave, if any. `plan` is tried too."""
    job = waiter.job
    if waiter.pending < waiter.needed or session.blocked(job) is not None:
        return None
    session.limits(job.queue)  # shares must be fixed before anything is supposed
    tasks = sorted(job.missing_tasks, key=attrgetter("name"))
    counts = is_countable(session, tasks)
    search = (_CountingSearch if counts else _TrialSearch)(session, waiter, tasks, earlier, plan)
    for steps in (timeline.timed, timeline.draining):
        if found := search.first(steps(earlier)):
            passed, places = found
            gone = {task for step in passed for task in step.ending}
            made = Reservation(job, passed[-1].time, places, gone, searched=not counts)
            _note_overlaps(made, earlier)
            return made
    return None


def is_too_large(session: Session, waiter: WaitingJob) -> bool:
    """Whether too many of its tasks would find no place even on empty nodes."""
    columns, optional = session.columns, waiter.pending - waiter.needed
    slots: dict[tuple[int, int], tuple[float, object]] = {}
    for task in waiter.job.missing_tasks:
        eligible = session.eligible(task)
        key = id(task.demand), id(eligible)
        if key not in slots:
            counts = [columns.allocatable(it) // n for it, n in task.demand.items() if n < _LARGEST]
            rows = True if eligible is None else eligible
            slots[key] = np.minimum.reduce(counts).sum(dtype=float, where=rows), eligible
        slots[key] = slots[key][0] - 1, eligible
        optional -= slots[key][0] < 0
        if optional < 0:
            return True
    return False


def surely_possible(session: Session, waiter: WaitingJob) -> bool:
    """A quick test that `reserve` would find the job room if nothing else were reserved."""
    job = waiter.job
    if waiter.possible is None:
        waiter.possible = _fits_when_empty(session, waiter)
    if not waiter.possible or has_permanent_tasks(session) or session.blocked(job) is not None:
        return False
    for limit in session.limits(job.queue):
        for name, amount in (*waiter.least, ("pods", waiter.needed)):
            if amount > limit.amounts.get(name, amount):
                return False
    return True


def _fits_when_empty(session: Session, waiter: WaitingJob) -> bool:
    tasks = waiter.job.missing_tasks
    if len(tasks) < waiter.needed or not is_countable(session, tasks):
        return False
    demand, eligible, slots = tasks[0].demand, session.eligible(tasks[0]), 0
    for row, name in enumerate(node_names(session)):
        if eligible is None or eligible[row]:
            size = {"pods": waiter.needed, **session.nodes[name].info.allocatable.units}
            slots += min([size.get(resource, 0) // amount for resource, amount in demand.items()])
            if slots >= waiter.needed:
                return True
    return False


def is_countable(session: Session, tasks: Sequence[Task]) -> bool:
    """Whether the tasks fit exactly when the nodes have room for that many."""
    first, job = tasks[0], tasks[0].job
    if job is None or job.role_minimums or job.info.topology or job.info.subgroups:
        return False
    if max(first.demand.values()) >= _LARGEST:
        return False
    eligible = session.eligible(first) if len(tasks) > 1 else None
    return all(
        task.demand == first.demand
        and not task.info.card_requests
        and session.reach(task) is Reads.NODE_DESCRIPTION
        and (task is first or session.eligible(task) is eligible)
        for task in tasks
    )


def _note_overlaps(new: Reservation, earlier: Sequence[Reservation]) -> None:
    for old in earlier:
        if new.drains or old.start <= new.start < old.end:
            new.beside += old.places
        if not new.drains and new.start <= old.start and old.meets(new.end):
            old.beside += new.places


class _Search:
    def __init__(
        self,
        session: Session,
        waiter: WaitingJob,
        tasks: Sequence[Task],
        earlier: Sequence[Reservation],
        plan: Plan,
    ):
        self._session = session
        self._job = waiter.job
        self._needed = waiter.needed
        self._tasks = tasks
        self._plan = plan
        self._spare = [
            (other, [(node, other.spare(session, node)) for node in other.wanted])
            for other in earlier
        ]

    def _left_by_others(self, time: float) -> list[tuple[str, Amounts]]:
        """What the reservations that begin during a run from `time` have to spare."""
        estimate = self._job.info.estimate
        end = math.inf if estimate is None else time + estimate
        return [
            entry
            for other, spare in self._spare
            if time < other.start and other.meets(end)
            for entry in spare
        ]


class _CountingSearch(_Search):
    """Follows how many of the tasks each node has room for."""

    def first(self, steps: Iterable[Step]) -> tuple[list[Step], list[Place]] | None:
        self._begin()
        for task in in_transit(self._session, TaskStatus.PIPELINED):
            self._shift(task, task.node, -1)
        free, passed = self._slots.copy(), []
        for step in steps:
            passed.append(step)
            for task in step.ending:
                self._shift(task, task.node, 1)
            for place in step.leaving:
                self._shift(place.task, place.node, 1)
            for place in step.arriving:
                self._shift(place.task, place.node, -1)
            if self._total >= self._needed and self._within_quota(passed):
                slots = self._without_reserved(step.time) if self._spare else self._slots
                if sum(slots.values()) >= self._needed:
                    return passed, self._choose(slots, free, drains=step.time == math.inf)
        return None

    def _begin(self) -> None:
        session, first = self._session, self._tasks[0]
        columns, self._eligible = session.columns, session.eligible(first)
        self._rows, self._demand = rows_by_name(session), first.demand
        idle = {name: columns.idle(name) for name in first.demand}
        takes = functools.reduce(np.minimum, [idle[name] // n for name, n in first.demand.items()])
        rows = (takes > 0 if self._eligible is None else (takes > 0) & self._eligible).nonzero()[0]
        names = node_names(session)
        self._idle = [(name, amount, idle[name].tolist()) for name, amount in first.demand.items()]
        self._slots = {names[row]: takes.item(row) for row in rows.tolist()}
        self._total = sum(self._slots.values())
        self._counted = 0
        self._quotas = [
            (
                limit,
                {
                    name: n * self._needed
                    for name, n in self._demand.items()
                    if name in limit.amounts
                },
            )
            for limit in session.limits(self._job.queue)
        ]

    def _shift(self, task: Task, node: str | None, sign: int) -> None:
        """The task frees its room on the node, or with the sign -1 takes it."""
        node, demand = node or "", task.demand
        row = self._rows[node]
        if self._eligible is None or self._eligible[row]:
            count = _LARGEST
            for name, amount, idle in self._idle:
                if name in demand:
                    idle[row] += sign * demand[name]
                if idle[row] < count * amount:
                    count = idle[row] // amount if idle[row] > 0 else 0
            self._total += count - self._slots.get(node, 0)
            self._slots[node] = count

    def _within_quota(self, passed: Sequence[Step]) -> bool:
        """Whether the queue's limits allow it after these steps, which grow from call to call."""
        moves = []
        for step in passed[self._counted :]:
            moves += [(task, -1) for task in step.ending]
            if step.leaving or step.arriving:
                moves += [(place.task, -1) for place in step.leaving]
                moves += [(place.task, 1) for place in step.arriving]
        self._counted = len(passed)
        for limit, change in self._quotas:
            for task, sign in moves:
                if holds_quota(limit, task):
                    for name in change:
                        change[name] += sign * task.demand.get(name, 0)
        return not any([limit.excess(change) for limit, change in self._quotas])

    def _without_reserved(self, time: float) -> dict[str, int]:
        slots = dict(self._slots)
        for node, spare in self._left_by_others(time) if self._spare else ():
            for name in spare.keys() & self._demand.keys() if node in slots else ():
                slots[node] = min(slots[node], max(spare[name] // self._demand[name], 0))
        return slots

    def _choose(self, slots: dict[str, int], free: dict[str, int], *, drains: bool) -> list[Place]:
        """With a time, leave what is free now to others. Without, wait for as little as can be."""
        if len(slots) == 1:
            [node] = slots
            return [Place(task, node) for task in self._tasks[: self._needed]]
        ready = {node: min(count, free.get(node, 0)) for node, count in slots.items()}
        coming = {node: count - ready[node] for node, count in slots.items()}
        nodes: list[str] = []
        for counts in (ready, coming) if drains else (coming, ready):
            for node in sorted(counts, key=lambda name: (-counts[name], name)):
                nodes += [node] * min(counts[node], self._needed - len(nodes))
        return [Place(task, node) for task, node in zip(self._tasks, nodes, strict=False)]


class _TrialSearch(_Search):
    """Places the job in supposed futures: ever further ahead, and then by bisection."""

    def first(self, steps: Iterable[Step]) -> tuple[list[Step], list[Place]] | None:
        listed = list(steps)
        fails, works, stride = 0, len(listed) + 1, 1
        found: list[Place] = []
        with self._session.suppose() as known:
            while works - fails > 1:
                trying = (fails + works) // 2 if found else min(fails + stride, len(listed))
                with self._session.suppose() as future:
                    _play(future, listed[fails:trying])
                    places = self._place(listed[trying - 1].time)
                if places:
                    works, found = trying, places
                else:
                    _play(known, listed[fails:trying])
                    fails, stride = trying, 2 * stride
        return (listed[:works], found) if found else None

    def _place(self, time: float) -> list[Place]:
        session, tasks = self._session, self._tasks
        spare = self._left_by_others(time)
        filters = SpareRoom(session, spare).filters(tasks)
        with session.suppose() as future:
            if future.start(self._job, filters=filters):
                return [Place(t, t.node or "", t.assignment) for t in future.moved]
        # Greedy placement can miss what it found before, and a promise must not slip for that.
        return [] if spare else self._follow_plan()

    def _follow_plan(self) -> list[Place]:
        session, job = self._session, self._job
        pending = {task.name: task for task in self._tasks}
        places = []
        with session.suppose() as future:
            for name, node in self._plan:
                task = pending.get(name)
                if task is None or node not in session.nodes:
                    return []
                over = any(limit.excess(task.demand) for limit in session.limits(job.queue))
                if over or not future.allocate(task, node):
                    return []
                places.append(Place(task, node, task.assignment))
            whole = job.reaches_minimum("placed") or not session.starts_whole(job)
        return places if whole else []


def _play(future: Supposition, steps: Iterable[Step]) -> None:
    for step in steps:
        for task in step.ending:
            future.end(task)
        for place in step.leaving:
            future.end(place.task)
        for place in step.arriving:
            future.put(*place)
