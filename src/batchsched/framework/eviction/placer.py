"""Placing one task in room that others must give up."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE
from batchsched.framework.eviction.scope import Method, Scope, scopes
from batchsched.framework.eviction.search import cheapest_node
from batchsched.framework.eviction.solver import Problem, Solver
from batchsched.framework.eviction.victims import Cost, Victims, cost_of
from batchsched.framework.fit import FUTURE
from batchsched.framework.placing import Placer, occupy
from batchsched.framework.terms import Claim, Domain

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_RIVAL_DOMAINS = 8


class EvictingPlacer(Placer):
    """`goal` is what the job will hold once its gang is whole."""

    compares_domains = True

    def __init__(self, session: "Session", victims: Victims, method: Method, job: Job, goal: Units):
        super().__init__(session, times=(FUTURE,))
        self._victims = victims
        self._method = method
        self._job = job
        self._goal = goal
        self._ranks: dict[int, int] = {}
        self._widest: Scope | None = None
        self.failed: dict[Task, None] = {}
        self.placed_any = False

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        placed = super().put(task, within, 0) or self._evict_for(task, within, more)
        self.placed_any |= placed
        if not placed:
            self.failed[task] = None
        return placed

    def claim(self, task: Task) -> Claim:
        """The claim at its widest: it lacks whatever its queue or any node is short of."""
        held, table = self._job._allocated, self.session._table
        demand = {name: amount - held.get(name, 0) for name, amount in self._goal.items()}
        demand |= {name: max(n, demand.get(name, 0)) for name, n in task.demand.items()}
        lacking = frozenset(task.demand)
        if self._method.kind == "reclaim" and self.session._shape(task).is_plain:
            lacking = frozenset(self.session._excess(task)).union(
                name
                for name, amount in task.demand.items()
                if table.columns(name).future.min(initial=HUGE) < amount
            )
        return Claim(self._method.kind, self._job, task, _positive(demand), lacking)

    def barred(self, claim: Claim) -> frozenset[str]:
        hooks = self.session._policy.judges[claim.kind].beyond_share
        return frozenset[str]().union(*[hook(self.session, claim) for hook in hooks])

    def _evict_for(self, task: Task, within: Domain | None, more: int) -> bool:
        session = self.session
        if not task.info.may_preempt:
            return False
        claim = self.claim(task)
        barred = self.barred(claim)
        if claim.lacking <= barred or not (widening := scopes(session, self._method, claim)):
            return False
        shape = session._shape(task)
        problem = Problem(session, self._victims, self._method, claim, task, shape, barred)
        if not self._all_alike():
            more = 0
        self._widest = widening[-1]
        mark = session._journal.mark()
        rank, node = 0, self._clear_node(problem, widening[0], within, more * (len(widening) == 1))
        if node is None and len(widening) > 1:
            rank, node = self._bisect(problem, widening, within)
        if node is None or not occupy(session, task, node, FUTURE):
            session._journal.unwind(mark)
            return False
        self._ranks = {at: it for at, it in self._ranks.items() if at < mark} | {mark: rank}
        return True

    def _all_alike(self) -> bool:
        def alike() -> bool:
            return len({self.session._shapes.of(task) for task in self._job.missing_tasks}) == 1

        return self.session._for_planner(("alike", self._job), alike)

    def _bisect(
        self, problem: Problem, widening: list[Scope], within: Domain | None
    ) -> tuple[int, Node | None]:
        """Find the narrowest scope that suffices, knowing that the first does not."""
        journal, mark = self.session._journal, self.session._journal.mark()
        fails, works, trying = 0, len(widening), len(widening) - 1
        while works - fails > 1:
            node = self._clear_node(problem, widening[trying], within, 0)
            fails, works = (trying, works) if node is None else (fails, trying)
            if node is not None and works - fails == 1:
                return works, node
            journal.unwind(mark)
            trying = (fails + works) // 2
        if works == len(widening):
            return works, None
        return works, self._clear_node(problem, widening[works], within, 0)

    def _clear_node(
        self, problem: Problem, scope: Scope, within: Domain | None, more: int
    ) -> Node | None:
        session, rows = self.session, None if within is None else within.rows
        only_quota = not session._within_limits(problem.task)
        if only_quota and session._rankings.best_row(problem.shape, FUTURE, rows) >= 0:
            mark = session._journal.mark()
            if not Solver(problem, scope, None).solve():
                return None
            if (row := session._rankings.best_row(problem.shape, FUTURE, rows)) >= 0:
                return session._table.nodes[row]
            session._journal.unwind(mark)
        return cheapest_node(problem, scope, within, more)

    def cost_since(self, mark: int) -> Cost:
        victims = self._victims.since(mark)
        rank = max((it for at, it in self._ranks.items() if at >= mark), default=0)
        return (rank, *cost_of(victims)[:4]) if victims else ()

    def is_cheapest(self, cost: Cost, workable: int) -> bool:
        if not cost:
            return True
        if workable < _RIVAL_DOMAINS or self._widest is None or cost[0]:
            return False
        holders = self.session._holders()
        priorities = holders.priority[holders.select(self._widest.queues, self._widest.ceiling)]
        return bool(cost[1] <= priorities.min(initial=cost[1]))


def _positive(amounts: Mapping[str, int]) -> Units:
    return {name: amount for name, amount in amounts.items() if amount > 0}
