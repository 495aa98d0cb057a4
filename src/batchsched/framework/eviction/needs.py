"""What a gang cannot start without, as sums and counts: no task is placed to test them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from batchsched.cluster import Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Mask
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.victim_table import Floats, Selection
from batchsched.framework.eviction.cleared import narrow_by_filters
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.kinds import Kind
from batchsched.framework.placement.quorum import Minimum, Quorum

ROUNDING = 1e-12
"""Bounds are floats, and err by this much on the side of hope."""


class Need(NamedTuple):
    """Enough tasks of these `kinds` for each of the `minimums`. They hold at `least` so much."""

    kinds: Sequence[Kind]
    minimums: Sequence[Minimum]
    least: Units

    @classmethod
    def of(cls, kinds: Sequence[Kind], quorum: Quorum) -> "Need":
        return cls(kinds, quorum.minimums(kinds), quorum.least_demand(kinds))

    @property
    def tasks(self) -> int:
        return self.minimums[0].needed

    @property
    def has_choice(self) -> bool:
        """Whether unequal tasks could stand in for each other."""
        return len(self.kinds) > 1 and sum([len(kind.tasks) for kind in self.kinds]) > self.tasks

    def is_met_by(self, most: Sequence[float]) -> bool:
        """Whether so many tasks of each kind would do."""
        return all([sum([most[i] for i in among]) >= needed for among, needed in self.minimums])


class Room:
    """What each node will have free once terminating tasks have gone, and the `candidates` too.

    They free nothing in the resources that are `barred`.
    """

    def __init__(
        self, context: Context, candidates: Selection | None = None, barred: Collection[str] = ()
    ):
        self._context = context
        self._candidates = candidates if candidates is not None and len(candidates) else None
        self._barred = barred
        self._amounts: dict[str, Floats] = {}

    def amounts(self, resource: str) -> Floats:
        amounts = self._amounts.get(resource)
        if amounts is None:
            table = self._context.table
            columns = table.columns(resource)
            if self._candidates is None or resource in self._barred:
                amounts = columns.future.astype(float)
            else:
                amounts = columns.future + self._candidates.by_node(resource)
            if self._context.total.get(resource, 0) >= HUGE:
                amounts[columns.allocatable >= HUGE] = np.inf
            self._amounts[resource] = amounts
        return amounts

    def allocatable(self, resource: str) -> Floats:
        allocatable = self._context.table.columns(resource).allocatable
        return np.where(allocatable < HUGE, allocatable, np.inf)

    def slots(self, demand: Units, allowed: Mask | None = None) -> Floats:
        """At most how many tasks with this demand each node takes."""
        slots = slots_in({name: self.amounts(name) for name in demand}, demand)
        return slots if allowed is None else np.where(allowed, slots, 0)

    def holds(self, need: Need, inside: Mask | None = None, *, closely: bool = False) -> bool:
        """False only if the nodes, or those `inside`, surely cannot take the gang.

        `closely` asks the filters on room too. They do not see what `count` has changed.
        """
        context, kinds = self._context, need.kinds
        most: list[float] = [len(kind.tasks) for kind in kinds]
        # The commonest kind is the likeliest to lack room.
        for i in sorted(range(len(kinds)), key=most.__getitem__, reverse=True):
            kind = kinds[i]
            slots = self.slots(kind.demand, kind.shape.core.allowed(context.books))
            slots = slots if inside is None else np.where(inside, slots, 0)
            most[i] = min(slots.sum(), most[i])
            if not kind.shape.is_plain and need.is_met_by(most):
                if closely:
                    narrow_by_filters(context, slots, kind, kinds, self._candidates)
                whole = np.minimum(slots, len(kind.tasks)).astype(np.int64)
                most[i] = Capacity(context, FUTURE).most_after_eviction(kind, kinds, whole)
            if not need.is_met_by(most):
                return False
        return True

    def count(self, tasks: Iterable[tuple[Task, str | None]], sign: int) -> None:
        """Let these tasks leave their nodes, or with a `sign` of -1 come back to them."""
        nodes = self._context.books.nodes
        for task, name in tasks:
            if (node := nodes.get(name or "")) is not None:
                for resource, amount in task.demand.items():
                    self.amounts(resource)[node._row] += sign * amount


def slots_in(room: dict[str, Floats], demand: Units) -> Floats:
    slots = None
    for name, amount in demand.items():
        each = room[name] * ((1 + ROUNDING) / amount)
        slots = each if slots is None else np.minimum(slots, each, out=slots)
    assert slots is not None  # every demand has a task slot
    return np.floor(np.maximum(slots, 0, out=slots), out=slots)
