"""Placing one task in room that others must give up."""

from typing import TYPE_CHECKING

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE
from batchsched.framework.eviction.chooser import Problem
from batchsched.framework.eviction.scope import Method, Scope, scopes
from batchsched.framework.eviction.search import cheapest_node
from batchsched.framework.eviction.solver import Solver
from batchsched.framework.eviction.victims import Cost, Victims, cost_of
from batchsched.framework.fit import FUTURE
from batchsched.framework.placing import Placer, occupy
from batchsched.framework.shapes import Shape
from batchsched.framework.terms import Claim, Domain

if TYPE_CHECKING:
    from batchsched.framework.session import Session

_NONE = frozenset[str]()


class EvictingPlacer(Placer):
    """`goal` is what the job will hold once its gang is whole."""

    def __init__(self, session: "Session", victims: Victims, method: Method, job: Job, goal: Units):
        super().__init__(session, times=(FUTURE,))
        self._victims = victims
        self._method = method
        self._job = job
        self._goal = goal
        self._judges = session._policy.judges[method.kind]
        self._ranks: list[tuple[int, int]] = []
        self.failed: dict[Task, None] = {}
        self.placed_any = False
        self._has_room = False
        """Whether only its queue's limits keep the current task out."""

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        session = self.session
        shape, rows = session._shape(task), None if within is None else within.rows
        row = session._rankings.best_row(shape, FUTURE, rows)
        self._has_room = row >= 0
        if self._has_room and session._within_limits(task):
            placed = occupy(session, task, session._table.nodes[row], FUTURE)
        else:
            placed = task.info.may_preempt and self._evict_for(task, shape, within, more)
        self.placed_any |= placed
        if not placed:
            self.failed[task] = None
        return placed

    def claim(self, task: Task, shape: Shape) -> Claim:
        """The claim at its widest: it lacks whatever its queue or any node is short of."""
        session, held = self.session, self._job._allocated
        demand = {
            name: n for name, goal in self._goal.items() if (n := goal - held.get(name, 0)) > 0
        }
        for name, amount in task.demand.items():
            if demand.get(name, 0) < amount:
                demand[name] = amount
        if self._method.kind == "preempt" or not shape.is_plain:
            return Claim(self._method.kind, self._job, task, demand, frozenset(task.demand))

        def short_somewhere() -> frozenset[str]:
            least = {it: session._table.columns(it).future.min(initial=HUGE) for it in task.demand}
            return frozenset(it for it, amount in task.demand.items() if least[it] < amount)

        lacking = session._for_planner(("short", shape.core), short_somewhere)
        return Claim("reclaim", self._job, task, demand, lacking.union(session._excess(task)))

    def barred(self, claim: Claim) -> frozenset[str]:
        """The resources that the claim may not evict for."""
        return _NONE.union(*[hook(self.session, claim) for hook in self._judges.beyond_share])

    def _evict_for(self, task: Task, shape: Shape, within: Domain | None, more: int) -> bool:
        session, method = self.session, self._method
        claim = self.claim(task, shape)
        barred = self.barred(claim)
        if claim.lacking <= barred or not (widening := scopes(session, method, claim)):
            return False
        problem = Problem(session, self._victims, method, self._judges, claim, task, shape, barred)
        mark = session._journal.mark()
        more = more if more and len(widening) == 1 and self._all_alike() else 0
        rank, node = 0, self._clear_node(problem, widening[0], within, more)
        if node is None and len(widening) > 1:
            rank, node = self._bisect(problem, widening, within)
        if node is None or not occupy(session, task, node, FUTURE):
            session._journal.unwind(mark)
            return False
        while self._ranks and self._ranks[-1][0] >= mark:
            self._ranks.pop()  # undone since
        self._ranks.append((mark, rank))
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
        if self._has_room:
            mark = session._journal.mark()
            if not Solver(problem, scope, None).solve():
                return None
            if (row := session._rankings.best_row(problem.shape, FUTURE, rows)) >= 0:
                return session._table.nodes[row]
            session._journal.unwind(mark)
        return cheapest_node(problem, scope, within, more)

    def cost_since(self, mark: int) -> Cost:
        victims = self._victims.since(mark)
        rank = max((it for at, it in self._ranks if at >= mark), default=0)
        return (rank, *cost_of(victims)[:4]) if victims else ()
