"""The cheapest victims that let one task onto one node."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from batchsched.cluster import Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim, Limit
from batchsched.framework.core.fit import FUTURE, failing_filters, lacking_on
from batchsched.framework.eviction.candidates import all_alike, candidates_for
from batchsched.framework.eviction.reprieve import Reprieve
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import Problem, VictimSelector

_BACKTRACKING_STEPS = 300


class Solver:
    """Success leaves the victims evicted, failure the books as they were.

    Without a node, it only frees quota.
    """

    def __init__(self, problem: Problem, scope: Scope, node: Node | None):
        self._problem = problem
        self._context = context = problem.context
        self._node = node
        self._scope = scope
        self._plain = node is None or problem.shape.is_plain
        self._mark = context.journal.mark()
        self._lack = lack = self._lack_now()
        self.excess = context.excess(problem.task)
        self._steps = _BACKTRACKING_STEPS
        self._near = [] if node is None else candidates_for(problem, scope, node, lack)
        self._searches_quota = bool(self.excess) and scope.is_small
        """Whether all who could free quota are candidates. Otherwise greed alone picks them."""
        if self._searches_quota:
            everyone = scope.all_tasks(context, problem.claim.job)
            self._near += [task for task in everyone if task not in self._near]
        self._alike = all_alike(self._near)
        claim = problem.claim
        lacking = frozenset(lack | self.excess or problem.task.demand)  # if none, a filter objects
        if lacking != claim.lacking:
            claim = Claim(claim.kind, claim.job, claim.task, claim.demand, lacking)
        self.selector = VictimSelector(context, problem.victims, problem.source, claim)
        self.freed_quota_elsewhere = False

    @property
    def lowest_level(self) -> int:
        return min(map(self._scope.level, self._near))

    @property
    def must_break(self) -> bool:
        """Whether a glance shows that the jobs here have too little surplus."""
        if self._searches_quota or not (self._near and self._alike and self._lack):
            return False
        surplus = 0
        for job, tasks in Counter([task.job for task in self._near]).items():
            if job is None or job.counts.pipelined or job.counts.ready < job.info.min_available:
                return False
            surplus += min(tasks, job.counts.ready - job.info.min_available)
        each = self._near[0].demand
        return any([each.get(name, 0) * surplus < short for name, short in self._lack.items()])

    def solve(self) -> bool:
        if not self._problem.barred.isdisjoint(self.selector.claim.lacking):
            return False
        self.selector.find_tier(self._near)
        for candidates in self._levels():
            if self._greedily(candidates, may_break=False):
                # Equal tasks were taken one by one, so the last was needed, and so is each.
                simple = self._alike and self._plain and not self.freed_quota_elsewhere
                if not simple or any([task.subgroup for task in candidates]):
                    self._spare()
                return True
            if self._greedily(candidates, may_break=True) or self._by_backtracking(candidates):
                self._spare()
                return True
        return False

    def _lack_now(self) -> dict[str, int]:
        return {} if self._node is None else lacking_on(self._node, self._problem.task.demand)

    def _passes_filters(self) -> bool:
        if self._plain or self._node is None:
            return True
        books, shape = self._context.books, self._problem.shape
        return not any(failing_filters(books, shape, self._node, FUTURE))

    def _fits(self) -> bool:
        return not self._lack_now() and self._passes_filters()

    def _levels(self) -> Iterator[list[Task]]:
        """The candidates up to each priority, from the lowest that holds enough."""
        if not self._lack and not self._searches_quota and self._passes_filters():
            yield []
            return
        levels = list(map(self._scope.level, self._near))
        for highest in sorted(set(levels)):
            below = [task for task, at in zip(self._near, levels, strict=True) if at <= highest]
            for name, short in self._lack.items():
                if sum([task.demand.get(name, 0) for task in below]) < short:
                    break
            else:
                yield below

    def _holds_any(self, task: Task, lack: Units) -> bool:
        here = self._node is not None and task.node == self._node.name
        return here and not lack.keys().isdisjoint(task.demand)

    def _greedily(self, candidates: Sequence[Task], *, may_break: bool) -> bool:
        """Evict for the room, then for the filters, then for the quota."""
        take, lack = self.selector.take_smallest, self._lack
        for task in candidates if lack else ():
            if self._holds_any(task, lack) and take(task, may_break=may_break):
                lack = self._lack_now()
                if not lack:
                    break
        fits = not lack and (
            self._passes_filters()
            or any(take(it, may_break=may_break) and self._passes_filters() for it in candidates)
        )
        if fits and self._free_quota(candidates):
            return True
        self._context.journal.unwind(self._mark)
        return False

    def _by_backtracking(self, candidates: Sequence[Task]) -> bool:
        """Greed can spend a budget, a share or a surplus on the wrong task, or evict a partner."""
        if self._plain and not self.selector.refused:
            return False
        # A share is tested before each victim, so the largest should be the last.
        lack = self._lack | self.excess
        smallest = {task: next(self.selector.units(task), []) for task in candidates}
        return self._extend(sorted(candidates, key=lambda task: _size(smallest[task], lack)))

    def _extend(self, candidates: Sequence[Task]) -> bool:
        journal, mark = self._context.journal, self._context.journal.mark()
        if self._fits():
            if self._free_quota(()):
                return True
            journal.unwind(mark)
            if not self._searches_quota:
                return False
        lack = self._lack_now()
        for position, task in enumerate(candidates):
            if not self._plain or self._searches_quota or self._holds_any(task, lack):
                for unit in self.selector.units(task):
                    self._steps -= 1
                    if self._steps < 0:
                        return False
                    if self.selector.take(unit) and self._extend(candidates[position + 1 :]):
                        return True
                    journal.unwind(mark)
        return False

    def _free_quota(self, candidates: Sequence[Task]) -> bool:
        """Evict anywhere, lowest priority first, until the queue can take the task."""
        context, task = self._context, self._problem.task
        if not self.excess or context.within_limits(task):
            return True
        self.freed_quota_elsewhere = True
        scope, job = self._scope, self._problem.claim.job
        if not self._quota_can_be_freed():
            return False
        for level in [candidates] if self._searches_quota else scope.by_level(context):
            self.selector.find_tier(scope.covered(level, job))
            for may_break in (False, True):
                for other in scope.covered(level, job):
                    if (
                        self._frees_quota(other)
                        and self.selector.take_smallest(other, may_break=may_break)
                        and context.within_limits(task)
                    ):
                        return self._fits()
        return False

    def _quota_can_be_freed(self) -> bool:
        task, context = self._problem.task, self._context
        return all(
            amount <= limit.amounts.get(name, math.inf)
            for limit in context.limits(self._problem.claim.job.queue)
            for name, amount in task.demand.items()
        ) and any(self._limited_with(queue) for queue in self._scope.queues)

    def _limited_with(self, queue: Queue) -> list[Limit]:
        """The limits that the task would exceed, and that this queue counts against."""
        return [
            limit
            for limit in self._context.limits(self._problem.claim.job.queue)
            if limit.queue is queue or (limit.subtree and limit.queue in queue.ancestors)
            if limit.excess(self._problem.task.demand)
        ]

    def _frees_quota(self, other: Task) -> bool:
        demand = self._problem.task.demand
        limits = self._limited_with(other.job.queue) if other.job else ()
        return any(not limit.excess(demand).keys().isdisjoint(other.demand) for limit in limits)

    def _spare(self) -> None:
        problem, task = self._problem, self._problem.task
        wanted = {} if self._node is None else {self._node.name: task.demand}

        def holds() -> bool:
            return self._context.within_limits(task) and self._passes_filters()

        Reprieve(self._context, problem.victims, problem.source, wanted, holds).run(self._mark)


def _size(tasks: Sequence[Task], lack: Units) -> float:
    return sum([task.demand.get(it, 0) / short for it, short in lack.items() for task in tasks])
