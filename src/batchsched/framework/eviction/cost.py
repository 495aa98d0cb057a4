"""What a set of victims costs, in the order of guarantee 4."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import BOUND
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import first_answer
from batchsched.framework.core.order import task_index
from batchsched.framework.eviction.scope import UNISSUED, Scope
from batchsched.model.resource import SLOTS

Cost = tuple[Any, ...]
"""Rank, priority, depth below shares, lost work, jobs broken, tasks, amount, age, tie-break."""

NO_COST: Cost = (-math.inf, -math.inf, 0, 0, 0, 0, 0, -math.inf, ())
LEVEL, COUNTS, SIZE = slice(2), slice(6), slice(7)
"""Ever longer first parts of a cost."""


class Price(NamedTuple):
    """One victim's part in a cost."""

    rank: float
    priority: float
    lost_work: float
    tasks: int
    amount: float
    age: float
    tie_break: tuple[Any, ...]


FREE = Price(*UNISSUED, 0, 0, 0, -math.inf, ())


def cost_of(prices: Sequence[Price], breaks: int, below_shares: float) -> Cost:
    if not prices:
        return NO_COST
    ranks, priorities, lost, tasks, amounts, ages, ties = zip(*prices, strict=True)
    counts = round(below_shares, 9), round(sum(lost), 6), breaks, sum(tasks)
    return max(ranks), max(priorities), *counts, round(sum(amounts), 9), max(ages), max(ties)


class Pricing:
    """Prices the victims of one plan. Each is priced before it is evicted."""

    def __init__(self, context: Context, claimant: Job, *, lenders: bool):
        self._context = context
        self._claimant = claimant
        self._lenders = lenders and bool(context.hooks.deserved)
        self._sizes: dict[int, tuple[float, Units]] = context.for_action("sizes", dict)
        self._loans: dict[Queue, Mapping[str, int]] = {}

    def size(self, demand: Units) -> float:
        """The sum of its shares of the cluster's resources."""
        known = self._sizes.get(id(demand))
        if known is None:
            total = self._context.total
            shares = [n / total[name] for name, n in demand.items() if total.get(name)]
            slot = 1 / total[SLOTS] if total.get(SLOTS) else 0
            known = self._sizes[id(demand)] = sum(shares) - slot, demand
        return known[0]

    def price(self, scope: Scope, job: Job, tasks: Sequence[Task]) -> Price:
        context, moment = self._context, self._context.journal.moment
        level, running, amount, start = UNISSUED, [], 0.0, math.inf
        for task in tasks:
            amount += self.size(task.demand)
            if task._since is not moment:
                if level is UNISSUED or scope.own_tasks:
                    level = max(level, scope.level(context, task))
                if task.status is BOUND:
                    running.append(task)
                    start = min(start, task.started)
        hooks = context.hooks.victim_cost if running else ()
        lost = sum([hook(context.session, running) for hook in hooks]) if hooks else 0
        if self._lenders:
            self.loans(job.queue)
        tie_break = level[1], -job.created, job.name, tasks[0].info.priority, -task_index(tasks[0])
        return Price(*level, lost, len(running), amount, -start, tie_break)

    def share(self, queue: Queue) -> Units:
        return first_answer(self._context.hooks.deserved, self._context.session, queue) or {}

    def loans(self, queue: Queue) -> Mapping[str, int]:
        """The queue's share of each resource in which it was above it before this plan."""
        loans = self._loans.get(queue)
        if loans is None:
            held, lends = queue._own.allocated, self._lenders and queue is not self._claimant.queue
            share = self.share(queue) if lends else {}
            loans = {name: n for name, n in share.items() if 0 < n < held.get(name, 0)}
            self._loans[queue] = loans
        return loans

    def below_shares(self, queues: Iterable[Queue], going: Sequence[Task] = ()) -> float:
        """How far these queues are below their shares, once the tasks that are `going` have."""
        depth = 0.0
        for queue in queues if self._lenders else ():
            for name, share in self.loans(queue).items():
                held = queue._own.allocated.get(name, 0)
                for task in going:
                    if task.job is not None and task.job.queue is queue:
                        held -= task.demand.get(name, 0)
                if held < share:
                    depth += (share - held) / (self._context.total.get(name) or share)
        return depth
