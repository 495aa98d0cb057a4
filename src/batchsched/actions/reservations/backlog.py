"""The jobs that wait to start, kept in order between cycles so that they can stay parked.

A long line holds few kinds of job. So the jobs of one queue that need the same room form a
`JobGroup`, sorted by their keys, and a walk along the line merges the groups. When one job shows
that its group cannot start, the walk skips the rest of the group: a cycle costs as much as there
are groups, however many jobs wait.
"""

import bisect
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from batchsched.framework import Job, Plugin, Queue, Session, Task
from batchsched.model import JobPhase

Demand = tuple[tuple[str, int], ...]
_LineEntry = tuple[Any, int, "WaitingJob"]

_UNADMITTED = JobPhase.PENDING
_ADMITTED = JobPhase.INQUEUE


class WaitingJob:
    """A job with tasks to place, as it was when it last changed.

    Attributes:
        needed: How many more tasks it needs to start. 0 if it only grows.
        each: What each of so many `alike` tasks of its next turn takes at the very least.
        least: What its next turn takes at the very least.
        estimate: Its own, or infinity.
        possible: Whether counting shows that it fits the empty nodes, once that was asked.
        entry: Its place in a backlog's line.
        group: Its group there. None if it is in line for one cycle only.
    """

    __slots__ = (
        *("admitted", "alike", "best_effort", "each", "entry", "estimate", "group"),
        *("job", "least", "needed", "pending", "possible"),
    )
    entry: _LineEntry

    def __init__(self, session: Session, job: Job):
        tasks, estimate = job.missing_tasks, job.info.estimate
        self.job = job
        self.admitted = job.phase is not _UNADMITTED
        self.pending = len(tasks)
        self.needed = needed = _needed(session, job) if tasks or not self.admitted else 0
        self.estimate = math.inf if estimate is None else estimate
        self.possible: bool | None = None
        self.group: JobGroup | None = None
        self.best_effort = any([task.best_effort for task in tasks])
        self.each, self.alike, self.least = _demands(tasks, max(needed, 1))

    @property
    def rank(self) -> tuple[int, int]:
        return self.job.queue.info.priority, self.job.info.priority


class JobGroup:
    """The waiting jobs of one queue that need the same room, and are all admitted or not."""

    __slots__ = ("admitted", "entries", "estimates", "least", "queue", "signature")

    def __init__(self, signature: Hashable, first: WaitingJob):
        self.signature = signature
        self.queue, self.least, self.admitted = first.job.queue, first.least, first.admitted
        self.entries: list[_LineEntry] = []
        self.estimates: list[float] = []


def _demands(tasks: Sequence[Task], needed: int) -> tuple[Demand, int, Demand]:
    """`each`, `alike` and `least`. A launcher must not hide what its workers need."""
    if not tasks:
        return (), needed, ()
    first = tasks[0].demand
    if all([task.demand is first for task in tasks]):
        each = _listed(first)
        return each, needed, each if needed == 1 else tuple([(it, n * needed) for it, n in each])
    counts = Counter([_listed(task.demand) for task in tasks])
    demands, optional = list(map(dict, counts)), max(len(tasks) - needed, 0)
    smallest = {name: min([demand.get(name, 0) for demand in demands]) for name in demands[0]}
    certain = {demand: count - optional for demand, count in counts.items() if count > optional}
    least = Counter({name: n * (needed - sum(certain.values())) for name, n in smallest.items()})
    for demand, count in certain.items():
        least.update({name: n * count for name, n in demand})
    commonest = max(certain.items(), key=itemgetter(1, 0), default=(_listed(smallest), needed))
    return *commonest, _listed(least)


def _listed(demand: Mapping[str, int]) -> Demand:
    return tuple(sorted([(name, n) for name, n in demand.items() if n and name != "pods"]))


def _needed(session: Session, job: Job) -> int:
    if not session.starts_whole(job):
        return 0 if job.counts.placed else 1
    if job.reaches_minimum("placed"):
        return 0
    return max(job.info.min_available - job.counts.placed, 1)


def _still_waits(session: Session, waiter: WaitingJob) -> bool:
    """A job that ended, or that crossed admission without tasks, is not woken to say so."""
    job = waiter.job
    if not waiter.admitted:
        return job.phase is _UNADMITTED and session.jobs.get(job.name) is job
    counts = job.counts
    return job.phase is not _UNADMITTED and counts.pending + counts.placed > counts.ready


