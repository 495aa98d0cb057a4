"""What a job that found no place is waiting for."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple, cast

import attrs
import numpy as np
from sortedcontainers import SortedKeyList

from batchsched.cluster import Job, Node, Queue
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.table import Mask, NodeTable
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.shapes import Checks, Core, allowed_by
from batchsched.framework.placement.capacity import Capacity
from batchsched.model.frozen import FrozenMap


@attrs.frozen(cache_hash=True)
class Slot:
    """Room for `demand` on a node that passes the `filters`."""

    demand: Units
    filters: Checks

    def count_on(self, books: Books, node: Node) -> int:
        count = min([node._future(name) // amount for name, amount in self.demand.items()])
        allowed = allowed_by(self.filters, books) if count > 0 else None
        return count if count > 0 and (allowed is None or allowed[node._row]) else 0

    def count(self, context: Context) -> int:
        """At most how many there are in all."""
        return Capacity(context, FUTURE).count(self.demand, self.filters)

    def scarcest(self, context: Context) -> str:
        """The resource that rules out most nodes."""
        nodes = Capacity(context, FUTURE).by_resource
        return min(self.demand, key=lambda it: np.count_nonzero(nodes(it, self.demand[it]) > 0))


class Room(NamedTuple):
    """There are so many slots."""

    slot: Slot
    at_least: int


@attrs.frozen(cache_hash=True)
class Quota:
    """The queue's limits leave room for `demand`."""

    queue: Queue
    demand: Units

    def is_free(self, context: Context) -> bool:
        return not any([limit.excess(self.demand) for limit in context.limits(self.queue)])


@attrs.frozen(cache_hash=True)
class DemandSignature:
    """What a job asks for: `needed` of these tasks, by core, and so at least the `quota`."""

    cores: tuple[tuple[Core, int], ...]
    needed: int
    quota: Quota

    @classmethod
    def of(cls, context: Context, job: Job) -> "DemandSignature | None":
        cores = Counter([context.shapes.of(task).core for task in job.missing_tasks])
        if not cores or job.counts.pipelined:
            return None
        missing = job.info.min_available - job.counts.placed
        needed = max(missing, 1) if context.starts_whole(job) else 1
        first = next(iter(cores)).demand
        least = {name: min([core.demand.get(name, 0) for core in cores]) for name in first}
        quota = Quota(job.queue, FrozenMap({name: n * needed for name, n in least.items() if n}))
        return cls(tuple(cores.items()), needed, quota)


class QueueingHints:
    """The events without which a wish surely finds no free room, on the books as they are."""

    def __init__(self, context: Context):
        self.context = context
        self._slots: dict[Core, Slot] = {}
        self._events: dict[DemandSignature, list[Hashable]] = {}
        self.counted: dict[Slot, int] = {}

    def of(self, signature: DemandSignature) -> list[Hashable]:
        """Empty if there is no telling."""
        events = self._events.get(signature)
        if events is None:
            events = self._events[signature] = self._find(signature)
        return events

    def jobs_that_fit(self, signature: DemandSignature) -> int | None:
        """For how many such jobs there is room, if their tasks are all alike."""
        return (
            self._count(signature.cores[0][0])[1] // signature.needed
            if len(signature.cores) == 1
            else None
        )

    def _find(self, signature: DemandSignature) -> list[Hashable]:
        # A share moves with every arrival, so room is the steadier thing to wait for.
        slots = [(*self._count(core), tasks) for core, tasks in signature.cores]
        if sum([min(count, tasks) for _, count, tasks in slots]) >= signature.needed:
            return [] if signature.quota.is_free(self.context) else [signature.quota]
        if len(slots) == 1:
            return [Room(slots[0][0], signature.needed)]
        return [Room(slot, count + 1) for slot, count, tasks in slots if count < tasks]

    def _count(self, core: Core) -> tuple[Slot, int]:
        slot = self._slots.get(core)
        if slot is None:
            slot = self._slots[core] = Slot(core.demand, core.fixed_filters)
            if slot not in self.counted:
                self.counted[slot] = slot.count(self.context)
        return slot, self.counted[slot]


@attrs.define(eq=False)
class _Awaited:
    """The counts of a slot that jobs wait for. There are `at_most` so many now."""

    slot: Slot
    scarcest: str
    at_most: int
    counts: set[int] = attrs.field(factory=set)

    def amount(self) -> int:
        return self.slot.demand[self.scarcest]


