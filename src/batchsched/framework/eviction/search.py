"""The node with the cheapest victims for one task.

Evicting a node's victims on trial means asking the plugins about each, which is slow. So a node
passes three ever closer looks. A lower bound of every node's cost is computed at once, with numpy.
In the order of those bounds, nodes get a forecast of their victims. Only the leader is then tried
on the books, and it stays the leader only if its true cost is still the lowest.

The search stops when no unseen node can have victims of a lower level than the leader's, which
makes the choice exact in queue order and priority. A few more nodes compete on the rest of the
cost. Equal tasks share a search, within a gang and from job to job: only changed nodes get a new
forecast. A plan that fails leaves no trace in it, so skipping a parked job changes no later choice.
"""

import bisect
import copy

import numpy as np

from batchsched.cluster import Node
from batchsched.cluster.table import Mask
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import lacking_on
from batchsched.framework.eviction.cost import COUNTS, LEVEL, NO_COST, Cost
from batchsched.framework.eviction.cover import Cover, cheapest_cover
from batchsched.framework.eviction.node_bounds import Bounds
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.solver import Problem, Solver

_RIVALS = 8
"""Once the lowest level is certain, this many nodes compete on the rest of the cost."""
_MOST_CHANGES = 64


class Search:
    """The nodes among `rows`, for one core and one scope."""

    def __init__(
        self, context: Context, scope: Scope, rows: Mask, bounds: Bounds, *, from_afar: bool
    ):
        self.scope = scope
        self._context = context
        self._rows = rows
        self._bounds = bounds
        self._from_afar = from_afar
        self._first_unseen = 0
        self._seen: set[int] = set()
        self._costs: dict[int, Cost] = {}
        self._ranked: list[tuple[Cost, int]] = []
        self._changed: set[int] = set()
        self._follow_journal()

    def copy(self) -> "Search":
        twin = copy.copy(self)
        twin._seen, twin._changed = set(self._seen), set(self._changed)
        twin._costs, twin._ranked = dict(self._costs), list(self._ranked)
        return twin

    def catch_up(self) -> bool:
        """Note the nodes that have changed. False if it is better to start afresh."""
        journal, nodes = self._context.journal, self._context.books.nodes
        entries, mark = journal.entries, self._mark
        if len(entries) < mark or (mark and entries[mark - 1] is not self._last_entry):
            return False  # what it saw has been undone
        names = set()
        for setter, _, old, new in entries[mark:]:
            if setter is journal.mover:
                names.add(old[1])
                names.add(new[1])
        for name in names:
            if (node := nodes.get(name)) is not None and self._rows[node._row]:
                self._changed.add(node._row)
        self._follow_journal()
        return len(self._changed) <= _MOST_CHANGES

    def _follow_journal(self) -> None:
        entries = self._context.journal.entries
        self._mark, self._last_entry = len(entries), entries[-1] if entries else None

    def run(self, problem: Problem, scope: Scope, passing: Mask | None) -> Node | None:
        """Evict the cheapest victims that let the task onto one of the `passing` nodes."""
        selector, journal, nodes = (
            problem.selector,
            self._context.journal,
            self._context.table.nodes,
        )
        mark, applied, explored = journal.mark(), -1, 0
        covers: dict[int, Cover | None] = {}
        changed = [row for row in self._changed if passing is None or passing[row]]
        self._changed.difference_update(changed)
        for row in changed:
            covers[row] = self._forecast(problem, scope, row)
        while not selector.should_screen:
            leader, unseen = self._leader(passing), self._next_unseen(passing)
            if unseen >= 0 and not self._suffices(leader, unseen, explored):
                row, explored = int(self._bounds.rows[unseen]), explored + 1
            elif leader is None:
                break
            elif (row := leader[1]) == applied:
                return nodes[row]
            journal.unwind(mark)
            applied = -1
            if row not in covers:
                covers[row] = self._forecast(problem, scope, row)
                continue
            solver, cover, refusals = (
                Solver(problem, scope, nodes[row]),
                covers[row],
                selector.refusals,
            )
            if cover is not None and solver.follow(cover):
                return nodes[row]
            covers[row] = None
            if solver.solve():
                applied = row
            self._rank(row, selector.cost_since(mark) if applied >= 0 else None)
            selector.refused_nodes += selector.refusals > refusals
            if self._from_afar:
                self._changed.add(row)  # the next member meets other verdicts
        journal.unwind(mark)
        return None

    def _forecast(self, problem: Problem, scope: Scope, row: int) -> Cover | None:
        """Rank the node. If only a filter can be in the way, that is by its cheapest candidate."""
        context, node = self._context, self._context.table.nodes[row]
        self._seen.add(row)
        lack = lacking_on(node, problem.task.demand)
        candidates = scope.in_order(context, node._tasks.values())
        cover, cost = None, None
        if lack and candidates and problem.barred.isdisjoint(lack):
            cover = cheapest_cover(problem.selector, scope, candidates, lack)
            cost = cover and cover.cost
        elif not lack and self._from_afar:
            cost = NO_COST
        elif not lack and candidates:
            cost = (*min(scope.levels(context, candidates)), *NO_COST[2:])
        self._rank(row, cost)
        return cover

    def _rank(self, row: int, cost: Cost | None) -> None:
        if (earlier := self._costs.pop(row, None)) is not None:
            del self._ranked[bisect.bisect_left(self._ranked, (earlier, row))]
        if cost is not None:
            self._costs[row] = cost
            bisect.insort(self._ranked, (cost, row))

    def _leader(self, passing: Mask | None) -> tuple[Cost, int] | None:
        for ranked in self._ranked:
            if passing is None or passing[ranked[1]]:
                return ranked
        return None

    def _next_unseen(self, passing: Mask | None) -> int:
        """Its position in the bounds, or -1."""
        rows, seen = self._bounds.rows, self._seen
        while self._first_unseen < len(rows) and rows[self._first_unseen] in seen:
            self._first_unseen += 1
        first = self._first_unseen
        if passing is None:
            return first if first < len(rows) else -1
        for position in (np.flatnonzero(passing[rows[first:]]) + first).tolist():
            if rows[position] not in seen:
                return int(position)
        return -1

    def _suffices(self, leader: tuple[Cost, int] | None, unseen: int, explored: int) -> bool:
        """Whether the leader beats the unseen nodes: surely in its level, and likely beyond."""
        if leader is None:
            return False
        cost, best_possible = leader[0][COUNTS], tuple(self._bounds.costs[unseen].tolist())
        if cost[LEVEL] > best_possible[LEVEL]:
            return False
        if cost == best_possible:
            return len(self._ranked) >= _RIVALS
        return cost < best_possible or explored >= _RIVALS