class Backlog:
    """Only a cache: whatever drops it from `Session.derived` also wakes every job."""

    def __init__(self, session: Session) -> None:
        config = session.config
        self.has_admission = "enqueue" in config.actions
        self._keys_drift = not all(
            plugin.stable_job_key or type(plugin).job_key is Plugin.job_key
            for plugin in config.plugins.values()
        )
        self.groups: dict[Hashable, JobGroup] = {}
        self.growing: list[WaitingJob] = []
        """The jobs that have their minimum, and are in line for this cycle alone."""
        self._filed: dict[Job, WaitingJob] = {}
        self._serials = itertools.count()
        self._sweep_at = 64
        self._heaps: dict[Queue, list[_LineEntry]] = {}
        self._longest: dict[JobGroup | None, float] = {}

    @classmethod
    def of(cls, session: Session) -> "Backlog":
        return session.derived(Backlog, lambda: cls(session))

    def waiter(self, session: Session, job: Job | None) -> WaitingJob | None:
        waiter = self._filed.get(job) if job else None
        return waiter if waiter and _still_waits(session, waiter) else None

    def update(self, session: Session, changed: list[Job]) -> None:
        """File the jobs that changed, and move the others if their keys may have."""
        self.growing = []
        for job in changed:
            self.drop(job)
        if len(self._filed) > self._sweep_at or self._keys_drift:
            for waiter in [w for w in self._filed.values() if not _still_waits(session, w)]:
                self.drop(waiter.job)
            self._sweep_at = 2 * len(self._filed) + 64
        for group in self.groups.values() if self._keys_drift else ():
            group.entries = sorted([self._place(session, entry[2]) for entry in group.entries])
        for job in changed:
            waiter = WaitingJob(session, job)
            self._place(session, waiter)
            if waiter.needed:
                self._file(waiter)
            elif waiter.admitted:
                self.growing.append(waiter)

    def park(self, session: Session, jobs: list[Job]) -> None:
        """Park the filed jobs, unless another action may serve them or need to admit them again."""
        for job in jobs:
            waiter = self._filed.get(job) if job.phase is _ADMITTED else None
            if waiter and not waiter.best_effort and not job.counts.pipelined:
                session.hold(job)

    def drop(self, job: Job) -> None:
        if (waiter := self._filed.pop(job, None)) and (group := waiter.group):
            del group.entries[bisect.bisect_left(group.entries, waiter.entry)]
            del group.estimates[bisect.bisect_left(group.estimates, waiter.estimate)]
            if not group.entries:
                del self.groups[group.signature]

    def _place(self, session: Session, waiter: WaitingJob) -> _LineEntry:
        waiter.entry = (session.job_key(waiter.job), next(self._serials), waiter)
        return waiter.entry

    def _file(self, waiter: WaitingJob) -> None:
        room = waiter.needed, waiter.each, waiter.alike, waiter.least
        signature = waiter.job.queue, room, waiter.admitted
        group = self.groups.get(signature)
        if group is None:
            group = self.groups[signature] = JobGroup(signature, waiter)
        self._filed[waiter.job], waiter.group = waiter, group
        bisect.insort(group.entries, waiter.entry)
        bisect.insort(group.estimates, waiter.estimate)

    def walk(self, session: Session) -> Iterator[WaitingJob]:
        """Start along the line. The methods below steer the walk that was started last.

        Queues go by the plugins' keys, and where those are equal by their first jobs.
        """
        heaps: dict[Queue, list[_LineEntry]] = {}
        self._heaps, longest = heaps, self._longest
        longest.clear()
        for group in self.groups.values():
            if group.queue in heaps:
                heaps[group.queue].append(group.entries[0])
            else:
                heaps[group.queue] = [group.entries[0]]
        for waiter in self.growing:
            heaps.setdefault(waiter.job.queue, []).append(waiter.entry)
        for heap in heaps.values():
            heapq.heapify(heap)
        for heap in self._first_queues(session) if len(heaps) > 1 else heaps.values():
            while heap:
                waiter = heapq.heappop(heap)[2]
                if not _still_waits(session, waiter):
                    self.drop(waiter.job)
                elif not longest or waiter.estimate <= longest.get(waiter.group, math.inf):
                    yield waiter
                if waiter.group:
                    self._push_successor(heap, waiter, waiter.group)
                if len(heaps) > 1:
                    break

    def again(self, session: Session, job: Job) -> None:
        """Give a job that has just had its turn another, in its new place."""
        heapq.heappush(self._heaps[job.queue], self._place(session, WaitingJob(session, job)))

    def skip_queue(self, queue: Queue) -> None:
        self._heaps[queue].clear()
        self._longest |= {group: -1 for group in self.groups.values() if group.queue is queue}

    def skip_group(self, waiter: WaitingJob, *, longer_than: float = -1) -> None:
        """Skip the rest of the job's group, or those of it with a longer estimate."""
        if group := waiter.group:
            self._longest[group] = min(longer_than, self._longest.get(group, math.inf))

    def skip_groups(self, *, but: Collection[JobGroup]) -> None:
        for heap in self._heaps.values():
            heap[:] = [entry for entry in heap if not entry[2].group or entry[2].group in but]
            heapq.heapify(heap)

    def _push_successor(self, heap: list[_LineEntry], waiter: WaitingJob, group: JobGroup) -> None:
        entries, longest = group.entries, self._longest.get(group, math.inf)
        if entries and group.estimates[0] <= longest:
            for index in range(bisect.bisect_right(entries, waiter.entry), len(entries)):
                if entries[index][2].estimate <= longest:
                    heapq.heappush(heap, entries[index])
                    break

    def _first_queues(self, session: Session) -> Iterator[list[_LineEntry]]:
        """Before each turn, the line of the queue whose turn it is."""
        heaps = self._heaps

        def place(queue: Queue) -> tuple[Any, _LineEntry, Queue]:
            return session.queue_key(queue), heaps[queue][0], queue

        order = [place(queue) for queue in heaps]
        heapq.heapify(order)
        while order:
            queue = order[0][2]
            if not heaps[queue]:
                heapq.heappop(order)
            elif (current := place(queue)) != order[0]:
                heapq.heapreplace(order, current)
            else:
                yield heaps[queue]
