"""The order in which running tasks are expected to end."""

import bisect
import heapq
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import attrs

from batchsched.actions.reservations.reservation import Place, Reservation
from batchsched.cluster import TaskStatus
from batchsched.framework import Job, Session, Tally, Task

_ENDS, _LEAVES, _ARRIVES = 1, 2, 3
"""The positions of those lists in a `Step`."""
_BOUND, _PIPELINED, _TERMINATING = TaskStatus.BOUND, TaskStatus.PIPELINED, TaskStatus.TERMINATING
_Event = tuple[float, int, Task | Place]
_End = tuple[float, int, Task]


class Step(NamedTuple):
    """What happens at one `time`: running tasks end, and reserved ones leave and arrive."""

    time: float
    ending: Sequence[Task] = ()
    leaving: Sequence[Place] = ()
    arriving: Sequence[Place] = ()


def _is_permanent(task: Task) -> bool:
    if task.status is _TERMINATING:
        return False
    return task.job is None or task.status is TaskStatus.STUCK


@attrs.frozen
class _UnsettledTasks(Tally):
    """Finds the tasks that are arriving, leaving, or there for good."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        if _is_permanent(task):
            return [((None, task.node), 1)]
        return () if task.status is _BOUND else [((task.status, task.name), 1)]

    def group(self, key: Any) -> Hashable:
        kind: Hashable = key[0]
        return kind


_UNSETTLED = _UnsettledTasks()


def has_permanent_tasks(session: Session) -> bool:
    """Whether any room is held that no job should wait for."""
    return None in session.tally_keys(_UNSETTLED)


def in_transit(session: Session, status: TaskStatus) -> list[Task]:
    """The nominated or the terminating tasks on known nodes."""
    tasks = [session.tasks[name] for _, name in session.tally_keys(_UNSETTLED).get(status, ())]
    return [task for task in tasks if task.node in session.nodes]


class _Ends:
    """The bound tasks that have estimates, by their expected end."""

    def __init__(self) -> None:
        self.order: list[_End] = []
        self._filed: dict[Job, list[_End]] = {}

    def follow(self, session: Session, changed: Iterable[Job] | None) -> None:
        nodes = session.nodes
        if changed is None:
            changed = {
                task.job for node in nodes.values() for task in node.tasks.values() if task.job
            }
            changed.update(self._filed)
        for job in changed:
            for end in self._filed.pop(job, ()):
                position = bisect.bisect_left(self.order, end[0], key=itemgetter(0))
                del self.order[self.order.index(end, position)]
            if job.counts.bound and (estimate := job.info.estimate) is not None:
                self._filed[job] = [
                    (task.started + estimate, _ENDS, task)
                    for task in job.tasks.values()
                    if task.status is _BOUND and task.node in nodes
                ]
                for end in self._filed[job]:
                    bisect.insort(self.order, end, key=itemgetter(0))


class Timeline:
    """A task that is `service_age` past its estimate, or its start without one, ends last.

    Set `keep` only in a real cycle: before one has seen a task, its start is not final.
    """

    def __init__(self, session: Session, service_age: float, *, keep: bool):
        self._session = session
        self._now = session.clock
        self._service_age = service_age
        self._keep = keep

    def timed(self, earlier: Sequence[Reservation]) -> Iterator[Step]:
        """The steps whose times follow from estimates. The first is now."""
        session, now = self._session, self._now
        others: list[_Event] = []
        if session.tally_keys(_UNSETTLED):
            unsettled = [*in_transit(session, _TERMINATING), *in_transit(session, _PIPELINED)]
            others = [
                (end, _ENDS, task) for task in unsettled if (end := self._end(task)) < math.inf
            ]
        for other in earlier:
            if other.start < other.end:
                others += [(other.start, _ARRIVES, place) for place in other.places]
            if other.start < other.end < math.inf:
                others += [(other.end, _LEAVES, place) for place in other.places]
        ends = self._ends().order
        first = bisect.bisect_left(ends, now - self._service_age, key=itemgetter(0))
        events: Iterable[_Event] = itertools.islice(ends, first, None)
        if others:
            events = heapq.merge(events, sorted(others, key=itemgetter(0)), key=itemgetter(0))
        step = Step(now, [], [], [])
        for at, kind, subject in events:
            if at > step.time:
                yield step
                step = Step(at, [], [], [])
            step[kind].append(subject)  # type: ignore[union-attr]
        yield step

    def draining(self, earlier: Sequence[Reservation]) -> Iterator[Step]:
        """All tasks, oldest first: new ones come last, so they never move a reservation."""
        yield Step(math.inf, arriving=[place for other in earlier for place in other.places])
        tasks = (task for node in self._session.nodes.values() for task in node.tasks.values())
        ages = [(self._age(task), task) for task in tasks if not _is_permanent(task)]
        for _, group in itertools.groupby(sorted(ages, key=itemgetter(0)), itemgetter(0)):
            yield Step(math.inf, [task for _, task in group])

    def _ends(self) -> _Ends:
        session = self._session
        ends = session.derived(_Ends, _Ends) if self._keep else _Ends()
        ends.follow(session, session.changed_jobs(_Ends) if self._keep else None)
        return ends

    def _started(self, task: Task) -> float:
        return self._now if task.status is _PIPELINED else task.started

    def _end(self, task: Task) -> float:
        if task.status is _TERMINATING:
            return self._now
        if task.job is None or task.job.info.estimate is None:
            return math.inf
        end = self._started(task) + task.job.info.estimate
        return max(end, self._now) if self._now - end <= self._service_age else math.inf

    def _age(self, task: Task) -> tuple[bool, float]:
        if task.status is _TERMINATING:
            return False, -math.inf
        started = self._started(task)
        return self._now - started > self._service_age and self._end(task) == math.inf, started
