"""Whose tasks a job may consider as victims at all."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import task_index
from batchsched.framework.core.victim_table import is_evictable
from batchsched.model.resource import SLOTS

_FEW = 16


@attrs.frozen(cache_hash=True)
class Scope:
    """Tasks in `queues` up to a priority, or only those of the job `own` up to a task priority."""

    queues: frozenset[Queue]
    ceiling: float
    own: Job | None = None
    best_effort: bool = False

    def covered(self, tasks: Iterable[Task], claimant: Job) -> Iterator[Task]:
        queues, ceiling, own = self.queues, self.ceiling, self.own
        for task in filter(is_evictable, tasks):
            job = task.job
            if job is None or (self.best_effort and not task.best_effort):
                continue
            if own is not None:
                if job is own and task.status is BOUND and task.info.priority <= ceiling:
                    yield task
            elif job is not claimant and job.queue in queues and job.info.priority <= ceiling:
                yield task

    def level(self, task: Task) -> int:
        return task.job.info.priority if self.own is None and task.job else task.info.priority

    def in_order(self, context: Context, tasks: Iterable[Task], claimant: Job) -> list[Task]:
        """The covered ones, cheapest first."""
        keys = context.for_action("victim keys", _VictimKeys)
        covered = sorted(self.covered(tasks, claimant), key=keys.__getitem__)
        if self.own is not None:
            covered.sort(key=self.level)
        return covered

    def by_level(self, context: Context) -> list[list[Task]]:
        """Tasks on all nodes, level by level. `covered` tells which of them still count."""
        if self.own is not None:
            tasks = self.in_order(context, self.own._tasks.values(), self.own)
            return [list(level) for _, level in itertools.groupby(tasks, self.level)]

        def listed() -> list[list[Task]]:
            victim_table = context.victim_table()
            tasks = victim_table.tasks[
                victim_table.selection(self.queues, self.ceiling).mask
            ].tolist()
            # The open statement's victims may yet be restored.
            tasks += context.open_victims()
            tasks.sort(key=context.for_action("victim keys", _VictimKeys).__getitem__)
            return [list(level) for _, level in itertools.groupby(tasks, self.level)]

        return context.for_action((self, context.victim_rollbacks), listed)

    @property
    def is_small(self) -> bool:
        """Whether it covers so few tasks that sets of them can be searched."""
        return sum([queue._own.allocated.get(SLOTS, 0) for queue in self.queues]) <= _FEW

    def all_tasks(self, context: Context, claimant: Job) -> list[Task]:
        return list(self.covered(itertools.chain(*self.by_level(context)), claimant))


class _VictimKeys(dict[Task, tuple[Any, ...]]):
    """Lowest priority, then nominees, then the youngest job; within it, the last task in order."""

    def __missing__(self, task: Task) -> tuple[Any, ...]:
        job = task.job
        whose = (
            (job.info.priority, task.status is not PIPELINED, -job.created, job.name) if job else ()
        )
        which = (task.info.priority, -task.started, -task_index(task), _Reversed(task.name))
        key = self[task] = whose + which
        return key


class _Reversed(str):
    __slots__ = ()

    def __lt__(self, other: str) -> bool:
        return str.__gt__(self, other)
