"""Every set of a few victims, judged at once: which might make room, and what each costs.

Choosing each member's victims in turn can miss a plan, or a cheaper one. The cheapest room for one
member may be the only room for another, one gang may free more than several single tasks, and a
share or a budget may stretch to some sets only. So all sets of up to a dozen units are laid out as
the rows of a matrix. Sums rule out those that free too little, and the rest are tried on the books
from the cheapest on. The first that works is the cheapest of them all.
"""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import BOUND
from batchsched.cluster.table import Mask
from batchsched.framework.api.values import VictimUnit
from batchsched.framework.core.victim_table import Floats
from batchsched.framework.eviction.cost import SIZE, Cost
from batchsched.framework.eviction.needs import ROUNDING, Need, Room, slots_in
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector

Unit = list[Task]
Trial = Callable[[list[Unit]], int | None]
"""Evicts the units in order and places the gang. Gives None if that worked, and else undoes it and
gives how many of the units it could take."""

_MOST_SETS = 4096
_MOST_CELLS = 100_000
"""Sets times nodes. Large gangs as victims leave time for fewer sets."""


class Subsets:
    """The `units` come with the most promising first. The books show none of them evicted."""

    def __init__(self, selector: VictimSelector, scope: Scope, need: Need, units: Sequence[Unit]):
        self._selector = selector
        self._context = context = selector.context
        self._need = need
        plain = (
            all(kind.shape.is_plain for kind in need.kinds) and not context.books.budgets.by_name
        )
        groups: dict[Hashable, list[Unit]] = {}
        nodes: set[str | None] = set()
        sets = 1
        for unit in units:
            task = unit[0]
            # Of equal tasks on one node, only the number matters.
            key = (
                task.job,
                task.node,
                task.demand,
                task.info.role,
                task.status,
                task.info.priority,
            )
            group = groups.setdefault(key if plain and len(unit) == 1 else id(unit), [])
            more, wider = (
                sets // (len(group) + 1) * (len(group) + 2),
                nodes.union(t.node for t in unit),
            )
            if more <= _MOST_SETS and (more * len(wider) <= _MOST_CELLS or more <= 16):
                group.append(unit)
                sets, nodes = more, wider
        alike = [group for group in groups.values() if group]
        self._units = [unit for group in alike for unit in group]
        counts = np.indices([len(group) + 1 for group in alike]).reshape(len(alike), sets).T
        columns = [i for i, group in enumerate(alike) for _ in group]
        self._taken: Mask = counts[:, columns] > [j for group in alike for j in range(len(group))]
        self._jobs = [unit[0].job or selector.claimant for unit in self._units]
        pairs = zip(self._jobs, self._units, strict=True)
        self._prices = [selector.pricing.price(scope, job, unit) for job, unit in pairs]

    def try_cheapest(self, trial: Trial, below: Cost | None, moves: int, past_share: Units) -> bool:
        """Leave on the books the cheapest set that works, if it costs less than `below`.

        About so many `moves` of tasks are spent on trials. A set with other queues' tasks must
        free `past_share` in the claimant's own.
        """
        taken = self._taken[1:]
        valid, breaks = self._gangs(taken)
        costs = self._costs(taken, breaks)
        if below is not None:
            valid &= _less(costs, below[SIZE])
        taken, costs = taken[valid], costs[valid]
        if not len(taken):
            return False
        enough, own = self._free_enough(taken), self._selector.claimant.queue
        borrows = taken[:, [job.queue is not own for job in self._jobs]].any(axis=1)
        for name, over in past_share.items():
            enough &= ~borrows | (taken @ self._amounts(name, lambda job: job.queue is own) >= over)
        taken = taken[enough][np.lexsort(costs[enough].T[::-1])]
        # A share is tested before each victim, so the largest should be the last.
        order = np.argsort([price.amount for price in self._prices], kind="stable")
        while len(taken) and moves > 0:
            chosen = order[taken[0, order]]
            took = trial([self._units[i] for i in chosen])
            if took is None:
                return True
            moves -= 2 + sum([len(self._units[i]) for i in chosen[:took]])
            if took < len(chosen):
                taken = taken[~taken[:, chosen[: took + 1]].all(axis=1)]
            else:
                taken, moves = taken[1:], moves - 2 * self._need.tasks
        return False

    def _gangs(self, taken: Mask) -> tuple[Mask, Floats]:
        """Which sets leave no gang in part, and how many jobs each takes below their minimums."""
        valid, breaks = np.ones(len(taken), dtype=bool), np.zeros(len(taken))
        by_job: dict[Job, list[int]] = {}
        for i, job in enumerate(self._jobs):
            by_job.setdefault(job, []).append(i)
        for job, own in by_job.items():
            units, task = [self._units[i] for i in own], self._units[own[0]][0]
            held = job.counts.ready if task.status is BOUND else job.counts.placed
            surplus = held - job.info.min_available
            lost = taken[:, own] @ np.array([len(unit) for unit in units])
            stopped = taken[:, own] @ np.array([self._prices[i].tasks for i in own])
            breaks += (stopped > max(surplus, 0)) & (surplus >= 0)
            if len(own) > 1 and self._selector.unit(job, task) is not VictimUnit.TASK:
                valid &= (lost <= surplus) | (taken[:, own].sum(axis=1) == 1)
        return valid, breaks

    def _costs(self, taken: Mask, breaks: Floats) -> Floats:
        prices = np.array([price[:6] for price in self._prices], dtype=float)
        rank, priority, age = (
            np.where(taken, prices[:, i], -np.inf).max(axis=1) for i in (0, 1, 5)
        )
        lost_work, tasks, amount = (taken @ prices[:, 2:5]).T
        below, pricing, total = np.zeros(len(taken)), self._selector.pricing, self._context.total
        for queue in dict.fromkeys(job.queue for job in self._jobs):
            for name, share in pricing.loans(queue).items():
                lost = taken @ self._amounts(name, lambda job: job.queue is queue)  # noqa: B023
                short = np.maximum(lost - float(queue._own.allocated.get(name, 0) - share), 0)
                below += short / float(total.get(name) or share)
        counts = below.round(9), lost_work.round(6), breaks, tasks, amount.round(9)
        return np.column_stack([rank, priority, *counts, age])

    def _amounts(self, resource: str, counted: Callable[[Job], bool]) -> Floats:
        pairs = zip(self._jobs, self._units, strict=True)
        held = [
            sum([t.demand.get(resource, 0) for t in unit]) * counted(job) for job, unit in pairs
        ]
        return np.array(held, dtype=float)

    def _free_enough(self, taken: Mask) -> Mask:
        context, need, nodes = self._context, self._need, self._context.books.nodes
        enough = np.ones(len(taken), dtype=bool)
        for limit in context.limits(self._selector.claimant.queue):
            for name, over in limit.excess(need.least).items():
                freed = taken @ self._amounts(name, lambda job: limit.covers(job.queue))  # noqa: B023
                enough &= freed * (1 + ROUNDING) >= float(over)
        places = [
            (i, nodes[task.node]._row, task.demand)
            for i, unit in enumerate(self._units)
            for task in unit
            if task.node in nodes
        ]
        rows = sorted({row for _, row, _ in places})
        column, free, room = {row: j for j, row in enumerate(rows)}, Room(context), {}
        for name in {name: None for kind in need.kinds for name in kind.demand}:
            held = np.zeros((len(self._units), len(rows)))
            for i, row, demand in places:
                held[i, column[row]] += demand.get(name, 0)
            room[name] = taken @ held + free.amounts(name)[rows]
        most = []
        for kind in need.kinds:
            allowed = kind.shape.core.allowed(context.books)
            elsewhere = free.slots(kind.demand, allowed)
            elsewhere[rows] = 0
            here = slots_in(room, kind.demand)
            here = here if allowed is None else here[:, allowed[rows]]
            most.append(np.minimum(here.sum(axis=1) + elsewhere.sum(), len(kind.tasks)))
        for among, needed in need.minimums:
            enough &= sum([most[i] for i in among]) >= needed
        return enough


def _less(costs: Floats, limit: Cost) -> Mask:
    less, equal = np.zeros(len(costs), dtype=bool), np.ones(len(costs), dtype=bool)
    for column, value in zip(costs.T, limit, strict=False):
        margin = 1e-9 if math.isfinite(value) else 0
        less |= equal & (column < value - margin)
        equal &= column <= value + margin
    return less
