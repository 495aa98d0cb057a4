"""Placing one task in room that others must give up."""

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE
from batchsched.framework.api.values import Claim, Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.shapes import Shape
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.search import cheapest_node
from batchsched.framework.eviction.selector import Problem
from batchsched.framework.eviction.solver import Solver
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import Cost, Victims, cost_of
from batchsched.framework.placement.placer import Placer, occupy

_NONE = frozenset[str]()


class EvictingPlacer(Placer):
    """`goal` is what the job will hold once its gang is whole."""

    def __init__(
        self, context: Context, victims: Victims, source: VictimSource, job: Job, goal: Units
    ):
        super().__init__(context, times=(FUTURE,))
        self._victims = victims
        self._source = source
        self._job = job
        self._goal = goal
        self._victim_hooks = context.hooks.victim_hooks[source.kind]
        self._ranks: list[tuple[int, int]] = []
        self.failed: dict[Task, None] = {}
        self.placed_any = False
        self._has_room = False
        """Whether only its queue's limits keep the current task out."""

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        context = self.context
        shape, rows = context.shape(task), None if within is None else within.rows
        row = context.rankings.best_row(shape, FUTURE, rows)
        self._has_room = row >= 0
        if self._has_room and context.within_limits(task):
            placed = occupy(context, task, context.table.nodes[row], FUTURE)
        else:
            placed = task.info.may_preempt and self._evict_for(task, shape, within, more)
        self.placed_any |= placed
        if not placed:
            self.failed[task] = None
        return placed

    def claim(self, task: Task, shape: Shape) -> Claim:
        """The claim at its widest: it lacks whatever its queue or any node is short of."""
        context, held = self.context, self._job._allocated
        demand = {
            name: n for name, goal in self._goal.items() if (n := goal - held.get(name, 0)) > 0
        }
        for name, amount in task.demand.items():
            if demand.get(name, 0) < amount:
                demand[name] = amount
        if self._source.kind == "preempt" or not shape.is_plain:
            return Claim(self._source.kind, self._job, task, demand, frozenset(task.demand))

        def short_somewhere() -> frozenset[str]:
            least = {it: context.table.columns(it).future.min(initial=HUGE) for it in task.demand}
            return frozenset(it for it, amount in task.demand.items() if least[it] < amount)

        lacking = context.for_action(("short", shape.core), short_somewhere)
        return Claim("reclaim", self._job, task, demand, lacking.union(context.excess(task)))

    def barred(self, claim: Claim) -> frozenset[str]:
        """The resources that the claim may not evict for."""
        return _NONE.union(
            *[hook(self.context.session, claim) for hook in self._victim_hooks.beyond_share]
        )

    def _evict_for(self, task: Task, shape: Shape, within: Domain | None, more: int) -> bool:
        context, source = self.context, self._source
        claim = self.claim(task, shape)
        barred = self.barred(claim)
        if claim.lacking <= barred or not (widening := source.scopes(context, claim)):
            return False
        problem = Problem(
            context, self._victims, source, self._victim_hooks, claim, task, shape, barred
        )
        mark = context.journal.mark()
        more = more if more and len(widening) == 1 and self._all_alike() else 0
        rank, node = 0, self._clear_node(problem, widening[0], within, more)
        if node is None and len(widening) > 1:
            rank, node = self._bisect(problem, widening, within)
        if node is None or not occupy(context, task, node, FUTURE):
            context.journal.unwind(mark)
            return False
        while self._ranks and self._ranks[-1][0] >= mark:
            self._ranks.pop()  # undone since
        self._ranks.append((mark, rank))
        return True

    def _all_alike(self) -> bool:
        def alike() -> bool:
            return len({self.context.shapes.of(task) for task in self._job.missing_tasks}) == 1

        return self.context.for_action(("alike", self._job), alike)

    def _bisect(
        self, problem: Problem, widening: list[Scope], within: Domain | None
    ) -> tuple[int, Node | None]:
        """Find the narrowest scope that suffices, knowing that the first does not."""
        journal, mark = self.context.journal, self.context.journal.mark()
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
        context, rows = self.context, None if within is None else within.rows
        if self._has_room:
            mark = context.journal.mark()
            if not Solver(problem, scope, None).solve():
                return None
            if (row := context.rankings.best_row(problem.shape, FUTURE, rows)) >= 0:
                return context.table.nodes[row]
            context.journal.unwind(mark)
        return cheapest_node(problem, scope, within, more)

    def cost_since(self, mark: int) -> Cost:
        victims = self._victims.since(mark)
        rank = max((it for at, it in self._ranks if at >= mark), default=0)
        return (rank, *cost_of(victims)[:4]) if victims else ()
