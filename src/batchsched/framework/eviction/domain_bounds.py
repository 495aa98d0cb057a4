"""What making room in each domain of a tier must at least cost, for all of them at once."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from batchsched.cluster.table import HUGE, Mask, NodeTable, Rows
from batchsched.framework.api.values import Domain
from batchsched.framework.core.victim_table import Floats, Selection
from batchsched.framework.eviction.cost import COUNTS, NO_COST, Cost
from batchsched.framework.eviction.needs import ROUNDING
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.placement.domains import Want


def domain_cost_bounds(
    placer: EvictingPlacer, tier: Sequence[Domain], want: Want
) -> list[tuple[Cost, Domain]]:
    """The domains where eviction might help, most promising first, each with its likely cost.

    That bounds the victim queue's rank and the priority from below. The rest is an estimate.
    """
    context, table = placer.context, placer.context.table
    domain_of = _partition(tier, table.size) if len(tier) > 1 else None
    if domain_of is None or placer.selector.source.own_tasks:
        return [(NO_COST[COUNTS], domain) for domain in tier]
    if want.allowed is not None:
        domain_of[~want.allowed] = len(tier)
    candidates = placer.claims.widest_scope(want.examples).selection(context)
    candidates = candidates.where(np.lexsort((candidates.priority, candidates.row)))
    stock = _Stock(table, candidates, want, domain_of, len(tier))
    free = stock.missing <= 0
    found = [(NO_COST[COUNTS], tier[i]) for i in np.flatnonzero(free).tolist()]

    chosen = np.flatnonzero(stock.domain < len(tier))
    viable = ~free & stock.suffice(chosen)
    chosen = chosen[viable[stock.domain[chosen]]]
    if not len(chosen):
        return found
    ranks = candidates.rank
    rank = stock.threshold(chosen[np.lexsort((ranks[chosen], candidates.row[chosen]))], ranks)
    chosen = chosen[ranks[chosen] <= rank[stock.domain[chosen]]]
    level = stock.threshold(chosen, candidates.priority)
    chosen = chosen[candidates.priority[chosen] <= level[stock.domain[chosen]]]
    breaks = ~stock.suffice(chosen[candidates.gang_sizes(chosen) == 0])
    youngest = stock.highest(chosen, candidates.started[chosen])
    count = np.where(youngest == np.inf, 0, stock.fewest(chosen))  # a nominee is not stopped
    nothing = np.zeros(len(tier))
    costs = np.column_stack([rank, level, nothing, nothing, breaks, count])
    order = np.flatnonzero(viable)
    order = order[np.lexsort((-youngest[order], *costs[order].T[::-1]))]
    return found + [(tuple(costs[i].tolist()), tier[i]) for i in order.tolist()]


def _partition(tier: Sequence[Domain], size: int) -> Rows | None:
    """Each node's position in `tier`, or one past its end. None if the domains overlap."""
    parts = [it.rows for it in tier if it.rows is not None]
    if len(parts) < len(tier):
        return None
    rows = np.concatenate(parts)
    domain_of = np.full(size, len(tier))
    domain_of[rows] = np.repeat(np.arange(len(tier)), [len(it) for it in parts])
    return domain_of if np.count_nonzero(domain_of < len(tier)) == len(rows) else None


class _Stock:
    """How many wanted tasks each domain could take with some `chosen` candidates gone.

    Those are positions among the candidates, in the order of their nodes.
    """

    def __init__(
        self, table: NodeTable, candidates: Selection, want: Want, domain_of: Rows, size: int
    ):
        self._candidates = candidates
        self._want = want
        self._domain_of = domain_of
        self._size = size
        self._room: dict[str, Floats] = {}
        for resource in want.demand:
            room = table.columns(resource).future
            if room.min() < HUGE:
                self._room[resource] = np.where(room < HUGE, room, np.inf)
        self._free = self._takes(self._room, table.size)
        self.domain = domain_of[candidates.row]
        self.missing = want.count - self._by_domain(self._free)

    def _takes(self, room: Mapping[str, Floats], size: int) -> Floats:
        takes = np.full(size, float(self._want.count))
        for resource, amounts in room.items():
            takes = np.minimum(takes, amounts * ((1 + ROUNDING) / self._want.demand[resource]))
        return cast(Floats, np.floor(np.maximum(takes, 0)))

    def _by_domain(self, column: Floats) -> Floats:
        return cast(Floats, np.bincount(self._domain_of, column, self._size + 1)[: self._size])

    def suffice(self, chosen: Rows) -> Mask:
        rows, size = self._candidates.row[chosen], len(self._free)
        room = {
            resource: amounts + np.bincount(rows, self._candidates.amounts(resource)[chosen], size)
            for resource, amounts in self._room.items()
        }
        return self._by_domain(self._takes(room, size)) >= self._want.count

    def threshold(self, chosen: Rows, values: Floats) -> Floats:
        """The value up to which each domain's candidates must go. It ascends within each node."""
        if (candidates := values[chosen]).min() == candidates.max():
            return np.full(self._size, candidates[0])
        rows = self._candidates.row[chosen]
        opens = np.diff(rows, prepend=-1) != 0
        first = np.flatnonzero(opens)[np.cumsum(opens) - 1]
        room = {}
        for resource, amounts in self._room.items():
            running = np.concatenate([[0], np.cumsum(self._candidates.amounts(resource)[chosen])])
            room[resource] = amounts[rows] + running[1:] - running[first] + ROUNDING * running[-1]
        takes = self._takes(room, len(rows))
        gains = takes - np.where(opens, self._free[rows], np.roll(takes, 1))
        useful, gains = chosen[gains > 0], gains[gains > 0]
        order = np.lexsort((values[useful], self.domain[useful]))
        useful, total = useful[order], np.concatenate([[0], np.cumsum(gains[order])])
        start = np.searchsorted(self.domain[useful], np.arange(self._size))
        last = np.searchsorted(total, total[start] + np.maximum(self.missing, 1)) - 1
        return cast(Floats, np.append(values[useful], np.inf)[last])

    def highest(self, chosen: Rows, values: Floats) -> Floats:
        highest = np.full(self._size, -np.inf)
        np.maximum.at(highest, self.domain[chosen], values)
        return highest

    def fewest(self, chosen: Rows) -> Floats:
        """How many must go, if each is as large as its domain's largest."""
        fewest = np.ones(self._size)
        for resource, amounts in self._room.items():
            wanted = float(self._want.demand[resource] * self._want.count)
            lack = wanted - self._by_domain(np.maximum(amounts, 0))
            largest = self.highest(chosen, self._candidates.amounts(resource)[chosen])
            fewest = np.maximum(fewest, np.ceil(lack / np.maximum(largest, 1)))
        return fewest
