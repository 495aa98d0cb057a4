"""The node with the cheapest victims for one task.

Finding a node's victims means asking the plugins about each, which is slow. So a lower bound of
every node's cost is computed at once with numpy, and nodes are solved in the order of those
bounds. The search stops when no unsolved node can have victims of a lower priority than the best
one found, which makes the choice exact in priority. A few more nodes compete on the rest of the
cost. Bounds only order the search: a node is chosen on its real victims alone.
"""

import heapq
import math
from collections.abc import Hashable

import numpy as np

from batchsched.cluster import Job, Node
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import Mask
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.node_bounds import Bounds, bound
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import Problem
from batchsched.framework.eviction.solver import Solver
from batchsched.framework.eviction.victims import Cost, cost_of

_RIVALS = 8
"""Once the lowest priority is certain, this many nodes compete on the rest of the cost."""
_MOST_CHANGES = 64
_MOST_SEARCHES = 256
_NO_BOUNDS = Bounds(np.zeros(0, dtype=np.intp), np.zeros((0, 4)), math.inf, 0)


def cheapest_node(problem: Problem, scope: Scope, within: Domain | None, more: int) -> Node | None:
    """Evict the cheapest victims that let the task onto a node, and return that node."""
    context = problem.context
    searches: dict[Hashable, Search] = context.for_action("searches", dict)
    key = (problem.shape.core, problem.source, problem.barred, scope, within)
    reusable = not problem.shape.cross_node_filters and scope.own is None
    search = searches.get(key) if reusable else None
    if search is None or not search.catch_up(problem):
        rows = _candidate_rows(problem, within)
        bounds: Bounds | None = _NO_BOUNDS
        if scope.own is None:
            selection = context.victim_table().selection(scope.queues, scope.ceiling)
            demand, wide = problem.task.demand, bool(problem.shape.cross_node_filters)
            bounds = bound(context.table, selection, rows, demand, wide=wide, needed=more + 1)
        if bounds is None:
            return None
        search = Search(context, scope, rows, bounds)
        if reusable:
            if len(searches) >= _MOST_SEARCHES:
                searches.clear()
            searches[key] = search
    return search.run(problem, more)


class Search:
    """Serves equal tasks one after another: a node is solved again only if it may have changed."""

    def __init__(self, context: Context, scope: Scope, rows: Mask, bounds: Bounds):
        self._context = context
        self._table = table = context.table
        self._scope = scope
        self._rows = rows
        self._bounds = bounds
        self._version = table.version
        self._next = 0
        """How many of the nodes in the bounds' order have been solved."""
        self._costs: dict[int, Cost] = {}
        self._heap: list[tuple[Cost, int]] = []
        self._changed: set[int] = set()
        self._changed_by_others: set[int] = set()
        self._excess: Units = {}
        """The quota that was lacking, if victims for that alone are in the costs."""
        self._failed = _Failures(context.victim_rollbacks)
        for task in () if scope.own is None else scope.own._tasks.values():
            self._note_change(task.node)

    def catch_up(self, problem: Problem) -> bool:
        """Note the nodes that others changed. False if it is better to start afresh."""
        if self._excess and self._excess != self._context.excess(problem.task):
            return False
        if self._version != self._table.version:
            log = self._table.changed_since(self._version)
            if log is None or len(changed := set(log)) > _MOST_CHANGES:
                return False
            changed = {row for row in changed - self._changed if self._rows[row]}
            self._changed |= changed
            self._changed_by_others |= changed
        return True

    def run(self, problem: Problem, more: int) -> Node | None:
        """`more` equal tasks must follow, or there is no point in starting."""
        node, mark = None, self._context.journal.mark()
        gained = len(self._changed_by_others) * self._bounds.most if self._changed_by_others else 0
        if more < self._bounds.capacity + gained:
            self._changed |= self._failed.to_reconsider(problem)
            node = _Round(self, problem, mark).best_node()
        self._version = self._table.version  # the trials left no trace
        if node is not None:
            self._changed.add(node._row)
            for victim in problem.victims.since(mark):
                for _, name, _, _ in victim.before.values():
                    if name != node.name:
                        self._note_change(name)
        return node

    def _note_change(self, name: str | None) -> None:
        node = self._context.books.nodes.get(name or "")
        if node is not None and self._rows[node._row]:
            self._changed.add(node._row)

    def _rank(self, row: int, cost: Cost) -> None:
        self._costs[row] = cost
        heapq.heappush(self._heap, (cost, row))

    def _leader(self) -> tuple[Cost, int] | None:
        heap = self._heap
        while heap and self._costs.get(heap[0][1]) is not heap[0][0]:
            heapq.heappop(heap)
        return heap[0] if heap else None


