"""Evicting and restoring tasks, and what their protections and gangs allow."""

import bisect
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import attrs

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.status import ALLOCATED, BOUND, PIPELINED
from batchsched.cluster.task import State
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.core.order import task_index
from batchsched.framework.core.victim_table import is_evictable

Cost = tuple[Any, ...]

_position = attrgetter("position")
_priority = attrgetter("priority")


@attrs.define(eq=False)
class Victim:
    """Tasks of one job that go or stay together. `ends` is the gang that they finish off."""

    job: Job
    before: dict[Task, State]
    claim: Claim | None
    cause: str
    priority: int
    ends: Job | Subgroup | None
    breaks: bool
    position: int

    @property
    def kind(self) -> Kind | None:
        return None if self.claim is None else self.claim.kind


class Victims:
    """The victims of one statement. The journal keeps the list true through any undo."""

    def __init__(self, context: Context):
        self._context = context
        self._listed: list[Victim] = []

    def __bool__(self) -> bool:
        return bool(self._listed)

    def since(self, mark: int = 0) -> list[Victim]:
        """Those chosen since a mark of the journal, in order."""
        return self._listed[bisect.bisect_left(self._listed, mark, key=_position) :]

    def tasks(self) -> list[Task]:
        return [task for victim in self._listed for task in victim.before]

    def set_listed(self, victim: Victim, listed: bool) -> None:
        if listed:
            bisect.insort(self._listed, victim, key=_position)
        else:
            del self._listed[bisect.bisect_left(self._listed, victim.position, key=_position)]

    def evict(
        self, job: Job, tasks: Sequence[Task], claim: Claim | None, cause: str = "", *, gang: bool
    ) -> None:
        """Bound tasks terminate, and nominees lose their room. A `gang` may not be left in part."""
        context, journal = self._context, self._context.journal
        position, was_ready = journal.mark(), job.reaches_minimum()
        before = {}
        for task in tasks:
            before[task] = task._state
            if task.status is BOUND:
                journal.terminate(task)
                if context.books.budgets.by_name:
                    self._spend(task, True)
            else:
                journal.release(task)
        ready, group = job.reaches_minimum(), tasks[0].subgroup
        ends: Job | Subgroup | None = None
        if gang and not ready and not job.reaches_minimum("placed"):
            ends = job
        elif gang and group is not None and not group.counts.bound:
            ends = group
        own = claim is not None and claim.job is job
        priority = max(task.info.priority for task in tasks) if own else job.info.priority
        victim = Victim(job, before, claim, cause, priority, ends, was_ready > ready, position)
        journal.set(self.set_listed, victim, False, True)

    def restore(self, victim: Victim) -> None:
        journal = self._context.journal
        for task, state in victim.before.items():
            journal.move(task, state)
            if task.status is BOUND:
                self._spend(task, False)
        journal.set(self.set_listed, victim, True, False)

    def _spend(self, task: Task, spent: bool) -> None:
        books = self._context.books
        for budget in books.budgets.covering(task.info):
            self._context.journal.set(books.set_spent, (budget, task), not spent, spent)


def cost_of(victims: Sequence[Victim]) -> Cost:
    """The highest priority, jobs broken, tasks stopped, then youth; the rest only breaks ties."""
    if not victims:
        return ()
    breaks, starts, ranks = 0, [], []
    for victim in victims:
        breaks += victim.breaks
        for task, (status, _, _, since) in victim.before.items():
            ranks.append((task.info.priority, -task_index(task)))
            if status is BOUND:
                starts.append((since.time or 0) if task.info.started is None else task.info.started)
    dearest = max(victims, key=_priority)
    youth = -min(starts, default=math.inf), -dearest.job.created
    return dearest.priority, breaks, len(starts), *youth, dearest.job.name, max(ranks)


def protection(context: Context, tasks: Sequence[Task], kind: str | None) -> str | None:
    """Why nobody may evict these tasks."""
    for task in tasks:
        if not is_evictable(task):
            return f"{task.name} is not preemptable"
        if task.status is BOUND and task._since is context.journal.moment:
            return f"{task.name} was bound in this cycle"
        if task.status is PIPELINED and task.job in context.evictors:
            return f"others were evicted for {task.name} in this cycle"
    reason: str | None = first_answer(
        context.hooks.victim_hooks[kind].protects, context.session, tasks
    )
    return reason


def prohibition(context: Context, claim: Claim, job: Job, tasks: Sequence[Task]) -> str | None:
    """Why this claim may not evict them."""
    victim_hooks = context.hooks.victim_hooks[claim.kind]
    reason: str | None = first_answer(victim_hooks.forbids, context.session, claim, tasks)
    if reason is None and claim.kind == "reclaim":
        if not job.queue.info.reclaimable:
            return f"queue {job.queue.name!r} is not reclaimable"
        reason = first_answer(victim_hooks.shields, context.session, claim, job.queue)
    return reason


def unit_of(job: Job, hooks: Iterable[Hook]) -> VictimUnit:
    return max([hook(job) for hook in hooks], default=VictimUnit.TASK)


def surplus_with(job: Job, task: Task) -> list[Task] | None:
    """The task, with those that cannot run without it, if the job keeps its minimums then."""
    counting = "ready" if task.status is BOUND else "placed"
    group = task.subgroup
    tasks = [task]
    if group is not None and getattr(group.counts, counting) <= group.policy.size:
        tasks = members(group._tasks.values())
    elif not job.role_minimums and not job.info.subgroups:
        return tasks if getattr(job.counts, counting) > job.info.min_available else None
    return tasks if _keeps_minimums(job, tasks, ready=task.status is BOUND) else None


def _keeps_minimums(job: Job, tasks: Sequence[Task], *, ready: bool) -> bool:
    gone = [(0, 0, -(task.status is BOUND), -1, 0, 0, 0) for task in tasks]
    for task, shift in zip(tasks, gone, strict=True):
        for counts in task._counters:
            counts._shift(shift)
    keeps = job.reaches_minimum("ready" if ready else "placed")
    for task, shift in zip(tasks, gone, strict=True):
        for counts in task._counters:
            counts._shift(tuple(-step for step in shift))
    return keeps


def whole_with(job: Job, task: Task) -> list[Task]:
    """All that must go if the job loses its minimum with this task."""
    tasks = members(job._tasks.values())
    if task.status is PIPELINED:
        return [member for member in tasks if member.status is PIPELINED]
    return tasks


def smallest_victim(context: Context, task: Task) -> Sequence[Task]:
    job = task.job
    if job is None or task.status is not BOUND:
        return ()
    unit = unit_of(job, context.hooks.victim_hooks[None].victim_unit)
    tasks = [task] if unit is VictimUnit.TASK else surplus_with(job, task)
    if tasks is None and unit is VictimUnit.GANG:
        tasks = whole_with(job, task)
    return tasks if tasks and protection(context, tasks, None) is None else ()


def members(tasks: Iterable[Task]) -> list[Task]:
    return sorted((task for task in tasks if task.status in ALLOCATED), key=lambda it: it.name)


def is_partial_gang(job: Job, unit: VictimUnit) -> bool:
    if unit is VictimUnit.TASK or job.reaches_minimum():
        return False
    return unit is VictimUnit.SURPLUS or job.counts.bound > 0
