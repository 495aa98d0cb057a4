"""The order in which running tasks are expected to end."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import attrs

from batchsched.actions.lining.reservation import Place, Reservation
from batchsched.cluster import TaskStatus
from batchsched.framework import Session, Tally, Task

_ENDS, _LEAVES, _ARRIVES = range(3)
_Event = tuple[Hashable, int, Task | Place]


class Step(NamedTuple):
    """What happens at one `time`: running tasks end, and reserved ones leave and arrive."""

    time: float
    ending: Sequence[Task] = ()
    leaving: Sequence[Place] = ()
    arriving: Sequence[Place] = ()


def is_permanent(task: Task) -> bool:
    """Whether no job should wait for it to end."""
    return task.job is None or task.status is TaskStatus.STUCK


@attrs.frozen
class Permanent(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(None, 1)] if is_permanent(task) else ()


class Timeline:
    """A task that is `service_age` past its estimate, or its start without one, ends last."""

    def __init__(self, session: Session, earlier: Sequence[Reservation], service_age: float):
        self._now = session.clock
        self._earlier = earlier
        self._service_age = service_age
        self.tasks = [task for node in session.nodes.values() for task in node.tasks.values()]

    def timed(self) -> Iterator[Step]:
        """The steps whose times follow from estimates. The first is now."""
        now = self._now
        events: list[_Event] = [
            (end, _ENDS, task) for task in self.tasks if (end := self._end(task)) < math.inf
        ]
        for it in self._earlier:
            if it.start < it.end:
                events += [(it.start, _ARRIVES, place) for place in it.places]
            if it.start < it.end < math.inf:
                events += [(it.end, _LEAVES, place) for place in it.places]
        events.sort(key=itemgetter(0))
        if not events or events[0][0] != now:
            yield Step(now)
        for time, group in groupby(events, itemgetter(0)):
            parts: tuple[list[Task], list[Place], list[Place]] = ([], [], [])
            for _, kind, subject in group:
                parts[kind].append(subject)  # type: ignore[attr-defined]
            yield Step(time, *parts)

    def draining(self) -> Iterator[Step]:
        """All tasks, oldest first: new ones come last, so they never move a reservation."""
        yield Step(math.inf, arriving=[place for it in self._earlier for place in it.places])
        mortal = sorted((task for task in self.tasks if not is_permanent(task)), key=self._age)
        for _, group in groupby(mortal, self._age):
            yield Step(math.inf, list(group))

    def _started(self, task: Task) -> float:
        return self._now if task.status is TaskStatus.PIPELINED else task.started

    def _end(self, task: Task) -> float:
        if task.status is TaskStatus.TERMINATING:
            return self._now
        if task.job is None or task.job.info.estimate is None or is_permanent(task):
            return math.inf
        end = self._started(task) + task.job.info.estimate
        return max(end, self._now) if self._now - end <= self._service_age else math.inf

    def _age(self, task: Task) -> tuple[bool, float]:
        if task.status is TaskStatus.TERMINATING:
            return False, -math.inf
        started = self._started(task)
        return self._end(task) == math.inf and self._now - started > self._service_age, started
