"""Keeping each queue's `guarantee` from all other queues together.

A queue *claims* what it holds, or its guarantee if that is more. In a tree, what it holds includes
its children's claims. The claims must fit in every *pool* above them: the cluster, and each
ancestor that has a capability. So a queue may grow up to its own guarantee whatever the others do,
and beyond that into what their claims leave. The claims are summed once in a session, and then
only the branches whose tasks have moved are summed again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from batchsched.framework import Limit, Queue, Session
from batchsched.plugins.names import SLOTS
from batchsched.plugins.shares import Units

Pool = Queue | None
"""An ancestor, or None for the cluster."""


def guaranteed(queue: Queue, *, hierarchy: bool = False) -> dict[str, int]:
    """Its guarantee, as far as a capability lets it be used."""
    amounts = {name: n for name, n in queue.info.guarantee.units.items() if n and name != SLOTS}
    for holder in (queue, *queue.ancestors) if hierarchy and amounts else (queue,):
        capability = holder.info.capability.units
        amounts = {name: min(n, capability.get(name, n)) for name, n in amounts.items()}
    return amounts


def guarantee_limits(session: Session, queue: Queue, *, hierarchy: bool) -> Sequence[Limit]:
    """The limits that keep the queue out of the others' unused guarantees."""
    layout = session.derived((_Layout, hierarchy), lambda: _Layout(session, hierarchy))
    if not layout.resources:
        return ()
    claims = session.once(layout, lambda: _CurrentClaims(session, layout))
    return [
        _BesideGuarantees(queue, amounts, name, subtree=True, pool=pool, claims=claims)
        for pool, amounts, name in layout.ceilings(queue)
    ]


class _Layout:
    """What follows from the descriptions of queues and nodes alone."""

    def __init__(self, session: Session, hierarchy: bool):
        queues = session.queues.values()
        self.hierarchy = hierarchy
        self.guarantees = {queue: guaranteed(queue, hierarchy=hierarchy) for queue in queues}
        self.resources = sorted(set().union(*self.guarantees.values()))
        self.above = {queue: tuple(queue.ancestors) if hierarchy else () for queue in queues}
        self.deepest_first = sorted(queues, key=lambda queue: -len(self.above[queue]))
        self._total = {name: session.total.get(name, 0) for name in self.resources}
        self._when_idle = _Claims(self)
        for queue in self.deepest_first if self.resources else ():
            self._when_idle.count(queue, {})
        self._ceilings: dict[Queue, list[tuple[Pool, Units, str]]] = {}

    def size(self, pool: Pool) -> Units:
        return self._total if pool is None else pool.info.capability.units

    def ceilings(self, queue: Queue) -> Sequence[tuple[Pool, Units, str]]:
        """For each pool with others' guarantees in it, the most that the queue could hold there."""
        if queue not in self._ceilings:
            self._ceilings[queue] = list(self._find_ceilings(queue)) if queue in self.above else []
        return self._ceilings[queue]

    def _find_ceilings(self, queue: Queue) -> Iterator[tuple[Pool, Units, str]]:
        for pool in (*self.above[queue], None):
            size = self.size(pool)
            amounts = {
                name: most
                for name in self.resources
                if name in size and (most := self._when_idle.most(queue, pool, name)) < size[name]
            }
            if amounts:
                where = "" if pool is None else f" in {pool.name!r}"
                name = f"room beside other queues' guarantees{where}, where their loans count too"
                yield pool, amounts, name


class _Claims:
    """For each queue and for the cluster, what is `held` and what is `claimed` within it."""

    def __init__(self, layout: _Layout):
        self.layout = layout
        self.held = self._zeros()
        self.claimed = self._zeros()
        self._own = self._zeros()
        self._passed_up = {name: dict[Queue, tuple[int, int]]() for name in layout.resources}

    def _zeros(self) -> dict[str, dict[Pool, int]]:
        pools: list[Pool] = [None, *self.layout.above]
        return {name: dict.fromkeys(pools, 0) for name in self.layout.resources}

    def count(self, queue: Queue, own: Units) -> None:
        """Note what the queue's own jobs hold, and tell its parent what it claims now."""
        layout = self.layout
        parent = next(iter(layout.above[queue]), None)
        guarantee, capability = layout.guarantees[queue], queue.info.capability.units
        for name in layout.resources:
            held, claimed, passed_up = self.held[name], self.claimed[name], self._passed_up[name]
            gain = own.get(name, 0) - self._own[name][queue]
            self._own[name][queue] += gain
            held[queue] += gain
            claimed[queue] += gain
            usable = min(claimed[queue], capability.get(name, claimed[queue]))
            claim = max(guarantee.get(name, 0), held[queue], usable)
            old_held, old_claim = passed_up.get(queue, (0, 0))
            passed_up[queue] = held[queue], claim
            held[parent] += held[queue] - old_held
            claimed[parent] += claim - old_claim

    def most(self, queue: Queue, pool: Pool, resource: str) -> int:
        """How much may be claimed within the queue, beside the others' claims in the pool."""
        layout, claimed = self.layout, self.claimed[resource]
        above = layout.above[queue]
        path = (queue, *(above if pool is None else above[: above.index(pool)]))
        most, outer = layout.size(pool)[resource], pool
        for step in reversed(path):
            others = claimed[outer] - self._passed_up[resource][step][1]
            most, outer = max(layout.guarantees[step].get(resource, 0), most - others), step
        return most


class _CurrentClaims(_Claims):
    def __init__(self, session: Session, layout: _Layout):
        super().__init__(layout)
        self._session = session
        self._counted = False

    def refresh(self) -> None:
        changed = self._session.changed_jobs((_CurrentClaims, self.layout.hierarchy))
        stale: Iterable[Queue] = self.layout.deepest_first
        if self._counted and changed is not None:
            above = self.layout.above
            queues = {job.queue for job in changed if job.queue in above}
            stale = [step for queue in queues for step in (queue, *above[queue])]
        for queue in stale:
            self.count(queue, queue.own.allocated)
        self._counted = True

    def hides_room(self, queue: Queue, pool: Pool, resource: str) -> bool:
        """Whether tasks on lost nodes make the cluster look full, beside an unused guarantee."""
        held, claim = self._passed_up[resource][queue]
        unused = self.claimed[resource][pool] - self.held[resource][pool] - (claim - held)
        return pool is None and unused > 0 and self._session.unclaimed(resource) > 0


@attrs.frozen
class _BesideGuarantees(Limit):
    """What the queue could hold if the others were idle. What they borrow is taken from that."""

    pool: Pool = attrs.field(kw_only=True)
    claims: _CurrentClaims = attrs.field(kw_only=True, repr=False)

    @property
    def allocated(self) -> Mapping[str, int]:
        claims, queue, pool = self.claims, self.queue, self.pool
        claims.refresh()
        allocated, size = {}, claims.layout.size(pool)
        for name, ceiling in self.amounts.items():
            own = claims.claimed[name][queue]
            room = claims.most(queue, pool, name) - own
            # With no guarantee unused, the pool is merely full, and that is not for us to say.
            left = size[name] - claims.held[name][pool]
            in_the_way = room < left or (left <= 0 and claims.hides_room(queue, pool, name))
            allocated[name] = ceiling - room if in_the_way else own
        return allocated

    def covers(self, queue: Queue) -> bool:
        return self.pool is None or queue is self.pool or self.pool in queue.ancestors
