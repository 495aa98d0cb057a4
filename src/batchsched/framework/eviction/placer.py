"""Placing one task in room that others must give up. The queue's limits are settled afterwards."""

import itertools
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.table import Mask
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.values import Claim, Domain
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.shapes import Shape
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.lenders import lends
from batchsched.framework.eviction.node_bounds import node_bounds
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.search import Search
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.solver import Problem
from batchsched.framework.placement.placer import Placer, occupy

_MOST_SEARCHES = 256


class EvictingPlacer(Placer):
    """Serves one plan.

    Attributes:
        failed: The tasks that found no place.
        gave_up: Whether `is_doomed` has said so, after some task's victims had gone.
    """

    def __init__(self, selector: VictimSelector, claims: Claims, is_doomed: Callable[[], bool]):
        super().__init__(selector.context, times=(FUTURE,))
        self.selector = selector
        self.claims = claims
        self._held_nothing = not selector.claimant.counts.placed
        self.failed: dict[Task, None] = {}
        self.gave_up = False
        self._is_doomed = is_doomed
        self._searches: dict[Hashable, Search] = {}
        self._widening: dict[Scope, Iterator[Scope]] = {}
        self._narrowed: dict[tuple[Scope, frozenset[Queue]], Scope] = {}

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        context, mark = self.context, self.context.journal.mark()
        shape, rows = context.shape(task), None if within is None else within.rows
        node: Node | None = None
        if task.info.may_preempt or context.within_limits(task):
            row = context.rankings.best_row(shape, FUTURE, rows)
            if row >= 0:
                node = context.table.nodes[row]
            elif task.info.may_preempt:
                node = self._clear_node(task, shape, within)
                if node is not None and self._is_doomed():
                    node, self.gave_up = None, True
        if node is not None and occupy(context, task, node, FUTURE):
            return True
        context.journal.unwind(mark)
        self.failed[task] = None
        return False

    def share_searches(self) -> None:
        """Let later jobs go on from here. Only for a plan that stands, and met no refusal."""
        shared = self._shared()
        if len(shared) >= _MOST_SEARCHES:
            shared.clear()
        shared.update(self._searches)

    def _shared(self) -> dict[Hashable, Search]:
        return self.context.for_action("searches", dict)

    def _clear_node(self, task: Task, shape: Shape, within: Domain | None) -> Node | None:
        context, claims, selector = self.context, self.claims, self.selector
        claim = claims.of(task, shape)
        barred = claims.barred(claim)
        if claim.lacking <= barred:
            return None
        scope = claims.scope(claim)
        if not scope.queues:
            return None
        problem = Problem(selector, claims.culprits(claim), claim, task, shape, barred)
        passing, from_afar = self._cross_node_verdicts(problem)
        # Most tasks get no further than the first, so each is made when one does.
        widening = self._widening.get(scope) or scope.widening(context)
        self._widening[scope], widening = itertools.tee(widening)
        spent = self._spent(claim, scope) if claim.kind == "reclaim" else frozenset()
        for narrow in widening:
            if spent and not spent.isdisjoint(narrow.queues):
                narrow = self._without(narrow, spent)
            search = self._search(problem, narrow, within, from_afar=from_afar)
            if node := search.run(problem, narrow, passing):
                return node
        selector.refusals += bool(spent)
        return None

    def _spent(self, claim: Claim, scope: Scope) -> frozenset[Queue]:
        """The queues that the plan has already taken down to their shares."""
        context, spent = self.context, []
        for queue, held in self.selector.lenders.items():
            if (reach := scope.queues.get(queue)) and queue is not claim.job.queue:
                now = queue._own.allocated
                if not reach.loans:
                    spent += [] if lends(context, claim, queue) else [queue]
                elif any(
                    [0 < n <= held.get(name, 0) - now.get(name, 0) for name, n in reach.loans]
                ):
                    spent.append(queue)
        return frozenset(spent)

    def _without(self, scope: Scope, spent: frozenset[Queue]) -> Scope:
        if (scope, spent) not in self._narrowed:
            queues = dict(scope.queues)
            for queue in spent.intersection(queues):
                if loans := queues[queue].loans:
                    queues[queue] = queues[queue]._replace(loans=(), spent=frozenset(dict(loans)))
                else:
                    del queues[queue]
            self._narrowed[scope, spent] = scope.with_queues(queues)
        return self._narrowed[scope, spent]

    def _cross_node_verdicts(self, problem: Problem) -> tuple[Mask | None, bool]:
        """The nodes that pass the filters which no victim can sway, and whether any can be."""
        passing, from_afar = None, False
        for check in problem.shape.cross_node_filters:
            view = Nodes(self.context.books, future=True)
            verdict = check.run(view)
            if check.rule.eviction_helps and problem.culprits.may_change(view):
                from_afar = True
            else:
                passing = verdict if passing is None else passing & verdict
        return passing, from_afar

    def _search(
        self, problem: Problem, scope: Scope, within: Domain | None, *, from_afar: bool
    ) -> Search:
        context, core, source = self.context, problem.shape.core, self.selector.source
        job: Job | None = scope.claimant
        own = scope.queues.get(scope.claimant.queue)
        below = own is None or own.ceiling < scope.claimant.info.priority
        if not scope.own_tasks and (below or self._held_nothing):
            job = None  # it sees the same candidates as any other job with this scope
        whose = job, scope.outline
        key = core, source, problem.barred, within, from_afar, whose
        search = self._searches.get(key)
        if search is None and (shared := self._shared().get(key)):
            search = shared.copy() if scope.lends_no_more_than(shared.scope) else None
        if search is None or not search.catch_up():
            rows = np.ones(context.table.size, dtype=bool)
            if within is not None and within.rows is not None:
                rows[:] = False
                rows[within.rows] = True
            if (allowed := core.allowed(context.books)) is not None:
                rows &= allowed
            candidates = scope.selection(context)
            if not scope.own_tasks and candidates.unissued.any():
                candidates = candidates.without_jobs([scope.claimant, *context.evictors])
            whole = source.respect_gangs or bool(
                context.hooks.victim_hooks[source.kind].victim_unit
            )
            bounds = node_bounds(
                context,
                candidates,
                rows,
                core.demand,
                problem.barred,
                whole_gangs=whole,
                from_afar=from_afar,
            )
            search = Search(context, scope, rows, bounds, from_afar=from_afar)
        self._searches[key] = search
        return search
