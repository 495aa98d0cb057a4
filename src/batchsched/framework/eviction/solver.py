"""The cheapest victims that let one task onto one node."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from batchsched.cluster import Node, Tally, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.eviction.chooser import Chooser
from batchsched.framework.eviction.scope import Method, Scope
from batchsched.framework.eviction.sparing import spare
from batchsched.framework.eviction.victims import Victims
from batchsched.framework.fit import FUTURE, failing_filters, lacking_on
from batchsched.framework.shapes import Shape
from batchsched.framework.terms import Claim
from batchsched.model.selector import NODE_NAME

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_BACKTRACKING_STEPS = 300


@attrs.define
class Problem:
    """A task that needs room. It may not evict for the resources in `barred`."""

    session: "Session"
    victims: Victims
    method: Method
    claim: Claim
    task: Task
    shape: Shape
    barred: frozenset[str]


class Solver:
    """Success leaves the victims evicted, failure the books as they were.

    Without a node, it only frees quota.
    """

    def __init__(self, problem: Problem, scope: Scope, node: Node | None):
        self._problem = problem
        self._session = session = problem.session
        self._node = node
        self._scope = scope
        self._mark = session._journal.mark()
        self._lack = self._lack_on_node()
        self._over = session._excess(problem.task)
        self._steps = _BACKTRACKING_STEPS
        claim = problem.claim
        lacking = frozenset(self._lack.keys() | self._over.keys())
        lacking = lacking or frozenset(problem.task.demand)  # a filter is in the way
        claim = Claim(claim.kind, claim.job, claim.task, claim.demand, lacking)
        self.chooser = Chooser(session, problem.victims, problem.method, scope, claim)
        self.freed_quota_elsewhere = False

    def solve(self) -> bool:
        if self._problem.barred & self.chooser.claim.lacking:
            return False
        near = self._candidates()
        self.chooser.find_tier(near)
        for candidates in self._levels(near):
            if self._greedily(candidates) or self._by_backtracking(candidates):
                self._spare()
                return True
        return False

    def _lack_on_node(self) -> dict[str, int]:
        return {} if self._node is None else lacking_on(self._node, self._problem.task.demand)

    def _passes_filters(self) -> bool:
        shape, node = self._problem.shape, self._node
        if node is None or shape.is_plain:
            return True
        return not any(failing_filters(self._session._books, shape, node, FUTURE))

    def _fits(self) -> bool:
        return not self._lack_on_node() and self._passes_filters()

    def _candidates(self) -> list[Task]:
        """The node's tasks and those that a filter holds against it, the most useful first."""
        node, scope, job = self._node, self._scope, self._problem.claim.job
        if node is None:
            return []
        culprits = set(self._culprits(node))
        tasks = [task for task in {*node._tasks.values(), *culprits} if scope.covers(task, job)]
        tasks.sort(key=scope.victim_key)
        cover = {demand: _cover(demand, self._lack) for demand in {task.demand for task in tasks}}
        if culprits or len(cover) > 1:
            tasks.sort(key=lambda task: (task not in culprits, -cover[task.demand]))
        return tasks

    def _culprits(self, node: Node) -> Iterator[Task]:
        """The tasks in the node's domain that count in a tally which a failing filter reads."""
        books, shape = self._session._books, self._problem.shape
        for _, view in failing_filters(books, shape, node, FUTURE):
            read = view._read
            labels = [what for what, _ in read if isinstance(what, str) and what != NODE_NAME]
            for tally, key in read:
                if isinstance(tally, Tally):
                    for other in list(books.tally(tally).sums.get(key, ())):
                        if other is node or any(_beside(node, other, it) for it in labels):
                            tasks = other._tasks.values()
                            yield from (t for t in tasks if key in dict(tally.amounts(t)))

    def _levels(self, candidates: list[Task]) -> Iterator[list[Task]]:
        """The candidates up to each priority, from the lowest that holds enough."""
        level = self._scope.level
        levels = sorted({level(task) for task in candidates})
        if not levels or self._fits():
            yield []
        for highest in levels:
            below = [task for task in candidates if level(task) <= highest]
            if all(sum([t.demand.get(r, 0) for t in below]) >= n for r, n in self._lack.items()):
                yield below

    def _helps(self, task: Task, lack: Units) -> bool:
        on_node = self._node is not None and task.node == self._node.name
        return on_node and not lack.keys().isdisjoint(task.demand) if lack else True

    def _greedily(self, candidates: Sequence[Task]) -> bool:
        """First from surplus alone; then with jobs taken below their minimum."""
        for may_break in (False, True):
            fits = self._fits()
            for for_room in (True, False):
                for task in candidates:
                    lack = self._lack_on_node()
                    if fits or bool(lack) != for_room:
                        break
                    if self._helps(task, lack) and self.chooser.take_smallest(
                        task, may_break=may_break
                    ):
                        fits = self._fits()
            if fits and self._free_quota():
                return True
            self._session._journal.unwind(self._mark)
        return False

    def _by_backtracking(self, candidates: Sequence[Task]) -> bool:
        """Greed can spend a budget, a share or a surplus on the wrong task, or evict a partner."""
        if not self.chooser.refused and self._problem.shape.is_plain:
            return False
        # A share is tested before each victim, so the largest should be the last.
        return self._extend(sorted(candidates, key=lambda task: _cover(task.demand, self._lack)))

    def _extend(self, candidates: Sequence[Task]) -> bool:
        journal, mark = self._session._journal, self._session._journal.mark()
        if self._fits():
            if self._free_quota():
                return True
            journal.unwind(mark)
            return False
        lack = self._lack_on_node()
        for position, task in enumerate(candidates):
            if task.status in ALLOCATED and (
                self._helps(task, lack) or not self._problem.shape.is_plain
            ):
                for unit in self.chooser.units(task):
                    self._steps -= 1
                    if self._steps < 0:
                        return False
                    if self.chooser.take(unit) and self._extend(candidates[position + 1 :]):
                        return True
                    journal.unwind(mark)
        return False

    def _free_quota(self) -> bool:
        """Evict anywhere, lowest priority first, until the queue can take the task."""
        session, task = self._session, self._problem.task
        if not self._over or session._within_limits(task):
            return True
        self.freed_quota_elsewhere = True
        everyone = self._scope.all_tasks(session)
        self.chooser.find_tier(everyone)
        start = 0
        while start < len(everyone):
            level, end = self._scope.level(everyone[start]), start
            for may_break in (False, True):
                end = start
                while end < len(everyone) and self._scope.level(everyone[end]) == level:
                    other, end = everyone[end], end + 1
                    if (
                        other.status in ALLOCATED
                        and self._frees_quota(other)
                        and self.chooser.take_smallest(other, may_break=may_break)
                        and session._within_limits(task)
                    ):
                        return self._fits()
            start = end
        return False

    def _frees_quota(self, other: Task) -> bool:
        task, queue = self._problem.task, other.job.queue if other.job else None
        return queue is not None and any(
            not limit.excess(task.demand).keys().isdisjoint(other.demand)
            for limit in self._session.limits(self._problem.claim.job.queue)
            if limit.queue is queue or (limit.subtree and limit.queue in queue.ancestors)
        )

    def _spare(self) -> None:
        task = self._problem.task
        wanted = {} if self._node is None else {self._node.name: task.demand}

        def holds() -> bool:
            return self._session._within_limits(task) and self._passes_filters()

        spare(self._session, self._problem.victims, self._mark, wanted, holds)


def _cover(demand: Units, lack: Units) -> float:
    return sum([min(demand.get(resource, 0), short) / short for resource, short in lack.items()])


def _beside(node: Node, other: Node, label: str) -> bool:
    return node.info.labels.get(label) == other.info.labels.get(label)
