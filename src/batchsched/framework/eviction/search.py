"""The node with the cheapest victims: bounds order the nodes, and the solver has the last word."""

import heapq
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from batchsched.cluster import Node
from batchsched.cluster.table import Mask
from batchsched.framework.eviction.bounds import Bounds, bound
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.solver import Problem, Solver
from batchsched.framework.eviction.victims import Cost, cost_of
from batchsched.framework.nodes import Nodes
from batchsched.framework.terms import Domain

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_RIVALS = 8
"""Once the lowest priority is certain, this many nodes compete on the rest of the cost."""
_MOST_CHANGES = 64
_NO_BOUNDS = Bounds(np.zeros(0, dtype=np.intp), np.zeros((0, 4)), math.inf, math.inf)


def cheapest_node(problem: Problem, scope: Scope, within: Domain | None, more: int) -> Node | None:
    """Evict the cheapest victims that let the task onto a node, and return that node."""
    session, shape = problem.session, problem.shape
    if shape.wide_filters or scope.own is not None:
        return Search(problem, scope, within).run(problem, more)
    searches: dict[Hashable, Search] = session._for_planner("searches", dict)
    key = (shape.core, problem.method, problem.barred, scope, within)
    search = searches.get(key)
    if search is None or not search.catch_up():
        if len(searches) >= 256:
            searches.clear()
        search = searches[key] = Search(problem, scope, within)
    return search.run(problem, more)


class Search:
    """Serves equal tasks one after another: a node is solved again only if it may have changed."""

    def __init__(self, problem: Problem, scope: Scope, within: Domain | None):
        self._session: Session = problem.session
        self._table = table = self._session._table
        self._scope = scope
        self._rows = _candidate_rows(problem, within)
        self._version = table.version
        self._changed: set[int] = set()
        self._ever_changed: set[int] = set()
        self._next = 0
        self._solved: list[tuple[Cost, int]] = []
        self._judged: set[int] = set()
        self._refused: set[int] = set()
        self._verdicts: tuple[Hashable, ...] = ()
        self._setbacks = self._session._setbacks
        if scope.own is None:
            holders = self._session._holders()
            selected = holders.select(scope.queues, scope.ceiling)
            wide = bool(problem.shape.wide_filters)
            self._bounds = bound(
                table, holders, selected, self._rows, problem.task.demand, wide=wide
            )
        else:
            self._bounds = _NO_BOUNDS
            nodes = (
                self._session._books.nodes.get(t.node or "") for t in scope.own._tasks.values()
            )
            self._changed = {node._row for node in nodes if node and self._rows[node._row]}

    def catch_up(self) -> bool:
        """Note the nodes that others changed. False if new bounds would be quicker."""
        if self._version != self._table.version:
            log = self._table.changed_since(self._version)
            if log is None or len(changed := set(log)) > _MOST_CHANGES:
                return False
            changed = {row for row in changed if self._rows[row]}
            self._changed |= changed
            self._ever_changed |= changed
        return True

    def run(self, problem: Problem, more: int) -> Node | None:
        bounds = self._bounds
        if more + 1 > bounds.capacity + (
            len(self._ever_changed) and len(self._ever_changed) * bounds.most
        ):
            self._version = self._table.version
            return None
        self._reconsider(problem)
        mark = self._session._journal.mark()
        node = self._best_node(problem, mark)
        self._version = self._table.version  # the trials left no trace
        if node is not None:
            self._changed.add(node._row)
            for victim in problem.victims.since(mark):
                for _, name, _, _ in victim.before.values():
                    other = self._session._books.nodes.get(name or "")
                    if other is not None and self._rows[other._row]:
                        self._changed.add(other._row)
        return node

    def _reconsider(self, problem: Problem) -> None:
        """A node whose victims were refused gets another chance if the refusal may not stand."""
        session = self._session
        hooks = session._policy.judges[problem.method.kind].claim_key
        verdicts = (
            problem.claim.job.info.priority,
            *[key(session, problem.claim) for key in hooks],
        )
        verdicts += (problem.claim.job.queue,)
        if verdicts != self._verdicts:
            self._changed |= self._judged
            self._verdicts, self._judged = verdicts, set()
        if session._setbacks != self._setbacks:
            self._changed |= self._refused
            self._setbacks, self._refused = session._setbacks, set()

    def _best_node(self, problem: Problem, mark: int) -> Node | None:
        journal, nodes = self._session._journal, self._table.nodes
        if self._changed:
            self._solved = [it for it in self._solved if it[1] not in self._changed]
            self._solved += [((), row) for row in self._changed]
            heapq.heapify(self._solved)
            self._changed = set()
        solved, fresh = self._solved, set[int]()
        applied, explored = -1, 0
        floor: float | None = None
        while True:
            if solved and solved[0][1] not in fresh:
                row = heapq.heappop(solved)[1]
            elif self._next < len(self._bounds.rows) and not self._suffices(explored, floor):
                row = int(self._bounds.rows[self._next])
                self._next += 1
                explored += 1
                if row in fresh:
                    continue
            else:
                break
            journal.unwind(mark)
            solver = Solver(problem, self._scope, nodes[row])
            applied = row if solver.solve() else -1
            fresh.add(row)
            if applied >= 0:
                heapq.heappush(solved, (cost_of(problem.victims.since(mark)) or (-math.inf,), row))
            else:
                self._note_failure(solver, row)
            if solver.freed_quota_elsewhere and floor is None:
                journal.unwind(mark)
                applied, floor = -1, _quota_floor(problem, self._scope, mark)
                if floor == math.inf:
                    self._changed.add(row)
                    return None
        if solved and solved[0][1] != applied:
            journal.unwind(mark)
            Solver(problem, self._scope, nodes[solved[0][1]]).solve()
        return nodes[solved[0][1]] if solved else None

    def _suffices(self, explored: int, floor: float | None) -> bool:
        """Whether the best solved node beats the unsolved ones: surely in priority, else likely."""
        if not self._solved:
            return False
        cost = self._solved[0][0][:4]
        best_possible = tuple(self._bounds.costs[self._next].tolist())
        if cost[0] > max(best_possible[0], -math.inf if floor is None else floor):
            return False
        if cost == best_possible:
            return len(self._solved) >= _RIVALS
        return cost < best_possible or explored >= _RIVALS

    def _note_failure(self, solver: Solver, row: int) -> None:
        if solver.chooser.refused:
            self._refused.add(row)
        if solver.chooser.judged or solver.freed_quota_elsewhere:
            self._judged.add(row)


def _quota_floor(problem: Problem, scope: Scope, mark: int) -> float:
    """The priority that the queue's limits alone make necessary, whichever the node."""
    possible = Solver(problem, scope, None).solve()
    victims = problem.victims.since(mark)
    problem.session._journal.unwind(mark)
    return max((it.priority for it in victims), default=-math.inf) if possible else math.inf


def _candidate_rows(problem: Problem, within: Domain | None) -> Mask:
    books, shape = problem.session._books, problem.shape
    rows = np.ones(books.table.size, dtype=bool)
    if within is not None and within.rows is not None:
        rows[:] = False
        rows[within.rows] = True
    if (allowed := shape.core.allowed(books)) is not None:
        rows &= allowed
    for check in shape.wide_filters:
        if not check.rule.eviction_helps:
            rows &= check.run(Nodes(books, future=True))
    return rows
