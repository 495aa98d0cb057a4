"""A cheap set of victims that frees given amounts, worked out without touching the books.

It is a forecast: no plugin is asked, so the victims may yet be refused. The level is exact, since
candidates are admitted level by level. Within a level a few greedy orders compete.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import BOUND
from batchsched.framework.api.values import VictimUnit
from batchsched.framework.eviction.cost import Cost, Price, cost_of
from batchsched.framework.eviction.scope import Level, Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.victims import is_running, surplus_with, whole_with


class Cover(NamedTuple):
    """The `units` are in the order to take them: a share is tested before each, so small first."""

    cost: Cost
    units: Sequence[tuple[list[Task], Price]]


class _Pick(NamedTuple):
    job: Job
    tasks: list[Task]
    useful: list[Task]
    breaks: bool


def by_level(
    levels: Sequence[Level], candidates: Sequence[Task], lack: Units
) -> Iterator[list[Task]]:
    """The candidates up to each rank and priority, from the lowest that hold enough."""
    distinct = set(levels)
    if len(distinct) == 1:
        yield from [list(candidates)] if _suffice(candidates, lack) else ()
        return
    for rank in sorted({rank for rank, _ in distinct}):
        ranked = [pair for pair in zip(levels, candidates, strict=True) if pair[0][0] <= rank]
        for priority in sorted({level[1] for level, _ in ranked}):
            below = [task for level, task in ranked if level[1] <= priority]
            if _suffice(below, lack):
                yield below


def cheapest_cover(
    selector: VictimSelector, scope: Scope, candidates: Sequence[Task], lack: Units
) -> Cover | None:
    """The candidates are in order, and their going frees all that they hold."""
    useful = [task for task in candidates if not lack.keys().isdisjoint(task.demand)]
    levels = scope.levels(selector.context, useful)
    for tasks in by_level(levels, useful, lack):
        greedy = _Greedy(selector, scope, tasks, lack)
        alike = len({id(task.demand) for task in tasks}) == 1
        largest_first = tasks if alike else sorted(tasks, key=greedy.largest_first)
        best = greedy.cover(largest_first, may_break=False)
        if best is None or best.cost[2] or best.cost[3]:
            orders = [greedy.by_job(largest_first)]
            if not alike and (
                selector.source.kind == "reclaim" or selector.context.hooks.victim_cost
            ):
                orders.append(sorted(tasks, key=lambda task: share_of([task], lack)))
            if selector.context.hooks.victim_cost:
                orders.append(tasks)
            covers = [best, *(greedy.cover(order, may_break=True) for order in orders)]
            best = min(filter(None, covers), key=lambda cover: cover.cost, default=None)
        if best is not None:
            return best
    return None


def share_of(tasks: Sequence[Task], lack: Units) -> float:
    """How many times over they hold what is lacking, summed over the resources."""
    return sum([task.demand.get(name, 0) / n for name, n in lack.items() for task in tasks])


def _suffice(tasks: Sequence[Task], lack: Units) -> bool:
    for name, short in lack.items():
        if sum([task.demand.get(name, 0) for task in tasks]) < short:
            return False
    return True


class _Greedy:
    def __init__(self, selector: VictimSelector, scope: Scope, tasks: list[Task], lack: Units):
        self._selector = selector
        self._scope = scope
        self._tasks = tasks
        self._lack = lack

    def _part(self, tasks: Sequence[Task]) -> float:
        """How much of what is lacking they would free: up to 1 for each resource."""
        return sum(
            [
                min(sum([task.demand.get(name, 0) for task in tasks]) / short, 1)
                for name, short in self._lack.items()
            ]
        )

    def largest_first(self, task: Task) -> tuple[bool, float, float]:
        running = is_running(self._selector.context, task)
        return running, -self._part([task]), self._selector.pricing.size(task.demand)

    def by_job(self, tasks: list[Task]) -> list[Task]:
        """First the jobs that free most here and lose least in all."""
        members: dict[Job | None, list[Task]] = {}
        for task in tasks:
            members.setdefault(task.job, []).append(task)
        if len(members) == 1:
            return tasks

        def key(own: list[Task]) -> tuple[bool, float, int]:
            job = own[0].job or self._scope.claimant
            whole = self._selector.unit(job, own[0]) is not VictimUnit.TASK
            running = is_running(self._selector.context, own[0])
            return running, -self._part(own), job.counts.bound if whole else 0

        return [task for own in sorted(members.values(), key=key) for task in own]

    def cover(self, order: Sequence[Task], *, may_break: bool) -> Cover | None:
        left, picks, gone = dict(self._lack), list[_Pick](), set[Task]()
        lost: dict[Job, int] = {}
        for task in order:
            job = task.job
            if job is None or task in gone or left.keys().isdisjoint(task.demand):
                continue
            pick = self._pick(job, task, lost.get(job, 0), may_break=may_break)
            if pick is None:
                continue
            if len(pick.tasks) > 1:
                picks = [other for other in picks if other.tasks[0] not in pick.useful]
            picks.append(pick)
            lost[job] = lost.get(job, 0) + len(pick.tasks)
            for member in pick.useful:
                if member not in gone:
                    gone.add(member)
                    demand = member.demand
                    left = {
                        name: n - m for name, n in left.items() if n > (m := demand.get(name, 0))
                    }
            if not left:
                return self._priced(self._without_needless(picks))
        return None

    def _pick(self, job: Job, task: Task, lost: int, *, may_break: bool) -> _Pick | None:
        """The least that must go with the task, when its job has `lost` so many already."""
        selector, counts = self._selector, job.counts
        surplus = (counts.ready if task.status is BOUND else counts.placed) - job.info.min_available
        unit, tasks = selector.unit(job, task), None
        if lost < surplus:
            tasks = surplus_with(job, task) if job.role_minimums or task.subgroup else [task]
            tasks = None if unit is VictimUnit.TASK and tasks != [task] else tasks
        breaks = False
        if tasks is None:
            breaks = surplus >= 0 and is_running(selector.context, task)
            if breaks and not may_break:
                return None
            if unit is VictimUnit.TASK:
                tasks, breaks = [task], breaks and lost <= surplus
            elif unit is VictimUnit.GANG and job is not selector.claimant:
                tasks, spent = whole_with(selector.context, job, task), self._scope.spent(job)
                if spent and any([not spent.isdisjoint(member.demand) for member in tasks]):
                    return None  # such as a launcher whose workers hold what was not borrowed
            else:
                return None
        if len(tasks) == 1:
            return _Pick(job, tasks, tasks, breaks)
        members = set(tasks)
        return _Pick(job, tasks, [other for other in self._tasks if other in members], breaks)

    def _without_needless(self, picks: list[_Pick]) -> list[_Pick]:
        """The last was needed. An earlier one may not be, if the last was large."""
        if len(picks[-1].useful) == 1 and all(
            [pick.useful[0].demand is picks[-1].useful[0].demand for pick in picks]
        ):
            return picks
        for pick in sorted(picks[:-1], key=lambda pick: (not pick.breaks, -len(pick.tasks))):
            rest = [other for other in picks if other is not pick]
            if _suffice([task for other in rest for task in other.useful], self._lack):
                picks = rest
        return sorted(picks, key=lambda pick: share_of(pick.tasks, self._lack))

    def _priced(self, picks: list[_Pick]) -> Cover:
        pricing = self._selector.pricing
        prices = [pricing.price(self._scope, pick.job, pick.tasks) for pick in picks]
        below = 0.0
        if self._selector.source.kind == "reclaim":
            going = [task for pick in picks for task in pick.tasks]
            below = pricing.below_shares(dict.fromkeys([pick.job.queue for pick in picks]), going)
        cost = cost_of(prices, sum([pick.breaks for pick in picks]), below)
        return Cover(cost, [(pick.tasks, price) for pick, price in zip(picks, prices, strict=True)])