class OpenedNodes:
    """Finds the nodes that filters have come to let through.

    It compares whole verdicts, since a filter may judge one node by the descriptions of others.
    """

    def __init__(self) -> None:
        self._table: NodeTable | None = None
        self._allowed: dict[Checks, Mask] = {}
        self._names: set[str] = set()

    def watch(self, filters: Checks, books: Books) -> None:
        self._follow(books)
        if (allowed := allowed_by(filters, books)) is not None:
            self._allowed[filters] = allowed

    def take(self, books: Books, slots: Collection[Slot]) -> set[str]:
        """The names of those since the last call. Only the filters of `slots` stay watched."""
        if self._table is not books.table or len(self._allowed) > 2 * len(slots) + 16:
            wanted = {slot.filters for slot in slots}
            self._allowed = {it: mask for it, mask in self._allowed.items() if it in wanted}
            self._follow(books)
        names, self._names = self._names, set()
        return names

    def _follow(self, books: Books) -> None:
        earlier, table = self._table, books.table
        if earlier is not table and earlier is not None and self._allowed:
            rows = np.array([node._row for node in earlier.nodes], dtype=np.intp)
            for filters, before in self._allowed.items():
                opened = np.zeros(table.size + 1, dtype=bool)  # the last is for the removed nodes
                opened[:-1] = self._allowed[filters] = cast(Mask, allowed_by(filters, books))
                opened[rows[before]] = False
                self._names.update(table.nodes[row].name for row in np.flatnonzero(opened))
        self._table = table


class HintIndex:
    """The awaited events, filed so that a change is compared with few of them."""

    def __init__(self) -> None:
        self._slots: dict[Slot, _Awaited] = {}
        self._by_resource: dict[str, SortedKeyList[_Awaited, int]] = {}
        self._quotas: dict[Quota, None] = {}
        self._opened = OpenedNodes()

    def add(self, events: Iterable[Hashable], hints: QueueingHints) -> None:
        for event in events:
            if isinstance(event, Quota):
                self._quotas[event] = None
            elif isinstance(event, Room):
                count = hints.counted[event.slot]
                self._opened.watch(event.slot.filters, hints.context.books)
                awaited = self._slots.get(event.slot)
                if awaited is None:
                    scarcest = event.slot.scarcest(hints.context)
                    awaited = self._slots[event.slot] = _Awaited(event.slot, scarcest, count)
                    if scarcest not in self._by_resource:
                        self._by_resource[scarcest] = SortedKeyList(key=_Awaited.amount)
                    self._by_resource[scarcest].add(awaited)
                awaited.at_most = count
                awaited.counts.add(event.at_least)

    def keep_only(self, events: Collection[Hashable]) -> None:
        """Forget what is not among the events that some job still waits for."""
        wanted = {event.slot for event in events if isinstance(event, Room)}
        for slot in self._slots.keys() - wanted:
            self._drop(self._slots[slot])
        self._quotas = {it: None for it in self._quotas if it in events}

    def occurred(self, context: Context, freed_nodes: Iterable[str]) -> Iterator[Hashable]:
        """Each event is given once: whoever still fails waits for it anew."""
        books = context.books
        for quota in [quota for quota in self._quotas if quota.is_free(context)]:
            del self._quotas[quota]
            yield quota
        grown: dict[Slot, _Awaited] = {}
        if opened := self._opened.take(books, self._slots):
            freed_nodes = opened.union(freed_nodes)
        for node in filter(None, map(books.nodes.get, freed_nodes if self._slots else ())):
            for resource, filed in self._by_resource.items():
                for awaited in filed.irange_key(max_key=node._future(resource)):
                    if count := awaited.slot.count_on(books, node):
                        awaited.at_most += count
                        grown[awaited.slot] = awaited
        for slot, awaited in grown.items():
            if awaited.at_most >= min(awaited.counts):
                if max(awaited.counts) > 1:
                    awaited.at_most = slot.count(context)
                met = {count for count in awaited.counts if count <= awaited.at_most}
                awaited.counts -= met
                yield from (Room(slot, count) for count in met)
                if not awaited.counts:
                    self._drop(awaited)

    def _drop(self, awaited: _Awaited) -> None:
        del self._slots[awaited.slot]
        self._by_resource[awaited.scarcest].remove(awaited)
