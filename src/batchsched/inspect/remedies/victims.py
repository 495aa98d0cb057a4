"""The fewest tasks whose end would make room, whether or not the scheduler may evict them.

The scheduler's own eviction planner chooses them, from all queues and with every plugin's say on
victims switched off. It never takes tasks that are not preemptable or not ours. If it fails, those
are imagined gone, it plans again, and each is put back unless the job needs its room.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.status import BOUND, STUCK, TERMINATING
from batchsched.framework import Claim, Plugin, Session, VictimUnit
from batchsched.framework.api.values import Kind
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.hooks import HookTable
from batchsched.framework.core.victim_table import Reach, is_evictable
from batchsched.framework.eviction.planner import Planner
from batchsched.framework.eviction.request import Request
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.explanation.eviction import possible_rows
from batchsched.framework.extension.config import PluginEntry
from batchsched.framework.placement.placer import Placer, occupy_if_fits
from batchsched.inspect.changes import Change, Removal
from batchsched.inspect.pods import as_placed, is_daemon
from batchsched.inspect.remedies.waiting_job import WaitingJob
from batchsched.model import JobInfo, JobPhase, TaskInfo

_LARGEST_GANG = 256
_NODES_CLEARED = 6


@attrs.frozen(kw_only=True)
class _AllQueues(VictimSource):
    kind: ClassVar[Kind] = "preempt"

    def reaches(self, context: Context, claim: Claim) -> dict[Queue, Reach]:
        return dict.fromkeys(context.books.queues.known.values(), Reach(0, math.inf, -math.inf))


@attrs.frozen
class _AnyVictim(Plugin):
    """Justifies every victim but the system's own tasks and those that have just started."""

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        return True

    def protects(self, session: Session, victims: Sequence[Task]) -> str | None:
        return None if all(_may_end(session, task) for task in victims) else "it must stay"

    def victim_unit(self, job: Job) -> VictimUnit:
        return VictimUnit.GANG

    def starving(self, session: Session, job: Job) -> bool:
        return not job.reaches_minimum("placed") or not job.counts.pipelined


def make_way(waiting: WaitingJob) -> Iterator[Change]:
    """Move the tasks in its way if they all fit elsewhere, or else stop them."""
    if waiting.cause.task is None or waiting.missing > _LARGEST_GANG:
        return
    stopped, moved = _victims(waiting, [])
    if not stopped and (unevictable := _unevictable(waiting)):
        stopped, moved = _victims(waiting, unevictable)
    if moved:
        moves = ", ".join(f"{info.name} to {info.node}" for info in moved)
        yield Change(f"move {moves}", apply=moved)
    if not stopped:
        return
    jobs = {task.job for task in stopped if task.job}
    ended = {job for job in jobs if job.counts.bound == sum(task.job is job for task in stopped)}
    singles = [task for task in stopped if task.job not in ended]
    members = [task for job in ended for task in job.tasks.values()]
    removals: list[Removal] = sorted((TaskInfo, task.name) for task in (*singles, *members))
    removals += sorted((JobInfo, job.name) for job in ended)
    names = sorted(f"job {job.name}" for job in ended)
    names += sorted(f"{task.name} on {task.node}" for task in singles)
    yield Change(f"stop or wait for {', '.join(names)}", remove=removals)


def _may_end(session: Session, task: Task) -> bool:
    system = task.info.critical or task.info.namespace == "kube-system" or is_daemon(task.info)
    new = task._since is session._context.journal.moment
    return task.status in (BOUND, STUCK) and not (system or new)


def _unevictable(waiting: WaitingJob) -> list[Task]:
    """On the nodes that come nearest to taking the job."""
    session = waiting.session
    rows = possible_rows(session, waiting.cause)[: _NODES_CLEARED * waiting.missing]
    return [
        task
        for row in rows
        for _, task in sorted(session._context.table.nodes[row].tasks.items())
        if task.job is not waiting.job and not is_evictable(task) and _may_end(session, task)
    ]


def _victims(waiting: WaitingJob, imagined_gone: list[Task]) -> tuple[list[Task], list[TaskInfo]]:
    """Those that must go, and their reports from their new nodes if each can have one."""
    session, job = waiting.session, waiting.job
    context = session._context
    journal = context.journal
    with session.statement(job) as statement, _anyone_may_go(context, job):
        mark, states = journal.mark(), {task: task._state for task in imagined_gone}
        for task in imagined_gone:
            journal.vanish(task)
        if not Planner(Request(context, job), statement._victims, _AllQueues()).make_room(None):
            return [], []
        moved = journal.moved_since(mark)
        victims = [task for task in moved if task.status is TERMINATING]
        placed = [task for task in moved if task.job is job]
        for task, state in states.items():
            before = journal.mark()
            journal.move(task, state)
            if not _still_fit(context, [member for member in placed if member.node == task.node]):
                journal.unwind(before)
                victims.append(task)
        return victims, _relocated(context, sorted(victims, key=lambda task: task.name))


def _relocated(context: Context, tasks: list[Task]) -> list[TaskInfo]:
    """Only our own tasks outside a topology can be moved one by one."""
    if not all(task.job and not (task.job.info.topology or task.subgroup) for task in tasks):
        return []
    for task in tasks:
        context.journal.release(task)
    placer = Placer(context, times=(FUTURE,))
    largest_first = sorted(tasks, key=lambda task: sorted(task.demand.items()), reverse=True)
    if not all(placer.put(task, None, 0) for task in largest_first):
        return []
    return [as_placed(task.info, task) for task in tasks]


def _still_fit(context: Context, members: list[Task]) -> bool:
    nodes = [context.node(member.node or "") for member in members]
    for member in members:
        context.journal.release(member)
    pairs = zip(members, nodes, strict=True)
    return all(occupy_if_fits(context, member, node, FUTURE) for member, node in pairs)


@contextmanager
def _anyone_may_go(context: Context, job: Job) -> Iterator[None]:
    """Use within a statement, whose end undoes what this does to the job."""
    configured, stand_in = context.hooks, HookTable([[PluginEntry("any", _AnyVictim())]], ())
    context.hooks = copy.copy(configured)
    context.hooks.victim_hooks, context.hooks.starving = stand_in.victim_hooks, stand_in.starving
    if job.phase is JobPhase.PENDING:
        context.journal.set_phase(job, JobPhase.INQUEUE)
    for task in job.missing_tasks:
        if not task.info.may_preempt:
            allowed = attrs.evolve(task.info, may_preempt=True)
            context.journal.set(Task._describe, task, task.info, allowed)
    context.action_cache.clear()
    try:
        yield
    finally:
        context.hooks = configured
        context.action_cache.clear()
