"""Shares under `capacity`: each queue's `deserved`, and by weight a part of what is left."""

from collections.abc import Sequence

import attrs

from batchsched.framework import Queue, Session
from batchsched.plugins.entitlements import Entitlement, Entitlements
from batchsched.plugins.guarantees import guaranteed
from batchsched.plugins.names import SLOTS
from batchsched.plugins.progress.survey import Survey
from batchsched.plugins.progress.switches import switches
from batchsched.plugins.shares import Units, combined, water_fill


def demand_of(session: Session, queue: Queue) -> Units:
    """What a queue's own jobs ask for, as far as that counts for its share."""
    if switches(session).usable_shares:
        return Survey.of(session).demand(queue)
    return combined(queue.own.requested, [queue.own.expected])


def room_of(session: Session, resource: str) -> int:
    """How much there is to share."""
    if switches(session).usable_shares:
        return Survey.of(session).room(session, resource)
    return session.total.get(resource, 0)


class WeightedEntitlements(dict[Queue, Entitlement]):
    """The `stated` terms with this session's shares.

    Each resource is divided from the top of the tree down. Siblings first get what they deserve and
    can use, and then the rest of their parent's part by weight, as far as they can use that.
    """

    def __init__(self, session: Session, stated: Entitlements):
        self._stated = stated
        self.depth = stated.depth
        self._tree = tree = session.derived(
            (_Tree, stated.hierarchy), lambda: _Tree(session, stated)
        )
        demands = {queue: demand_of(session, queue) for queue in tree.top_down if queue.has_jobs}
        names = {name for demand in demands.values() for name, n in demand.items() if n}
        self._parts = {
            name: self._divide(name, room_of(session, name), demands)
            for name in sorted(names - {SLOTS})
        }

    def __missing__(self, queue: Queue) -> Entitlement:
        stated = self._stated[queue]
        shares = {
            name: max(parts.get(queue, 0), stated.deserved.get(name, 0))
            for name, parts in self._parts.items()
        }
        shares = {**stated.deserved, **shares}
        listed = queue.info.deserved.keys() - {SLOTS} or shares.keys()
        self[queue] = attrs.evolve(
            stated,
            above=tuple([self[terms.queue] for terms in stated.above]),
            deserved={name: amount for name, amount in shares.items() if name in listed},
            surplus={name: amount for name, amount in shares.items() if name not in listed},
        )
        return self[queue]

    def _divide(self, name: str, room: int, demands: dict[Queue, Units]) -> dict[Queue | None, int]:
        tree, wanted = self._tree, dict[Queue | None, int]()
        for queue in reversed(tree.top_down):
            most = wanted.get(queue, 0) + (demands[queue].get(name, 0) if queue in demands else 0)
            most = min(most, self._stated[queue].ceiling.get(name, most))
            # An unused guarantee is not there to be shared.
            wanted[queue] = most = max(most, tree.guarantees[queue].get(name, 0))
            wanted[tree.parents[queue]] = wanted.get(tree.parents[queue], 0) + most
        if wanted.get(None, 0) <= room and not tree.has_inner_ceilings:
            return wanted
        parts: dict[Queue | None, int] = {None: room}
        for parent, children in tree.children.items():
            rivals = [queue for queue in children if wanted[queue]]
            parts.update(self._among(rivals, name, parts.get(parent, 0), wanted).items())
        return parts

    def _among(
        self, siblings: Sequence[Queue], name: str, room: int, wanted: dict[Queue | None, int]
    ) -> dict[Queue, int]:
        first = {q: min(self._stated[q].deserved.get(name, 0), wanted[q]) for q in siblings}
        claims = [(queue.info.weight, 0, wanted[queue] - first[queue]) for queue in siblings]
        parts = water_fill(max(room - sum(first.values()), 0), claims)
        return {
            queue: first[queue] + amount // divisor
            for queue, (amount, divisor) in zip(siblings, parts, strict=True)
        }


class _Tree:
    """The queues that may run jobs or have children. `children` lists parents before theirs."""

    def __init__(self, session: Session, stated: Entitlements):
        above = {q: q.ancestors if stated.hierarchy else () for q in session.queues.values()}
        self.top_down = sorted(above, key=lambda queue: (len(above[queue]), queue.name))
        self.parents = {queue: next(iter(line), None) for queue, line in above.items()}
        self.guarantees = {queue: guaranteed(queue, hierarchy=stated.hierarchy) for queue in above}
        self.children: dict[Queue | None, list[Queue]] = {}
        for queue in self.top_down:
            self.children.setdefault(self.parents[queue], []).append(queue)
        self.has_inner_ceilings = any(stated[queue].ceiling for queue in self.children if queue)
