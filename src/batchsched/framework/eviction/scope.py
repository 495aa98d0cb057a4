"""Whose tasks a job may consider as victims at all, and in which order."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.status import ALLOCATED, BOUND, PIPELINED
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import task_index
from batchsched.framework.core.victim_table import UNISSUED_RANK, Reach, Selection
from batchsched.model.resource import SLOTS

Level = tuple[float, float]
"""The part of a victim's cost that no number of cheaper victims outweighs: rank, then priority."""

UNISSUED: Level = (UNISSUED_RANK, -math.inf)


@attrs.frozen(eq=False)
class Scope:
    """The tasks of some `queues`, in the order of their ranks, as far as the `claimant` reaches.

    With `own_tasks` they are the claimant's own, and the ceiling is one of task priority.
    The `spared` jobs are known to be out of reach.
    """

    claimant: Job
    queues: Mapping[Queue, Reach]
    own_tasks: bool = False
    best_effort: bool = False
    spared: frozenset[Job] = frozenset()

    @functools.cached_property
    def outline(self) -> Hashable:
        """Equal for scopes of one claimant that cover the same tasks, and quick to hash."""
        reaches = [(queue, *reach[:3], reach.spent) for queue, reach in self.queues.items()]
        return frozenset(reaches), self.spared, self.best_effort

    def covered(self, context: Context, tasks: Iterable[Task]) -> Iterator[Task]:
        queues, claimant, own = self.queues, self.claimant, self.own_tasks
        moment = context.journal.moment
        for task in tasks:
            job = task.job
            if job is None or (job is claimant) is not own or task.status not in ALLOCATED:
                continue
            reach = queues.get(job.queue)
            if reach is None or (self.best_effort and not task.best_effort) or job in self.spared:
                continue
            if reach.spent and not reach.spent.isdisjoint(task.demand):
                continue
            info = task.info
            if task._since is moment:
                settled = own or job in context.evictors
                if not settled and job.info.priority <= reach.unissued_ceiling:
                    yield task
            elif info.preemptable and job.info.preemptable:
                if own:
                    if task.status is BOUND and info.priority <= reach.ceiling:
                        yield task
                elif job.info.priority <= reach.ceiling:
                    yield task

    def lends_no_more_than(self, other: "Scope") -> bool:
        """For a scope with the same outline."""
        for queue, reach in self.queues.items():
            if (theirs := other.queues[queue].loans) != reach.loans:
                ours = dict(reach.loans)
                if any([ours.get(name, math.inf) > loan for name, loan in theirs]):
                    return False
        return True

    def spent(self, job: Job) -> frozenset[str]:
        return self.queues[job.queue].spent

    def level(self, context: Context, task: Task) -> Level:
        job = task.job or self.claimant
        if task._since is context.journal.moment:
            return UNISSUED
        return self.queues[job.queue].rank, (task if self.own_tasks else job).info.priority

    def levels(self, context: Context, tasks: Iterable[Task]) -> list[Level]:
        return [self.level(context, task) for task in tasks]

    def in_order(self, context: Context, tasks: Iterable[Task]) -> list[Task]:
        """The covered ones, cheapest first."""
        keys = context.for_action("victim keys", _VictimKeys)
        covered = sorted(self.covered(context, tasks), key=keys.__getitem__)
        if len(self.queues) > 1 or self.own_tasks or UNISSUED in self.levels(context, covered):
            covered.sort(key=lambda task: self.level(context, task))
        return covered

    def selection(self, context: Context) -> Selection:
        """Those on known nodes as columns. It may hold a few that `covered` leaves out."""
        table = context.victim_table()
        if not self.own_tasks:
            tasks = table.select(self.queues)
            return tasks.without_jobs(self.spared) if self.spared else tasks
        priority = self.claimant.info.priority
        tasks = table.select({self.claimant.queue: Reach(0, priority, -math.inf)})
        return tasks.where(tasks.of_jobs(frozenset([self.claimant])))

    def jobs(self, queue: Queue) -> list[Job]:
        """The jobs of that queue that may have covered tasks, on any node or on a lost one."""
        if self.own_tasks:
            return [self.claimant]
        highest = max(self.queues[queue][1:3])
        jobs = (job for job in queue._jobs if job.counts.placed and job.info.priority <= highest)
        return [job for job in jobs if job is not self.claimant and job not in self.spared]

    def with_queues(self, queues: Mapping[Queue, Reach]) -> "Scope":
        return Scope(self.claimant, queues, self.own_tasks, self.best_effort, self.spared)

    def up_to(self, rank: float, priority: float) -> "Scope":
        """Without the victims that would raise a cost of that level."""
        queues = {}
        for queue, reach in self.queues.items():
            if reach.rank < rank:
                queues[queue] = reach
            elif reach.rank == rank:
                queues[queue] = reach._replace(ceiling=min(reach.ceiling, priority))
        return self.with_queues(queues)

    def few(self, context: Context, most: int) -> list[Task] | None:
        """All its tasks in order, on lost nodes too. None if there are more than `most`."""
        sums, held = context.books.preemptable, 0
        for queue, reach in () if self.own_tasks else self.queues.items():
            held += sums.up_to(queue, reach.ceiling).get(SLOTS, 0)
            if held > 8 * most:
                return None
        jobs = (job for queue in self.queues for job in self.jobs(queue))
        covered = self.covered(context, (task for job in jobs for task in job._tasks.values()))
        tasks = list(itertools.islice(covered, max(most + 1, 0)))
        return self.in_order(context, tasks) if len(tasks) <= most else None

    def sparing(self, jobs: frozenset[Job]) -> "Scope":
        return attrs.evolve(self, spared=self.spared | jobs) if jobs else self

    def widening(self, context: Context) -> Iterator["Scope"]:
        """Its first ranks, and then ever more. All have the tasks that can be taken back."""
        reaches, served = self.queues.items(), context.served_queues
        lending = [reach.rank for _, reach in reaches if not reach.spent]
        count = 4
        while 2 * count < len(lending):
            last = lending[count - 1]
            yield self.with_queues(
                {
                    queue: it if it.rank <= last else Reach(it.rank, -math.inf, *it[2:])
                    for queue, it in reaches
                    if it.rank <= last or queue in served
                }
            )
            count *= 4
        yield self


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
