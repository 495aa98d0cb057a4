"""Whose tasks a job may consider as victims at all."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.framework.eviction.victims import is_evictable, unit_of
from batchsched.framework.order import queue_rank, task_index
from batchsched.framework.policy import first_answer
from batchsched.framework.terms import Claim, Kind, VictimUnit
from batchsched.model.resource import SLOTS

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_FEW = 16


@attrs.frozen(cache_hash=True)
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

    def in_order(self, session: "Session", tasks: Iterable[Task], claimant: Job) -> list[Task]:
        """The covered ones, cheapest first."""
        keys = session._for_planner("victim keys", _VictimKeys)
        covered = sorted(self.covered(tasks, claimant), key=keys.__getitem__)
        if self.own is not None:
            covered.sort(key=self.level)
        return covered

    def by_level(self, session: "Session") -> list[list[Task]]:
        """Tasks on all nodes, level by level. `covered` tells which of them still count."""
        if self.own is not None:
            tasks = self.in_order(session, self.own._tasks.values(), self.own)
            return [list(level) for _, level in itertools.groupby(tasks, self.level)]

        def listed() -> list[list[Task]]:
            holders = session._holders()
            tasks = holders.tasks[holders.selection(self.queues, self.ceiling).mask].tolist()
            # The open statement's victims may yet be restored.
            if session._statement is not None:
                tasks += [task for it in session._statement._victims.since() for task in it.before]
            tasks.sort(key=session._for_planner("victim keys", _VictimKeys).__getitem__)
            return [list(level) for _, level in itertools.groupby(tasks, self.level)]

        return session._for_planner((self, session._setbacks), listed)

    @property
    def is_small(self) -> bool:
        """Whether it covers so few tasks that sets of them can be searched."""
        return sum([queue._own.allocated.get(SLOTS, 0) for queue in self.queues]) <= _FEW

    def all_tasks(self, session: "Session", claimant: Job) -> list[Task]:
        return list(self.covered(itertools.chain(*self.by_level(session)), claimant))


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


def scopes(session: "Session", method: Method, claim: Claim) -> list[Scope]:
    """Ever wider scopes, in the order of victim queues."""
    job, task = claim.job, claim.task
    best_effort = task is not None and task.best_effort
    if not session._policy.judges[method.kind].justifies:
        return []
    if method.kind == "preempt":
        if method.own_tasks and task is not None:
            return [Scope(frozenset([job.queue]), task.info.priority - 1, job, best_effort)]
        return [Scope(frozenset([job.queue]), highest_victim(session, job), None, best_effort)]
    queues = unshielded(session, claim)
    widening, included = [], frozenset[Queue]()
    for rank in _ranked(session, job.queue, queues):
        included = included.union(rank)
        widening.append(Scope(included, math.inf, None, best_effort))
    return widening


def highest_victim(session: "Session", job: Job) -> float:
    """The highest priority that any tier could justify preempting for the job."""
    tiers = session._policy.judges["preempt"].up_to
    ceilings = [min([_or_unbounded(hook(job)) for hook in tier]) for tier in tiers]
    return max(ceilings, default=-math.inf)


def unshielded(session: "Session", claim: Claim) -> list[Queue]:
    """The queues that the claim may reclaim anything from."""
    judges = session._policy.judges["reclaim"]
    return [
        queue
        for queue in session._books.queues.known.values()
        if queue is not claim.job.queue
        and queue._own.allocated.get(SLOTS)
        and queue.info.reclaimable
        and first_answer(judges.shields, session, claim, queue) is None
        and any([all([it(session, claim, queue) for it in tier]) for tier in judges.reclaims_from])
    ]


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
