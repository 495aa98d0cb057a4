"""Whose tasks a job may consider as victims at all."""

import itertools
import math
from typing import TYPE_CHECKING

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.status import BOUND
from batchsched.framework.eviction.victims import is_evictable, unit_of
from batchsched.framework.order import queue_rank, task_index
from batchsched.framework.policy import first_answer
from batchsched.framework.terms import Claim, Kind, VictimUnit

if TYPE_CHECKING:
    from batchsched.framework.session import Session


@attrs.frozen
class Method:
    """The arguments of `Statement.make_room`."""

    kind: Kind
    own_tasks: bool
    respect_gangs: bool
    evict_whole: bool

    def unit(self, session: "Session", job: Job) -> VictimUnit:
        unit = unit_of(job, session._policy.judges[self.kind].victim_unit)
        if self.respect_gangs:
            hooks = session._policy.judges[self.kind].victim_unit_regardless
            unit = max(unit_of(job, hooks), VictimUnit.GANG)
        return unit if self.evict_whole or unit is VictimUnit.TASK else VictimUnit.SURPLUS


@attrs.frozen
class Scope:
    """Tasks in `queues` up to a priority, or only those of the job `own` below a task priority."""

    queues: frozenset[Queue]
    ceiling: float
    own: Job | None = None
    best_effort: bool = False

    def covers(self, task: Task, claimant: Job) -> bool:
        job = task.job
        if job is None or not is_evictable(task) or (self.best_effort and not task.best_effort):
            return False
        if self.own is not None:
            return job is self.own and task.status is BOUND and task.info.priority <= self.ceiling
        return (
            job is not claimant and job.queue in self.queues and job.info.priority <= self.ceiling
        )

    def level(self, task: Task) -> int:
        return task.job.info.priority if self.own is None and task.job else task.info.priority

    def all_tasks(self, session: "Session") -> list[Task]:
        """Cheapest first. Some may have gone since the list was made."""
        if self.own is not None:
            return sorted(self.own._tasks.values(), key=self.victim_key)

        def listed() -> list[Task]:
            holders = session._holders()
            tasks = holders.tasks[holders.select(self.queues, self.ceiling)].tolist()
            return sorted(tasks, key=self.victim_key)

        return session._for_planner(("tasks", self), listed)

    def victim_key(self, task: Task) -> tuple[object, ...]:
        """Lowest priority, then nominees, then the youngest; within a job, the last in order."""
        job = task.job
        whose = (-job.created, job.name) if job else ()
        within_job = (task.info.priority, -task.started, -task_index(task), _Last(task.name))
        return self.level(task), task.status is BOUND, whose, within_job


class _Last(str):
    """Sorts in reverse."""

    __slots__ = ()

    def __lt__(self, other: str) -> bool:
        return str.__gt__(self, other)


def scopes(session: "Session", method: Method, claim: Claim) -> list[Scope]:
    """Ever wider scopes, in the order of victim queues."""
    job, task = claim.job, claim.task
    judges = session._policy.judges[method.kind]
    best_effort = task is not None and task.best_effort
    if not judges.justifies:
        return []
    if method.kind == "preempt":
        if method.own_tasks and task is not None:
            return [Scope(frozenset([job.queue]), task.info.priority - 1, job, best_effort)]
        ceiling = max(min(_or_unbounded(hook(job)) for hook in tier) for tier in judges.up_to)
        return [Scope(frozenset([job.queue]), ceiling, None, best_effort)]
    queues = [
        queue
        for queue in session._books.queues.known.values()
        if queue is not job.queue
        and queue._jobs
        and queue.info.reclaimable
        and first_answer(judges.shields, session, claim, queue) is None
    ]
    widening, included = [], frozenset[Queue]()
    for rank in _ranked(session, job.queue, queues):
        included = included.union(rank)
        widening.append(Scope(included, math.inf, None, best_effort))
    return widening


def _ranked(session: "Session", claimant: Queue, queues: list[Queue]) -> list[list[Queue]]:
    if len(queues) < 2:
        return [queues] if queues else []
    hooks = session._policy.victim_queue_key
    keys = {
        queue: ([key(session, claimant, queue) for key in hooks], queue_rank(session, queue))
        for queue in queues
    }
    queues.sort(key=lambda queue: keys[queue][1], reverse=True)
    queues.sort(key=lambda queue: keys[queue][0])
    return [list(rank) for _, rank in itertools.groupby(queues, keys.__getitem__)]


def _or_unbounded(priority: int | None) -> float:
    return math.inf if priority is None else priority