class _Round:
    """The search for one task. Costs from earlier rounds only say which nodes to solve again."""

    def __init__(self, search: Search, problem: Problem, mark: int):
        self._search = search
        self._problem = problem
        self._mark = mark
        self._solved: set[int] = set()
        self._applied = -1
        """The node whose victims the books show as evicted."""
        self._floor: float | None = None

    def best_node(self) -> Node | None:
        search, explored = self._search, 0
        changed, search._changed = sorted(search._changed), set()
        for row in changed:
            self._solve(row, unless_it_breaks=True)
        while self._floor != math.inf:
            leader = search._leader()
            if search._next < len(search._bounds.rows) and not self._suffices(leader, explored):
                row = int(search._bounds.rows[search._next])
                search._next += 1
                explored += 1
                if row not in self._solved:
                    self._solve(row)
            elif leader is None:
                return None
            elif leader[1] != self._applied:
                self._solve(leader[1])
            else:
                return search._table.nodes[leader[1]]
        search._changed.update(changed)
        self._problem.context.journal.unwind(self._mark)
        return None

    def _solve(self, row: int, *, unless_it_breaks: bool = False) -> None:
        search, problem = self._search, self._problem
        problem.context.journal.unwind(self._mark)
        self._applied = -1
        search._costs.pop(row, None)
        node = search._table.nodes[row]
        solver = Solver(problem, search._scope, node)
        if unless_it_breaks and solver.must_break:
            search._rank(row, (solver.lowest_level, 1))
            return
        self._solved.add(row)
        if solver.solve():
            self._applied = row
            search._rank(row, cost_of(problem.victims.since(self._mark)) or (-math.inf,))
        else:
            search._failed.add(row, solver, node, problem.claim.job)
        if solver.freed_quota_elsewhere:
            search._excess = solver.excess
        if solver.freed_quota_elsewhere and self._floor is None:
            problem.context.journal.unwind(self._mark)
            self._applied, self._floor = -1, self._quota_floor()

    def _quota_floor(self) -> float:
        """The priority that the queue's limits alone make necessary, whichever the node."""
        problem = self._problem
        possible = Solver(problem, self._search._scope, None).solve()
        victims = problem.victims.since(self._mark)
        problem.context.journal.unwind(self._mark)
        return max((it.priority for it in victims), default=-math.inf) if possible else math.inf

    def _suffices(self, leader: tuple[Cost, int] | None, explored: int) -> bool:
        """Whether the leader beats the unsolved nodes: surely in priority, and likely beyond."""
        if leader is None:
            return False
        search, cost = self._search, leader[0][:4]
        best_possible = tuple(search._bounds.costs[search._next].tolist())
        if cost[0] > best_possible[0] and (self._floor is None or cost[0] > self._floor):
            return False
        if cost == best_possible:
            return len(search._costs) >= _RIVALS
        return cost < best_possible or explored >= _RIVALS


class _Failures:
    """Nodes whose victims were refused. They get another chance when that may not stand."""

    def __init__(self, setbacks: int):
        self._rows: dict[str, set[int]] = {"setbacks": set(), "verdicts": set(), "job": set()}
        self._basis: dict[str, object] = {"setbacks": setbacks}

    def add(self, row: int, solver: Solver, node: Node, claimant: Job) -> None:
        if solver.selector.refused:
            self._rows["setbacks"].add(row)
        if solver.selector.judged or solver.freed_quota_elsewhere:
            self._rows["verdicts"].add(row)
        if claimant.counts.bound and any(task.job is claimant for task in node._tasks.values()):
            self._rows["job"].add(row)

    def to_reconsider(self, problem: Problem) -> set[int]:
        context, claim, job = problem.context, problem.claim, problem.claim.job
        keys = [key(context.session, claim) for key in problem.victim_hooks.claim_key]
        verdicts = (job.queue, job.info.priority, keys)
        basis: dict[str, object] = {
            "setbacks": context.victim_rollbacks,
            "verdicts": verdicts,
            "job": job,
        }
        rows: set[int] = set()
        for name, failed in self._rows.items():
            if failed and basis[name] != self._basis.get(name):
                rows |= failed
                failed.clear()
        self._basis = basis
        return rows


def _candidate_rows(problem: Problem, within: Domain | None) -> Mask:
    books, shape = problem.context.books, problem.shape
    rows = np.ones(books.table.size, dtype=bool)
    if within is not None and within.rows is not None:
        rows[:] = False
        rows[within.rows] = True
    if (allowed := shape.core.allowed(books)) is not None:
        rows &= allowed
    for check in shape.cross_node_filters:
        if not check.rule.eviction_helps:
            rows &= check.run(Nodes(books, future=True))
    return rows
