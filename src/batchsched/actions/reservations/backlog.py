"""The jobs that wait to start, kept in order between cycles so that they can stay parked."""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from batchsched.framework import Job, Queue, Session
from batchsched.model import JobPhase

_LineEntry = tuple[Any, int, "WaitingJob"]

_UNADMITTED = JobPhase.PENDING


class WaitingJob:
    """A job with tasks to place, as it was when it last changed.

    Attributes:
        needed: How many more tasks it needs to start. 0 if it only grows.
        least: What its next turn takes at the very least.
        possible: Whether counting shows that it fits the empty nodes, once that was asked.
    """

    __slots__ = ("best_effort", "job", "least", "needed", "pending", "possible")

    def __init__(self, session: Session, job: Job):
        tasks = job.missing_tasks
        self.job = job
        self.pending = len(tasks)
        self.needed = _needed(session, job) if tasks else 0
        self.best_effort = any([task.best_effort for task in tasks])
        self.possible: bool | None = None
        self.least: list[tuple[str, int]] = []
        for name in tasks[0].demand if tasks else ():
            if name != "pods" and (each := min([task.demand.get(name, 0) for task in tasks])):
                self.least.append((name, each * max(self.needed, 1)))

    @property
    def rank(self) -> tuple[int, int]:
        return self.job.queue.info.priority, self.job.info.priority


def _is_waiting(job: Job) -> bool:
    """A job that ended, or went back before admission, is not woken to say so."""
    counts = job.counts
    return job.phase is not _UNADMITTED and counts.pending + counts.placed > counts.ready


def _needed(session: Session, job: Job) -> int:
    if not session.starts_whole(job):
        return 0 if job.counts.placed else 1
    if job.reaches_minimum("placed"):
        return 0
    return max(job.info.min_available - job.counts.placed, 1)


def _popped(heaps: Iterable[list[_LineEntry]]) -> Iterator[WaitingJob]:
    for heap in heaps:
        while heap:
            yield heapq.heappop(heap)[2]


class Backlog:
    """Only a cache: whatever drops it from `Session.derived` also wakes every job."""

    def __init__(self) -> None:
        self._lines: dict[Queue, list[_LineEntry]] = {}
        self._filed: dict[Job, tuple[Queue, _LineEntry]] = {}
        self._serials = itertools.count()
        self._sweep_at = 64
        self._heaps: dict[Queue, list[_LineEntry]] = {}

    def waiter(self, job: Job | None) -> WaitingJob | None:
        filed = self._filed.get(job) if job else None
        return filed[1][2] if filed and job and _is_waiting(job) else None

    def open(self, session: Session, awake: list[Job]) -> None:
        """File the jobs that changed. Those that only grow are in line for this cycle alone."""
        passing = []
        for job in awake:
            self.drop(job)
            waiter = WaitingJob(session, job)
            entry = (session.job_key(job), next(self._serials), waiter)
            if waiter.needed:
                self._filed[job] = job.queue, entry
                bisect.insort(self._lines.setdefault(job.queue, []), entry)
            else:
                passing.append(entry)
        if len(self._filed) > self._sweep_at:
            for job in [job for job in self._filed if not _is_waiting(job)]:
                self.drop(job)
            self._sweep_at = 2 * len(self._filed) + 64
        self._heaps = {queue: line.copy() for queue, line in self._lines.items()}
        for entry in passing:
            heapq.heappush(self._heaps.setdefault(entry[2].job.queue, []), entry)

    def close(self, session: Session, awake: list[Job]) -> None:
        """Park the filed jobs, unless another action may serve them or need to admit them again."""
        for job in awake:
            waiter = self.waiter(job) if job.phase is JobPhase.INQUEUE else None
            if waiter and not waiter.best_effort and not job.counts.pipelined:
                session.hold(job)

    def drop(self, job: Job) -> None:
        if filed := self._filed.pop(job, None):
            queue, entry = filed
            line = self._lines[queue]
            del line[bisect.bisect_left(line, entry)]
            if not line:
                del self._lines[queue]

    def again(self, session: Session, job: Job) -> None:
        """Give a job that has just had its turn another, in its new place."""
        entry = (session.job_key(job), next(self._serials), WaitingJob(session, job))
        heapq.heappush(self._heaps[job.queue], entry)

    def skip(self, queue: Queue) -> None:
        """Give the queue no more turns in this cycle."""
        self._heaps[queue].clear()

    def turns(self, session: Session) -> Iterator[WaitingJob]:
        """Queues go by the plugins' keys, and where those are equal by their first jobs."""
        heaps = self._heaps
        for waiter in self._merged(session) if len(heaps) > 1 else _popped(heaps.values()):
            if _is_waiting(waiter.job):
                yield waiter
            else:
                self.drop(waiter.job)

    def _merged(self, session: Session) -> Iterator[WaitingJob]:
        heaps = self._heaps

        def place(queue: Queue) -> tuple[Any, _LineEntry, Queue]:
            return session.queue_key(queue), heaps[queue][0], queue

        order = [place(queue) for queue, heap in heaps.items() if heap]
        heapq.heapify(order)
        while order:
            queue = order[0][2]
            if not heaps[queue]:
                heapq.heappop(order)
            elif (current := place(queue)) != order[0]:
                heapq.heapreplace(order, current)
            else:
                yield heapq.heappop(heaps[queue])[2]
