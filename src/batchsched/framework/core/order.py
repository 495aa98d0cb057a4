"""Whose turn it is: among queues, among a queue's jobs, and among a job's tasks."""

import functools
import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from batchsched.cluster import Job, Queue, Subgroup, Task
from batchsched.framework.core.context import Context

Key = tuple[Any, ...]


def queue_rank(context: Context, queue: Queue) -> Key:
    """The plugins' part of a queue's key."""
    return tuple([key(context.session, queue) for key in context.hooks.queue_key])


def queue_key(context: Context, queue: Queue) -> Key:
    return queue_rank(context, queue), queue.info.created or 0, queue.name


def job_key(context: Context, job: Job) -> Key:
    policy = context.hooks
    keys = [key(context.session, job) for key in policy.job_key]
    # A gang that holds room without being able to run goes first among its priority.
    keys.insert(policy.priority_leads, not (job.counts.bound and context.is_short(job)))
    return (*keys, job.created, job.name, context.books.jobs.get(job.name) is job)


def subgroup_key(context: Context, group: Subgroup) -> Key:
    keys = [key(context.session, group) for key in context.hooks.subgroup_key]
    return (*keys, max(_number(group.values[0]), 0), group.policy.name, group.values)


def sorted_tasks(context: Context, tasks: Iterable[Task]) -> list[Task]:
    """By the plugins' keys, then index, creation time and name: stable sorts, the weakest first."""
    index = {task: task_index(task) for task in tasks}
    ordered = list(index)
    if len(set(index.values())) < len(index):
        ordered.sort(key=lambda task: (task.created, _name_key(task.name)))
    ordered.sort(key=index.__getitem__)
    for key in reversed(context.hooks.task_key):
        ordered.sort(key=functools.partial(key, context.session))
    return ordered


def task_index(task: Task) -> int:
    """The number that ends a name such as `job-worker-3`, or -1."""
    head, _, tail = task.name.rpartition("-")
    return _number(tail) if "-" in head.rpartition("/")[2] else -1


def _name_key(name: str) -> Key:
    """Sorts as names do, but `w2` before `w10`."""
    stem = name.rstrip("0123456789")
    number = name[len(stem) :].lstrip("0")
    return stem if stem == name else f"{stem}0", len(number), number, name


def _number(text: str) -> int:
    return int(text) if text.isdigit() and text.isascii() and len(text) < 20 else -1


class Line:
    """Yields the first job of the first queue, and ranks that queue again after each turn."""

    def __init__(self, context: Context, jobs: Iterable[Job]):
        self._context = context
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
        return () if self._alone else job_key(self._context, job)

    def __iter__(self) -> Iterator[Job]:
        if len(self._jobs) > 1:
            yield from self._while_queues_compete()
        for jobs in self._jobs.values():
            while jobs:
                yield heapq.heappop(jobs)[1]

    def _while_queues_compete(self) -> Iterator[Job]:
        context = self._context
        queues = [(queue_key(context, queue), queue) for queue in self._jobs]
        heapq.heapify(queues)
        served = None
        while len(queues) > 1:
            key, queue = queues[0]
            # A key may depend on other queues, so it is checked when it comes up.
            if queue is not served and (current := queue_key(context, queue)) != key:
                heapq.heapreplace(queues, (current, queue))
                continue
            yield heapq.heappop(self._jobs[queue])[1]
            served = queue
            if self._jobs[queue]:
                heapq.heapreplace(queues, (queue_key(context, queue), queue))
            else:
                heapq.heappop(queues)

    def __repr__(self) -> str:
        return f"<Line of {sum(map(len, self._jobs.values()))} jobs>"
