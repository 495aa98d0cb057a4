"""Whether permitted victims hold given amounts, wherever they are. Their tasks are not moved."""

import heapq
from collections.abc import Collection, Hashable, Sequence
from contextlib import ExitStack
from functools import partial

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Sums, Units, add
from batchsched.framework.api.values import Claim, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.victim_table import Loans, is_evictable
from batchsched.framework.eviction.needs import ROUNDING
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import holding_less
from batchsched.framework.eviction.victims import is_running, members


def less(amounts: Units, freed: Units) -> Sums:
    """What is left of the amounts, where anything is."""
    return {name: left for name, n in amounts.items() if (left := n - freed.get(name, 0)) > 0}


def could_free(selector: VictimSelector, scope: Scope, claim: Claim, amounts: Units) -> bool:
    """The largest jobs are asked about first, and only while the rest might still suffice.

    The caller unwinds the journal.
    """
    context, names = selector.context, tuple(sorted(amounts))
    known: dict[Hashable, _Stock] = context.for_action((_Stock, selector.source, names), dict)
    stocks, own = [], claim.job.queue
    for queue, reach in scope.queues.items():
        if reach.spent.issuperset(names):
            continue
        key = queue, queue is own, reach.ceiling, reach.spent, *dict(reach.loans)
        if (stock := known.get(key)) is None:
            lent = [name for name, loan in reach.loans if loan]
            stock = known[key] = _Stock(selector, scope, queue, names, lent)
        if stock.jobs:
            stocks.append((stock, stock.most(reach.loans), reach.loans))
    hope = {name: sum([most[name] for _, most, _ in stocks]) for name in names}
    if less(amounts, hope):
        return False
    scarcest = min(names, key=lambda name: hope[name] / amounts[name])

    def turn(number: int, position: int) -> tuple[int, str, int, int]:
        job = stocks[number][0].jobs[position]
        return -job._allocated.get(scarcest, 0), job.queue.name, number, position

    turns, taken = [turn(number, 0) for number in range(len(stocks))], dict[int, Sums]()
    heapq.heapify(turns)
    with ExitStack() as imagined:
        while turns and not less(amounts, hope):
            *_, number, position = heapq.heappop(turns)
            (stock, most, loans), lost = stocks[number], taken.setdefault(number, {})
            freed = _take(selector, scope, claim, stock.jobs[position], imagined)
            if not (amounts := less(amounts, freed)):
                return True
            add(hope, less(most, lost), -1)
            add(lost, freed)
            used_up = [name for name, loan in loans if loan <= lost.get(name, 0)]
            if stock.is_spent(used_up):
                continue
            for later, job in enumerate(stock.jobs[position + 1 :], position + 1):
                if not (any(map(job._allocated.get, used_up)) and _goes_whole(selector, job)):
                    heapq.heappush(turns, turn(number, later))
                    add(hope, less(most, lost))
                    break
    return False


class _Stock:
    """A queue's candidates, largest first, when the action first asked. They can only shrink."""

    def __init__(
        self,
        selector: VictimSelector,
        scope: Scope,
        queue: Queue,
        names: Sequence[str],
        lent: Collection[str],
    ):
        reach = scope.queues[queue]
        self.jobs = jobs = [
            job
            for job in scope.jobs(queue)
            if job.counts.bound
            and job.info.priority <= reach.ceiling
            and any(map(job._allocated.get, names))
            and not (any(map(job._allocated.get, reach.spent)) and _goes_whole(selector, job))
        ]
        jobs.sort(key=lambda job: ([-job._allocated.get(name, 0) for name in names], job.name))
        held = {name: [job._allocated.get(name, 0) for job in jobs] for name in (*names, *lent)}
        self._total = {name: sum(held[name]) for name in names}
        self._last: tuple[Loans, Units] = (), self._total
        self._rates: dict[tuple[str, str], tuple[int, float]] = {}
        """What goes whatever the loan, and at most how much more with each unit of it."""
        whole = bool(lent) and all([_goes_whole(selector, job) for job in jobs])
        self._held_by_all = {name for name in lent if whole and all(held[name])}
        for loan, name in [
            (loan, name) for loan in lent for name in names if whole or loan == name
        ]:
            pairs = list(zip(held[name], held[loan], strict=True))
            anyway = sum([n for n, of_loan in pairs if not of_loan]) + max(held[name], default=0)
            rate = max([n / of_loan for n, of_loan in pairs if of_loan], default=0)
            self._rates[loan, name] = anyway, rate * (1 + ROUNDING)

    def is_spent(self, used_up: Collection[str]) -> bool:
        """Whether none of its jobs may go once those loans are."""
        return not self._held_by_all.isdisjoint(used_up)

    def most(self, loans: Loans) -> Units:
        """A lender loses less than its loan, and then one last victim."""
        if loans != self._last[0]:
            most, lent = dict(self._total), dict(loans)
            for (loan, name), (anyway, rate) in self._rates.items():
                most[name] = min(most[name], anyway + int(rate * (lent[loan] - 1)))
            self._last = loans, most
        return self._last[1]


def _goes_whole(selector: VictimSelector, job: Job) -> bool:
    if job.counts.ready > job.info.min_available:
        return False
    unit = selector.running_unit(job)
    return unit is VictimUnit.GANG or (unit is VictimUnit.TASK and job.counts.placed == 1)


def _take(
    selector: VictimSelector, scope: Scope, claim: Claim, job: Job, imagined: ExitStack
) -> Units:
    """What the job may lose on known nodes. One that goes whole is only counted."""
    context, spent = selector.context, scope.spent(job)
    key = _running, job, job.counts.bound, job.counts.placed
    running, held = context.for_action(key, partial(_running, context, job))
    if any(map(job._allocated.get, spent)):
        running = [task for task in running if spent.isdisjoint(task.demand)]
    if not running:
        return {}
    selector.find_tier(claim, running)
    rigid = _goes_whole(selector, job)
    whole = len(running) == job.counts.placed and (
        rigid or selector.running_unit(job) is VictimUnit.GANG
    )
    if whole and selector.could_take_whole(claim, running):
        imagined.enter_context(holding_less(job.queue, job._allocated))
        return held
    mark = context.journal.mark()
    for task in () if whole and rigid else running:
        selector.take_smallest(scope, claim, task, may_break=not whole)
    return _held(context, [task for it in selector.victims.since(mark) for task in it.stopped])


def _running(context: Context, job: Job) -> tuple[list[Task], Units]:
    tasks = [t for t in members(job._tasks.values()) if is_running(context, t) and is_evictable(t)]
    return tasks, _held(context, tasks)


def _held(context: Context, tasks: Sequence[Task]) -> Units:
    held = Sums()
    for task in tasks:
        if task.node in context.books.nodes:
            add(held, task.demand)
    return held
