"""When each job arrives: at its time, or once the jobs that it comes after have ended."""

import copy
import heapq
import math
from collections.abc import Iterator, Sequence

from batchsched.formats.traces import Submission


class Arrivals:
    """Jobs that arrive together keep the workload's order."""

    def __init__(self, jobs: Sequence[Submission]):
        self.total = len(jobs)
        self.arrived = 0
        self._jobs = jobs
        self._due = sorted([(job.at, i) for i, job in enumerate(jobs) if not job.after])
        self._awaited = {i: frozenset(job.after) for i, job in enumerate(jobs) if job.after}
        self._followers: dict[str, list[int]] = {}
        for index, names in self._awaited.items():
            for name in names:
                self._followers.setdefault(name, []).append(index)
        self.next_at = self._due[0][0] if self._due else math.inf

    def fork(self) -> "Arrivals":
        twin = copy.copy(self)
        twin._due, twin._awaited = list(self._due), dict(self._awaited)
        return twin

    def note_end(self, name: str, now: float) -> None:
        for index in self._followers.get(name, ()):
            self._awaited[index] -= {name}
            if not self._awaited[index]:
                del self._awaited[index]
                job = self._jobs[index]
                heapq.heappush(self._due, (max(job.at, now + job.think_time), index))
                self.next_at = self._due[0][0]

    def pop(self) -> tuple[float, Submission]:
        at, index = heapq.heappop(self._due)
        self.next_at = self._due[0][0] if self._due else math.inf
        self.arrived += 1
        return at, self._jobs[index]

    def overdue(self, now: float) -> Iterator[tuple[str, str]]:
        """The jobs whose time has come, each with the name of one that it still waits for."""
        for index, names in self._awaited.items():
            if self._jobs[index].at <= now:
                yield self._jobs[index].name, min(names)
