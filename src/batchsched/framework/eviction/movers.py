"""Which tasks could move to another node, and which waiting jobs that might help.

A move frees nothing: it only gathers room that is already free. So most jobs are ruled out by
sums. For the others, slots are counted as if all tasks that fit elsewhere had gone.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.placeholders import PlaceholderJob
from batchsched.cluster.status import ALLOCATED, BOUND
from batchsched.cluster.table import HUGE
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.values import Claim, Kind
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, core_fits
from batchsched.framework.core.hooks import Hook
from batchsched.framework.core.shapes import Core, Shape
from batchsched.framework.core.victim_table import Reach
from batchsched.framework.eviction.needs import ROUNDING, Room
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import is_running, protection_from_claims

_FEW = 24
"""Among so few tasks, one may also move to room that another leaves."""
_NOWHERE, _ANYWHERE = -1, -2


@attrs.frozen(kw_only=True)
class Movable(VictimSource):
    """Tasks of no higher priority, in any queue. A victim has at `most` so many running tasks.

    Attributes:
        mobile: If given, each victim has one of these tasks.
        spared: The jobs that stay.
    """

    kind: ClassVar[Kind] = "preempt"
    respect_gangs: bool = True
    most: int
    mobile: frozenset[Task] | None = None
    spared: frozenset[Job] = frozenset()

    def without(self, tasks: Collection[Task]) -> "Movable":
        """No victim is taken for the sake of these any more."""
        mobile = (self.mobile or frozenset()).difference(tasks)
        jobs = {t.job for t in tasks if t.job and mobile.isdisjoint(t.job._tasks.values())}
        return attrs.evolve(self, mobile=mobile, spared=self.spared | jobs)

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        priority = claim.job.info.priority
        return dict.fromkeys(context.books.queues.known.values(), Reach(0, priority, priority))

    def scope(self, context: Context, claim: Claim) -> Scope:
        return super().scope(context, claim).sparing(self.spared)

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
    """The candidates for a move, as the books stand. All else is worked out when it is needed."""

    def __init__(self, context: Context, most: int):
        self._context = context
        self._most = most
        self.free = FreeSums(context)
        self._targets: dict[Core, int] = {}
        self._rooms: dict[float, Room] = {}
        self._source: Movable | None = None
        self._candidates: list[Task] = []

    @classmethod
    def of(cls, context: Context, most: int) -> "Movers":
        key = context.commits, most
        known, movers = context.action_cache.get("movers", (None, None))
        if known != key:
            movers = cls(context, most)
            context.action_cache["movers"] = key, movers
        assert isinstance(movers, cls)
        return movers

    @property
    def few(self) -> list[Task] | None:
        """All the candidates, with or without a place elsewhere, unless there are many."""
        return self._candidates if self.source and len(self._candidates) <= _FEW else None

    @property
    def source(self) -> Movable:
        """The tasks that fit the free room of another node, with their gangs."""
        if self._source is None:
            mobile, spared = list[Task](), list[Job]()
            for job in self._context.books.all_jobs():
                if job.counts.placed:
                    own = [*self._mobile_of(job)]
                    mobile += own
                    spared += [] if own else [job]
            self._source = Movable(
                most=self._most, mobile=frozenset(mobile), spared=frozenset(spared)
            )
        return self._source

    def room(self, priority: float) -> Room:
        """What each node would have free if all had moved that may for a job of this priority."""
        if priority not in self._rooms:
            tasks = self.few or self.source.mobile or ()
            leaving = [t for t in tasks if t.job and t.job.info.priority <= priority]
            self._rooms[priority] = _room_without(self._context, leaving)
        return self._rooms[priority]

    def _mobile_of(self, job: Job) -> Iterator[Task]:
        context, counts, moment = self._context, job.counts, self._context.journal.moment
        if isinstance(job, PlaceholderJob) or job in context.evictors or not job.queue._known:
            return
        too_large = counts.bound > self._most and counts.ready <= job.info.min_available
        stays = too_large or not job.info.preemptable
        if stays and job not in context.served_queues.get(job.queue, ()):
            return
        targets: dict[Shape, int] = {}
        for task in job._tasks.values():
            if task._since is moment:
                if task.status not in ALLOCATED:
                    continue
            elif stays or task.status is not BOUND or not task.info.preemptable:
                continue
            if (node := context.books.nodes.get(task.node or "")) is None:
                continue
            self._candidates.append(task)
            shape = context.shapes.of(task)
            if shape not in targets:
                targets[shape] = self._target(shape.core)
                if targets[shape] != _NOWHERE and context.hooks.rules:
                    targets[shape] = self._target(context.shape(task).core)
            if targets[shape] not in (_NOWHERE, node._row):
                yield task

    def _target(self, core: Core) -> int:
        """The row of the only node with room for it, else `_NOWHERE` or `_ANYWHERE`."""
        target = self._targets.get(core)
        if target is None:
            rows = np.flatnonzero(core_fits(core, Nodes(self._context.books, future=True), FUTURE))
            target = _ANYWHERE if len(rows) > 1 else int(rows[0]) if len(rows) else _NOWHERE
            self._targets[core] = target
        return target


def _room_without(context: Context, tasks: Collection[Task]) -> Room:
    room = Room(context)
    rows: dict[Units, list[int]] = {}
    for task in tasks:
        rows.setdefault(task.demand, []).append(context.books.nodes[task.node or ""]._row)
    for demand, alike in rows.items():
        for name, amount in demand.items():
            np.add.at(room.amounts(name), alike, float(amount))
    return room
