"""What the capacity plugin lets each queue hold, which follows from descriptions alone."""

from collections.abc import Collection, Iterable, Sequence

import attrs

from batchsched.framework import Limit, Queue, Session
from batchsched.plugins.guarantees import guaranteed
from batchsched.plugins.names import ROOT_QUEUE, SLOTS
from batchsched.plugins.shares import Units, combined


@attrs.frozen(eq=False)
class Entitlement:
    """A queue's terms. In a tree they cover the queues below it too.

    Attributes:
        above: Those of its ancestors, nearest first, without the root.
        capability: Its own, and its ancestors' where it lists none.
        ceiling: The most that it may hold once the others' guarantees are set aside.
        limits: What its tasks must stay within, here and above.
        surplus: Its share of the resources that `deserved` leaves out, for tasks that ask for no
            others.
    """

    queue: Queue
    subtree: bool
    above: Sequence["Entitlement"]
    deserved: Units
    capability: Units
    ceiling: Units
    limits: Sequence[Limit]
    surplus: Units = attrs.field(factory=dict)

    @property
    def allocated(self) -> Units:
        return (self.queue.total if self.subtree else self.queue.own).allocated

    def borrowed(self, resources: Iterable[str], asked: Collection[str]) -> list[str]:
        """Those `resources` that it is above its share in, for tasks that ask for `asked`.

        A resource that `deserved` leaves out counts only if it leaves out all of theirs.
        """
        allocated, deserved = self.allocated, self._share_for(asked)
        if deserved.keys().isdisjoint(asked):
            return list(resources)
        return [it for it in resources if it in deserved and allocated.get(it, 0) > deserved[it]]

    def beyond(self, demand: Units) -> set[str]:
        """The resources in which `demand` on top would not be within its share.

        Those that `deserved` leaves out go along with the ones that it lists.
        """
        allocated, deserved = self.allocated, self._share_for(demand)
        listed = [name for name, amount in demand.items() if amount and name in deserved]
        over = {name for name in listed if allocated.get(name, 0) + demand[name] > deserved[name]}
        return over.union(demand.keys() - deserved.keys()) if over or not listed else over

    def lists(self, resources: Iterable[str]) -> bool:
        return not self.deserved.keys().isdisjoint(resources)

    @property
    def share(self) -> Units:
        return {**self.surplus, **self.deserved} if self.surplus else self.deserved

    def _share_for(self, asked: Iterable[str]) -> Units:
        return self.surplus if self.surplus and not self.lists(asked) else self.deserved


class Entitlements(dict[Queue, Entitlement]):
    """Works out each queue's terms when they are first needed."""

    def __init__(self, session: Session, *, hierarchy: bool):
        self.hierarchy = hierarchy
        self._guaranteed: dict[Queue | None, Units] = {}
        self.depth = 0
        for queue in session.queues.values():
            above = queue.ancestors if hierarchy else ()
            self.depth = max(self.depth, len(above))
            if guarantee := guaranteed(queue, hierarchy=hierarchy):
                parent = above[0] if above else None
                so_far = self._guaranteed.get(parent, {})
                self._guaranteed[parent] = combined(so_far, [guarantee])
        self._total = {} if hierarchy else _without_slots(session.total)

    def __missing__(self, queue: Queue) -> Entitlement:
        parent = None
        for step in reversed([queue, *queue.ancestors] if self.hierarchy else [queue]):
            if step not in self:
                self[step] = self._work_out(step, parent)
            parent = self[step]
        return self[queue]

    def _work_out(self, queue: Queue, parent: Entitlement | None) -> Entitlement:
        own = _without_slots(queue.info.capability.units)
        guarantee = guaranteed(queue, hierarchy=self.hierarchy)
        capability = {**parent.capability, **own} if parent else own
        outer = parent.ceiling if parent else self._total
        promised = self._guaranteed.get(parent.queue if parent else None, {})
        ceiling = dict(capability)
        for name, amount in outer.items():
            left = max(amount - promised.get(name, 0), 0) + guarantee.get(name, 0)
            ceiling[name] = min(left, capability.get(name, left))
        limits = [*self._limits(queue, ceiling, parent), *(parent.limits if parent else ())]
        above = (parent, *parent.above) if parent and parent.queue.name != ROOT_QUEUE else ()
        deserved = self._deserved(queue, ceiling)
        return Entitlement(queue, self.hierarchy, above, deserved, capability, ceiling, limits)

    def _limits(self, queue: Queue, ceiling: Units, parent: Entitlement | None) -> list[Limit]:
        """The ceiling by its causes. Where the parent's is as low, that one is to blame."""
        outer, capability = parent.ceiling if parent else {}, queue.info.capability.units
        by_cause: dict[str, dict[str, int]] = {}
        for name, amount in ceiling.items():
            if amount == capability.get(name):
                by_cause.setdefault("capability", {})[name] = amount
            elif amount == self._total.get(name):
                by_cause.setdefault("capacity, which is the whole cluster's", {})[name] = amount
            elif amount < outer.get(name, amount + 1):
                by_cause.setdefault("capacity after other queues' guarantees", {})[name] = amount
        return [Limit(queue, it, cause, subtree=self.hierarchy) for cause, it in by_cause.items()]

    def _deserved(self, queue: Queue, ceiling: Units) -> Units:
        deserved = _without_slots(queue.info.deserved.units)
        if not self.hierarchy:
            deserved = {name: min(n, ceiling.get(name, 0)) for name, n in deserved.items()}
        for name, amount in guaranteed(queue, hierarchy=self.hierarchy).items():
            if amount:
                deserved[name] = max(amount, deserved.get(name, 0))
        return deserved


def _without_slots(amounts: Units) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if name != SLOTS}
