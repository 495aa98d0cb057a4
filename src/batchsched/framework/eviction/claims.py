"""What one job claims for each of its tasks, and whose tasks each claim reaches."""

from collections.abc import Hashable, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.table import HUGE
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.core.shapes import Core, Shape
from batchsched.framework.eviction.culprits import Culprits
from batchsched.framework.eviction.needs import Need
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.sources import VictimSource


class Claims:
    """Serves one plan. The order of victim queues is settled once for the whole of it."""

    def __init__(self, context: Context, source: VictimSource, job: Job, need: Need):
        self._context = context
        self.source = source
        self._job = job
        self._goal: Sums = dict(job._allocated)
        """What the job will hold once its gang is whole."""
        if not job.reaches_minimum("placed"):
            add(self._goal, need.least)
        self._short: dict[Core, frozenset[str]] = {}
        self._scopes: dict[Hashable, Scope] = {}
        self._culprits: dict[Scope, Culprits] = {}
        self._spared = frozenset[Job]()
        self.first = self.widest([kind.tasks[0] for kind in need.kinds])
        """The claim of the whole gang, before any of it is placed."""
        self._barred_outright = source.barred_outright(context, self.first)
        self.barred_at_first = self.barred(self.first)

    def of(self, task: Task, shape: Shape) -> Claim:
        """The claim at its widest: it lacks whatever its queue or any node is short of."""
        held, kind = self._job._allocated, self.source.kind
        demand = {
            name: n for name, goal in self._goal.items() if (n := goal - held.get(name, 0)) > 0
        }
        for name, amount in task.demand.items():
            if demand.get(name, 0) < amount:
                demand[name] = amount
        if kind == "preempt" or not shape.is_plain:
            return Claim(kind, self._job, task, demand, frozenset(task.demand))
        lacking = self._short.get(shape.core)
        if lacking is None:
            context = self._context
            short = {
                name for limit in context.limits(self._job.queue) for name in limit.excess(demand)
            }
            for name in task.demand:
                if context.table.columns(name).future.min(initial=HUGE) < min(demand[name], HUGE):
                    short.add(name)
            lacking = self._short[shape.core] = frozenset(short & task.demand.keys())
        return Claim(kind, self._job, task, demand, lacking)

    def barred(self, claim: Claim) -> frozenset[str]:
        """The resources that it may not evict for."""
        return self.source.barred(self._context, claim) | self._barred_outright

    def bars_more(self, tasks: Sequence[Task]) -> bool:
        """Whether these members would take the queue further past its share than the least do."""
        demand = Sums()
        for task in tasks:
            add(demand, task.demand)
        return not self.barred(attrs.evolve(self.first, demand=demand)) <= self.barred_at_first

    def scope(self, claim: Claim) -> Scope:
        task = claim.task
        lacking = claim.lacking if claim.kind == "reclaim" else None
        own_priority = task.info.priority if task and self.source.own_tasks else None
        key = lacking, own_priority, task is not None and task.best_effort
        scope = self._scopes.get(key)
        if scope is None:
            scope = self._scopes[key] = self.source.scope(self._context, claim).sparing(
                self._spared
            )
        return scope

    def widest(self, tasks: Sequence[Task]) -> Claim:
        """One claim that stands for those of all these tasks."""
        claims = [self.of(task, self._context.shapes.of(task)) for task in tasks]
        lacking = frozenset[str]().union(*[claim.lacking for claim in claims])
        claim = max(claims, key=lambda claim: _rank(claim.task))
        return claim if lacking == claim.lacking else attrs.evolve(claim, lacking=lacking)

    def widest_scope(self, tasks: Sequence[Task]) -> Scope:
        return self.scope(self.widest(tasks))

    def culprits(self, claim: Claim) -> Culprits:
        scope = self.scope(claim)
        if scope not in self._culprits:
            self._culprits[scope] = Culprits(self._context, scope)
        return self._culprits[scope]

    def spare(self, jobs: frozenset[Job]) -> None:
        """Leave out the jobs that are known to be out of reach."""
        self._spared |= jobs
        self._scopes = {key: scope.sparing(jobs) for key, scope in self._scopes.items()}


def _rank(task: Task | None) -> tuple[int, ...]:
    """The higher, the more victims are within the task's reach."""
    return () if task is None else (not task.best_effort, task.info.priority, len(task.demand))
