"""Which tasks could move to another node, and which waiting jobs that might help.

A move frees nothing: it only gathers room that is already free. So most jobs are ruled out by
sums. For the others, slots are counted as if all tasks that fit elsewhere had gone.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.values import Claim, Kind
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, core_fits, has_room
from batchsched.framework.core.hooks import Hook
from batchsched.framework.core.shapes import Core, Shape
from batchsched.framework.core.victim_table import Reach, Selection
from batchsched.framework.eviction.needs import ROUNDING, Need, Room
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.sources import SameQueue, VictimSource
from batchsched.framework.eviction.victims import is_running, prohibition, protection_from_claims

_FEW = 24
"""Among so few tasks, one may also move to room that another leaves."""
_NOWHERE, _ANYWHERE = -1, -2


@attrs.frozen(kw_only=True)
class Movable(VictimSource):
    """Tasks of no higher priority in these `queues`. A victim has at `most` so many that run.

    Attributes:
        mobile: If given, each victim has one of these tasks.
        spared: The jobs that stay.
    """

    kind: ClassVar[Kind] = "preempt"
    respect_gangs: bool = True
    most: int
    queues: tuple[Queue, ...]
    mobile: frozenset[Task] | None = None
    spared: frozenset[Job] = frozenset()

    def without(self, tasks: Collection[Task]) -> "Movable":
        """No victim is taken for the sake of these any more."""
        mobile = (self.mobile or frozenset()).difference(tasks)
        jobs = {t.job for t in tasks if t.job and mobile.isdisjoint(t.job._tasks.values())}
        return attrs.evolve(self, mobile=mobile, spared=self.spared | jobs)

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        priority = claim.job.info.priority
        return dict.fromkeys(self.queues, Reach(0, priority, priority))

    def scope(self, context: Context, claim: Claim, *, ranked: bool = True) -> Scope:
        return super().scope(context, claim).sparing(self.spared)

    def locked(self, context: Context) -> frozenset[Job]:
        return SameQueue(respect_gangs=True).locked(context)  # the same for every claimant

    def justifiers(self, context: Context, kind: Kind) -> Sequence[Sequence[Hook]]:
        def may_move(session: object, claim: Claim, tasks: Sequence[Task]) -> bool:
            if tasks[0].job in self.spared or (
                self.mobile is not None and self.mobile.isdisjoint(tasks)
            ):
                return False
            running = all([is_running(context, task) for task in tasks]) and len(tasks) <= self.most
            sound = running or all([task._since is context.journal.moment for task in tasks])
            return sound and protection_from_claims(context, tasks, None) is None

        return [[may_move]]


class FreeSums:
    """What is free on all nodes together."""

    def __init__(self, context: Context):
        self._context = context
        self._free: dict[str, float] = {}

    def allow(self, queue: Queue, demand: Units) -> bool:
        """Whether the queue's limits, and all nodes together, have that much room."""
        context = self._context
        for name, amount in demand.items():
            if name not in self._free:
                future = context.table.columns(name).future
                free = np.maximum(future, 0).sum(dtype=float) * (1 + ROUNDING)
                self._free[name] = math.inf if free >= HUGE else float(free)
            if amount > self._free[name]:
                return False
        return not any([limit.excess(demand) for limit in context.limits(queue)])


