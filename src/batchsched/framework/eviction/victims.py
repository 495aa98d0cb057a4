"""Evicting and restoring tasks, and what their protections and gangs allow."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from operator import attrgetter

import attrs

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.placeholders import Placeholder
from batchsched.cluster.status import ALLOCATED, BOUND, PIPELINED, TERMINATING
from batchsched.cluster.task import State
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.core.victim_table import is_evictable
from batchsched.framework.eviction.cost import FREE, Price

_position = attrgetter("position")


@attrs.define(eq=False)
class Victim:
    """Tasks of one job that go or stay together.

    Attributes:
        ends: The gang that they finish off.
        breaks: Whether they take their job below its minimum.
        stopped: Those that were running. The others only lose a nomination, or a bind that the
            host has not seen.
        forced: Whether an action stopped them whatever protects them.
    """

    job: Job
    before: dict[Task, State]
    claim: Claim | None
    cause: str
    price: Price
    ends: Job | Subgroup | None
    breaks: bool
    position: int
    stopped: Sequence[Task]
    forced: bool = False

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
        self,
        job: Job,
        tasks: Sequence[Task],
        claim: Claim | None,
        cause: str = "",
        *,
        gang: bool,
        price: Price = FREE,
        forced: bool = False,
    ) -> None:
        """Running tasks terminate, and others lose their room. A `gang` may not be left in part."""
        context, journal = self._context, self._context.journal
        position, was_ready = journal.mark(), job.reaches_minimum()
        before, stopped = {}, []
        for task in tasks:
            before[task] = task._state
            if task.status is BOUND and task._since is not journal.moment:
                stopped.append(task)
                journal.terminate(task)
                if context.books.budgets.by_name:
                    self.spend(task, True)
            else:
                journal.release(task)
        ready, group = job.reaches_minimum(), tasks[0].subgroup
        ends: Job | Subgroup | None = None
        if gang and not ready and not job.reaches_minimum("placed"):
            ends = job
        elif gang and group is not None and not group.counts.bound:
            ends = group
        breaks = was_ready and not ready and bool(stopped)
        victim = Victim(job, before, claim, cause, price, ends, breaks, position, stopped, forced)
        journal.set(self.set_listed, victim, False, True)

    def restore(self, victim: Victim) -> None:
        journal = self._context.journal
        for task, state in victim.before.items():
            journal.move(task, state)
        for task in victim.stopped:
            self.spend(task, False)
        journal.set(self.set_listed, victim, True, False)

    def spend(self, task: Task, spent: bool) -> None:
        books = self._context.books
        for budget in books.budgets.covering(task.info):
            self._context.journal.set(books.set_spent, (budget, task), not spent, spent)


def protection(context: Context, tasks: Sequence[Task], kind: str | None) -> str | None:
    """Why nobody may evict these tasks."""
    for task in tasks:
        if not is_evictable(task):
            return f"{task.name} is not preemptable"
        if task.status is BOUND and task._since is context.journal.moment:
            return f"{task.name} was bound in this cycle"
        if task.status is PIPELINED and task.job in context.evictors:
            return f"others were evicted for {task.name} in this cycle"
        if (
            isinstance(task, Placeholder)
            and task._seen is context.journal.moment
            and task not in context.held_for
        ):
            return f"room was promised to {task.origin} in this cycle"
    reason: str | None = first_answer(
        context.hooks.victim_hooks[kind].protects, context.session, tasks
    )
    return reason


def protection_from_claims(context: Context, tasks: Sequence[Task], kind: str | None) -> str | None:
    """As `protection`, for the planner, which may take back what this session has placed.

    Nothing protects a task that has not started, unless room was already held for it.
    """
    moment, held_for = context.journal.moment, context.held_for
    for task in tasks:
        if task._since is moment:
            break
    else:
        return protection(context, tasks, kind)
    if tasks[0].job in context.evictors:
        return f"others were evicted for {tasks[0].name} in this cycle"
    tasks = [task for task in tasks if task._since is not moment or task in held_for]
    if pinned := next(itertools.filterfalse(is_evictable, tasks), None):
        return f"{pinned.name} is not preemptable"
    hooks = context.hooks.victim_hooks[kind].protects if tasks else ()
    reason: str | None = first_answer(hooks, context.session, tasks)
    return reason


def prohibition(context: Context, claim: Claim, job: Job, tasks: Sequence[Task]) -> str | None:
    """Why this claim may not evict them."""
    victim_hooks = context.hooks.victim_hooks[claim.kind]
    reason: str | None = first_answer(victim_hooks.forbids, context.session, claim, tasks)
    if reason is None and claim.kind == "reclaim":
        moment = context.journal.moment
        if not job.queue.info.reclaimable and any(task._since is not moment for task in tasks):
            return f"queue {job.queue.name!r} is not reclaimable"
        shields = () if claim.entitled else victim_hooks.shields
        reason = first_answer(shields, context.session, claim, job.queue)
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
    elif getattr(job.counts, counting) <= job.info.min_available:
        return None
    elif not job.role_minimums and not job.info.subgroups:
        return tasks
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


def whole_with(context: Context, job: Job, task: Task) -> list[Task]:
    """All that must go if the job loses its minimum with this task."""
    tasks = members(job._tasks.values())
    # If it has just lost a surplus, its new tasks are what keeps the running ones whole.
    moment = context.journal.moment
    lost = (t.status is TERMINATING and t._since is moment for t in job._tasks.values())
    if is_running(context, task) or (task.status is BOUND and any(lost)):
        return tasks
    return [member for member in tasks if not is_running(context, member)]


def is_running(context: Context, task: Task) -> bool:
    """Whether it is bound, and the host knows."""
    return task.status is BOUND and task._since is not context.journal.moment


def smallest_victim(context: Context, task: Task, *, force: bool = False) -> Sequence[Task]:
    job = task.job
    if job is None or not is_running(context, task):
        return ()
    unit = unit_of(job, context.hooks.victim_hooks[None].victim_unit)
    tasks = [task] if unit is VictimUnit.TASK else surplus_with(job, task)
    if tasks is None and (force or unit is VictimUnit.GANG):
        tasks = whole_with(context, job, task)
    return tasks if tasks and (force or protection(context, tasks, None) is None) else ()


def members(tasks: Iterable[Task]) -> list[Task]:
    return sorted((task for task in tasks if task.status in ALLOCATED), key=lambda it: it.name)


def is_partial_gang(job: Job, unit: VictimUnit) -> bool:
    if unit is VictimUnit.TASK or job.reaches_minimum():
        return False
    return unit is VictimUnit.SURPLUS or job.counts.bound > 0
