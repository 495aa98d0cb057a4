"""Whose turn it is: among queues, among a queue's jobs, and among a job's tasks."""

import heapq
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from batchsched.cluster import Job, Queue, Subgroup, Task

if TYPE_CHECKING:
    from batchsched.framework.session import Session

Key = tuple[Any, ...]


def queue_rank(session: "Session", queue: Queue) -> Key:
    """The plugins' part of a queue's key."""
    return tuple([key(session, queue) for key in session._policy.queue_key])


def queue_key(session: "Session", queue: Queue) -> Key:
    return queue_rank(session, queue), queue.info.created or 0, queue.name


def job_key(session: "Session", job: Job) -> Key:
    policy = session._policy
    keys = [key(session, job) for key in policy.job_key]
    # A gang that holds room without being able to run goes first among its priority.
    keys.insert(policy.priority_leads, not (job.counts.bound and session._is_short(job)))
    return (*keys, job.created, job.name, session._books.jobs.get(job.name) is job)


def subgroup_key(session: "Session", group: Subgroup) -> Key:
    keys = [key(session, group) for key in session._policy.subgroup_key]
    return (*keys, max(_number(group.values[0]), 0), group.policy.name, group.values)


def task_key(session: "Session", task: Task) -> Key:
    keys = [key(session, task) for key in session._policy.task_key]
    return (*keys, task_index(task), task.created, task.name)


def task_index(task: Task) -> int:
    """The number that ends a name such as `job-worker-3`, or -1."""
    head, _, tail = task.name.rpartition("-")
    return _number(tail) if "-" in head.rpartition("/")[2] else -1


def _number(text: str) -> int:
    return int(text) if text.isdigit() and text.isascii() and len(text) < 20 else -1


class Line:
    """Yields the first job of the first queue, and ranks that queue again after each turn."""

    def __init__(self, session: "Session", jobs: Iterable[Job]):
        self._session = session
        self._jobs: dict[Queue, list[tuple[Key, Job]]] = {}
        jobs = list(jobs)
        self._alone = len(jobs) == 1
        for job in jobs:
            self._jobs.setdefault(job.queue, []).append((self._key(job), job))
        for heap in self._jobs.values():
            heapq.heapify(heap)

    def again(self, job: Job) -> None:
        """Give the job whose turn it is another one, in its new place in line."""
        heapq.heappush(self._jobs[job.queue], (self._key(job), job))

    def _key(self, job: Job) -> Key:
        return () if self._alone else job_key(self._session, job)

    def __iter__(self) -> Iterator[Job]:
        if len(self._jobs) > 1:
            yield from self._while_queues_compete()
        for jobs in self._jobs.values():
            while jobs:
                yield heapq.heappop(jobs)[1]

    def _while_queues_compete(self) -> Iterator[Job]:
        session = self._session
        queues = [(queue_key(session, queue), queue) for queue in self._jobs]
        heapq.heapify(queues)
        served = None
        while len(queues) > 1:
            key, queue = queues[0]
            # A key may depend on other queues, so it is checked when it comes up.
            if queue is not served and (current := queue_key(session, queue)) != key:
                heapq.heapreplace(queues, (current, queue))
                continue
            yield heapq.heappop(self._jobs[queue])[1]
            served = queue
            if self._jobs[queue]:
                heapq.heapreplace(queues, (queue_key(session, queue), queue))
            else:
                heapq.heappop(queues)

    def __repr__(self) -> str:
        return f"<Line of {sum(map(len, self._jobs.values()))} jobs>"