class Movers:
    """Who could move, as the books stand. Each answer is worked out when it is first needed."""

    def __init__(self, context: Context):
        self._context = context
        self.free = FreeSums(context)
        self._nodes = Nodes(context.books, future=True)
        self._demands: dict[int, bool] = {}
        self._targets: dict[Core, int] = {}
        self._with_rules: dict[tuple[Job | None, Shape], int] = {}

    @classmethod
    def of(cls, context: Context) -> "Movers":
        known, movers = context.action_cache.get("movers", (None, None))
        if known != context.commits:
            movers = cls(context)
            context.action_cache["movers"] = context.commits, movers
        assert isinstance(movers, cls)
        return movers

    def few(self, job: Job, need: Need) -> list[Task] | None:
        """All the job's candidates, if they are few and it could fit without them."""
        tasks = self._up_to(job.info.priority)
        hopeful = len(tasks) <= _FEW and Room(self._context, tasks).holds(need)
        return tasks.tasks if hopeful else None

    def source(self, job: Job, need: Need, most: int) -> Movable | None:
        """Its candidates that fit the free room of another node. None if they are too few."""
        context, tasks = self._context, self._up_to(job.info.priority)
        claim = Claim("preempt", job, None, need.least, frozenset(need.least))

        def is_permitted(task: Task, most: int) -> bool:
            if protection_from_claims(context, [task], None) is not None:
                return False
            return prohibition(context, claim, task.job or job, [task]) is None

        for could_go in (self._has_room, self._has_a_place, is_permitted):
            tasks = self._in_the_way(tasks, need)
            tasks = tasks.where(np.array([could_go(task, most) for task in tasks.tasks], bool))
            if not Room(context, tasks).holds(need, closely=True):
                return None
        mobile = frozenset(tasks.tasks)
        jobs = {task.job for task in mobile if task.job}
        queues = sorted({job.queue for job in jobs}, key=lambda queue: queue.name)
        spared = frozenset(other for queue in queues for other in queue._jobs) - jobs
        return Movable(most=most, queues=tuple(queues), mobile=mobile, spared=spared)

    def _up_to(self, priority: int) -> Selection:
        context, reach = self._context, Reach(0, priority, priority)
        reaches = dict.fromkeys(context.books.queues.known.values(), reach)
        tasks = context.victim_table().select(reaches)
        return tasks.where((tasks.started < np.inf) | tasks.unissued)

    def _in_the_way(self, tasks: Selection, need: Need) -> Selection:
        """Those on the nodes that would take more of the gang if they all went."""
        context = self._context
        if any([kind.shape.cross_node_filters for kind in need.kinds]):
            return tasks
        free, freed = Room(context), Room(context, tasks)
        useful = np.zeros(context.table.size, dtype=bool)
        largest = max(need.kinds, key=lambda kind: len(kind.tasks))
        for kind in need.kinds:
            allowed = kind.shape.core.allowed(context.books)
            now = free.slots(kind.demand, allowed) * kind.shape.is_plain
            # A launcher that has more nodes than its workers could fill needs no move.
            if kind is largest or np.count_nonzero(now) < need.tasks:
                useful |= freed.slots(kind.demand, allowed) > now
        return tasks.where(useful[tasks.row])

    def _has_room(self, task: Task, most: int) -> bool:
        fits = self._demands.get(id(task.demand))
        if fits is None:
            room = [has_room(self._nodes, name, n, FUTURE) for name, n in task.demand.items()]
            fits = self._demands[id(task.demand)] = bool(np.logical_and.reduce(room).any())
        if not fits or (job := task.job) is None:
            return False
        counts, moment = job.counts, self._context.journal.moment
        return (
            counts.bound <= most or counts.ready > job.info.min_available or task._since is moment
        )

    def _has_a_place(self, task: Task, most: int) -> bool:
        context, shape = self._context, self._context.shapes.of(task)
        target = self._target(shape.core)
        if target != _NOWHERE and context.hooks.rules:
            if (task.job, shape) not in self._with_rules:
                self._with_rules[task.job, shape] = self._target(context.shape(task).core)
            target = self._with_rules[task.job, shape]
        return target not in (_NOWHERE, context.books.nodes[task.node or ""]._row)

    def _target(self, core: Core) -> int:
        """The row of the only node with room for it, else `_NOWHERE` or `_ANYWHERE`."""
        target = self._targets.get(core)
        if target is None:
            rows = np.flatnonzero(core_fits(core, self._nodes, FUTURE))
            target = _ANYWHERE if len(rows) > 1 else int(rows[0]) if len(rows) else _NOWHERE
            self._targets[core] = target
        return target
