"""Upper bounds on how many tasks the nodes take, from columns alone: nothing is placed."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Queue
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Column, Mask, Rows
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import BoundedFilter, Fellows, Reads
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, NOW, SOON, When, seen_by
from batchsched.framework.core.hooks import blame
from batchsched.framework.core.shapes import Check, Checks, Core, allowed_by
from batchsched.framework.placement.kinds import Kind, load_checks
from batchsched.framework.placement.quorum import Quorum
from batchsched.model.resource import SLOTS

_SLOTS = "slots by room"
_KEPT = 256
_MANY = 2**22
"""More tasks than any gang has."""


class Capacity:
    """The room that counts at `when`, `within` a domain, on the books as they are at each call."""

    def __init__(self, context: Context, when: When, within: Domain | None = None):
        self._context = context
        self._when = when
        self._inside: Mask | None = None
        if within is not None and within.rows is not None:
            self._inside = np.zeros(context.table.size, dtype=bool)
            self._inside[within.rows] = True

    def room(self, resource: str) -> Column:
        columns, when = self._context.table.columns(resource), self._when
        now = when is NOW or (when is SOON and resource == SLOTS)
        return columns.free if now else columns.future

    def may_hold(self, queue: Queue, kinds: Sequence[Kind], quorum: Quorum) -> bool:
        """False only if the quorum surely exceeds the queue's limits or the nodes' room."""
        minimums = quorum.minimums(kinds)
        if any(sum([len(kinds[i].tasks) for i in among]) < needed for among, needed in minimums):
            return False
        least = quorum.least_demand(kinds)
        if any([limit.excess(least) for limit in self._context.limits(queue)]):
            return False
        most, slots = [len(kind.tasks) for kind in kinds], []
        if self._inside is None:  # most gangs that fail share a count, and need no column
            for i, kind in enumerate(kinds):
                core = kind.shape.core
                most[i] = min(most[i], self.count(core.demand, core.fixed_filters))
            if any(sum([most[j] for j in among]) < needed for among, needed in minimums):
                return False
            if len(kinds) == 1 and kinds[0].shape.is_plain:
                return True
        # The commonest kind is the likeliest to lack room.
        for i in sorted(range(len(kinds)), key=most.__getitem__, reverse=True):
            slots.append(self.slots(kinds[i], kinds))
            most[i] = self.most(kinds[i], kinds, slots[-1])
            if any(sum([most[j] for j in among]) < needed for among, needed in minimums):
                return False
        return len(kinds) == 1 or self.covers(least, slots)

    def slots(self, kind: Kind, kinds: Sequence[Kind]) -> Column:
        """At most how many of the kind each node takes, while the other `kinds` are placed too."""
        slots = np.minimum(self.by_room(kind.shape.core), len(kind.tasks))
        if self._inside is not None:
            slots *= self._inside
        for check in load_checks(kind.shape):
            if isinstance(check.rule, BoundedFilter):
                local = check.reads is Reads.NODE_LOAD
                self.narrow(
                    slots, check, kind, kinds, self._nodes(slots.nonzero()[0] if local else None)
                )
        return slots

    def narrow(
        self, slots: NDArray[Any], check: Check, kind: Kind, kinds: Sequence[Kind], nodes: Nodes
    ) -> None:
        """Lower the `slots` of these nodes to what the filter lets through."""
        if not len(nodes):
            return
        arguments = kind.tasks[0].info, _fellows([kind], kinds)
        if (most := self._ask(check, "most_per_node", *arguments, nodes=nodes)) is not None:
            rows = slice(None) if nodes._rows is None else nodes._rows
            slots[rows] = np.minimum(slots[rows], np.maximum(most, 0))

    def by_room(self, core: Core) -> Column:
        """Each node's slots by resources and description. Jobs that fail alike share the column."""
        return self._counted(core.demand, core.fixed_filters)[0]

    def count(self, demand: Units, filters: Checks) -> int:
        """How many slots for `demand` there are in all, on the nodes that pass the `filters`."""
        return self._counted(demand, filters)[1]

    def by_resource(self, resource: str, amount: int) -> Column:
        """How many times each node has that amount."""
        known, key = self._known(), (resource, amount, self._when)
        slots: Column | None = known.get(key)
        if slots is None:
            room = self.room(resource)
            slots = known[key] = room // min(amount, HUGE)
            if amount * _MANY >= HUGE:
                slots[room >= HUGE] = _MANY  # the column does not say how much there is
        return slots

    def _counted(self, demand: Units, filters: Checks) -> tuple[Column, int]:
        known, key = self._known(), (demand, filters, self._when)
        counted: tuple[Column, int] | None = known.get(key)
        if counted is None:
            columns = (self.by_resource(*part) for part in demand.items())
            slots = np.minimum(next(columns), _MANY)
            for column in columns:
                np.minimum(slots, column, out=slots)
            np.maximum(slots, 0, out=slots)
            if (allowed := allowed_by(filters, self._context.books)) is not None:
                slots *= allowed
            counted = known[key] = slots, int(slots.sum())
        return counted

    def _known(self) -> dict[Hashable, Any]:
        """What was counted since a node's load last changed."""
        context, table = self._context, self._context.table
        version, known = context.action_cache.get(_SLOTS, (None, None))
        if version != table.version or len(known) > _KEPT:
            version, known = context.action_cache[_SLOTS] = table.version, {}
        return cast(dict[Hashable, Any], known)

    def most(self, kind: Kind, kinds: Sequence[Kind], slots: Column) -> int:
        """At most how many of the kind all the nodes take."""
        most = min(int(slots.sum()), len(kind.tasks))
        for check in kind.shape.cross_node_filters:
            if most and isinstance(check.rule, BoundedFilter):
                most = min(most, self.most_under(check, [kind], kinds, slots))
        return most

    def most_after_eviction(self, kind: Kind, kinds: Sequence[Kind], slots: Column) -> int:
        """As `most`, for the `slots` that evictions could give, whichever tasks go."""
        most = min(int(slots.sum()), len(kind.tasks))
        for check in load_checks(kind.shape):
            if most and isinstance(check.rule, BoundedFilter):
                most = min(most, self.most_under(check, [kind], kinds, slots, evicting=True))
        return most

    def most_under(
        self,
        check: Check,
        holders: Sequence[Kind],
        kinds: Sequence[Kind],
        slots: Column,
        *,
        evicting: bool = False,
    ) -> int:
        """At most how many tasks of the `holders`, which the filter cannot tell apart, pass it."""
        fellows = _fellows(holders, kinds)
        most = self._ask(check, "most_in_all", holders[0].tasks[0].info, fellows, slots, evicting)
        return HUGE if most is None else int(most)

    def covers(self, demand: Units, slots: Sequence[Column]) -> bool:
        """Whether the nodes that have any of the slots have that much room between them."""
        usable = np.logical_or.reduce(slots)
        for resource, amount in demand.items():
            if amount < HUGE:
                total = np.maximum(self.room(resource)[usable], 0).sum(dtype=float)
                if total * (1 + 1e-9) < amount:
                    return False
        return True

    def clashes(self, kinds: Sequence[Kind]) -> Iterator[tuple[int, int, Mask]]:
        """The positions of two kinds, lower first, and the nodes that could not hold both."""
        for i, kind in enumerate(kinds):
            for check in load_checks(kind.shape):
                for j, other in enumerate(kinds if isinstance(check.rule, BoundedFilter) else ()):
                    nodes = self._ask(check, "excludes", other.tasks[0].info) if i != j else None
                    if nodes is not None:
                        yield min(i, j), max(i, j), nodes

    def traits(self, check: Check) -> Sequence[NDArray[Any]]:
        """Columns in which the nodes agree that the filter cannot tell apart."""
        if not isinstance(check.rule, BoundedFilter):
            return [np.arange(self._context.table.size)]
        traits: Sequence[NDArray[Any]] = self._ask(check, "traits")
        return traits

    def _nodes(self, rows: Rows | None = None) -> Nodes:
        return Nodes(self._context.books, rows, future=self._when is FUTURE)

    def _ask(
        self, check: Check, method: str, *arguments: object, nodes: Nodes | None = None
    ) -> Any:
        self._context.reads_anything |= check.reads is Reads.ANYTHING
        nodes = self._nodes() if nodes is None else nodes
        try:
            return getattr(check.rule, method)(seen_by(check, nodes, self._when), *arguments)
        except Exception as error:
            raise blame(check.plugin, check.rule, error)  # noqa: B904


def _fellows(own: Sequence[Kind], kinds: Sequence[Kind]) -> Fellows:
    others = (kind for kind in kinds if not any([kind is other for other in own]))
    return [(kind.tasks[0].info, len(kind.tasks)) for kind in others]
