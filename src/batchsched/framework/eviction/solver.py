"""The victims that let one task onto one node, found by evicting them and asking the plugins."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import Node, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim
from batchsched.framework.core.fit import FUTURE, failing_filters, lacking_on
from batchsched.framework.core.shapes import Shape
from batchsched.framework.eviction.cover import Cover, by_level, share_of
from batchsched.framework.eviction.culprits import Culprits
from batchsched.framework.eviction.reprieve import Reprieve
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector

_BACKTRACKING_STEPS = 300


@attrs.define
class Problem:
    """A task that needs room. It may not evict for the resources in `barred`."""

    selector: VictimSelector
    culprits: Culprits
    claim: Claim
    task: Task
    shape: Shape
    barred: frozenset[str]


class Solver:
    """Success leaves the victims evicted, failure the books as they were."""

    def __init__(self, problem: Problem, scope: Scope, node: Node):
        self._problem = problem
        self._selector = problem.selector
        self._context = problem.selector.context
        self._node = node
        self._scope = scope
        self._plain = problem.shape.is_plain
        self._mark = self._context.journal.mark()
        self._lack = self._lack_now()
        self._steps = _BACKTRACKING_STEPS
        self._refusals = self._selector.refusals
        claim = problem.claim
        lacking = frozenset(self._lack or problem.task.demand)  # if none, a filter objects
        if lacking != claim.lacking:
            claim = Claim(claim.kind, claim.job, claim.task, claim.demand, lacking)
        self._claim = claim

    def follow(self, cover: Cover) -> bool:
        """Evict the victims that were forecast, if they may go and suffice."""
        selector, claim = self._selector, self._claim
        if selector.has_tiers:
            selector.find_tier(
                claim, self._scope.in_order(self._context, self._node._tasks.values())
            )
        for tasks, price in cover.units:
            if not selector.take_if_unit(self._scope, claim, tasks, price):
                break
        else:
            if self._fits():
                return True
        self._context.journal.unwind(self._mark)
        return False

    def solve(self) -> bool:
        if not self._problem.barred.isdisjoint(self._claim.lacking):
            return False
        if self._fits():
            return True
        near = self._candidates()
        self._selector.find_tier(self._claim, near)
        for candidates in by_level(self._scope.levels(self._context, near), near, self._lack):
            if (
                self._greedily(candidates, may_break=False)
                or self._greedily(candidates, may_break=True)
                or self._by_backtracking(candidates)
            ):
                wanted = {self._node.name: self._problem.task.demand}
                Reprieve(self._selector, wanted, self._passes_filters).run(self._mark)
                return True
        return False

    def _candidates(self) -> list[Task]:
        """The node's tasks and those that a filter holds against it, the most useful first."""
        problem, node, lack = self._problem, self._node, self._lack
        failing = failing_filters(self._context.books, problem.shape, node, FUTURE)
        culprits = {task for _, view in failing for task in problem.culprits.against(node, view)}
        tasks = self._scope.in_order(self._context, culprits.union(node._tasks.values()))

        def part(task: Task) -> float:
            return sum([min(task.demand.get(name, 0) / short, 1) for name, short in lack.items()])

        return sorted(tasks, key=lambda task: (task not in culprits, -part(task)))

    def _lack_now(self) -> dict[str, int]:
        return lacking_on(self._node, self._problem.task.demand)

    def _passes_filters(self) -> bool:
        books, shape = self._context.books, self._problem.shape
        return self._plain or not any(failing_filters(books, shape, self._node, FUTURE))

    def _fits(self) -> bool:
        return not self._lack_now() and self._passes_filters()

    def _holds_any(self, task: Task, lack: Units) -> bool:
        return task.node == self._node.name and not lack.keys().isdisjoint(task.demand)

    def _greedily(self, candidates: Sequence[Task], *, may_break: bool) -> bool:
        """Evict for the room, and then for the filters."""

        def take(task: Task) -> bool:
            return self._selector.take_smallest(self._scope, self._claim, task, may_break=may_break)

        lack = self._lack
        for task in candidates if lack else ():
            if self._holds_any(task, lack) and take(task) and not (lack := self._lack_now()):
                break
        if not lack and (
            self._passes_filters()
            or any(take(task) and self._passes_filters() for task in candidates)
        ):
            return True
        self._context.journal.unwind(self._mark)
        return False

    def _by_backtracking(self, candidates: Sequence[Task]) -> bool:
        """Greed can spend a budget, a share or a surplus on the wrong task, or evict a partner."""
        selector = self._selector
        partners = not all(
            check.rule.eviction_helps for check in self._problem.shape.cross_node_filters
        )
        if not partners and selector.refusals == self._refusals:
            return False
        smallest = {task: next(selector.units(task), []) for task in candidates}
        free = [t for t, unit in smallest.items() if unit and selector.permits(self._claim, unit)]
        # A share is tested before each victim, so the largest should be the last.
        return self._extend(sorted(free, key=lambda task: share_of(smallest[task], self._lack)))

    def _extend(self, candidates: Sequence[Task]) -> bool:
        journal, mark = self._context.journal, self._context.journal.mark()
        if self._fits():
            return True
        lack = self._lack_now()
        for position, task in enumerate(candidates):
            if not self._plain or self._holds_any(task, lack):
                for unit in self._selector.units(task):
                    self._steps -= 1
                    if self._steps < 0:
                        return False
                    taken = self._selector.take(self._scope, self._claim, unit)
                    if taken and self._extend(candidates[position + 1 :]):
                        return True
                    journal.unwind(mark)
        return False
