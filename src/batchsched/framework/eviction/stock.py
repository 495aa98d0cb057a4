"""Whether permitted victims hold given amounts, wherever they are. Their tasks are not moved."""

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
    """The richest queues are asked first, and only while the rest might still suffice.

    The caller unwinds the journal.
    """
    context, names = selector.context, tuple(sorted(amounts))
    known: dict[Hashable, _Stock] = context.for_action((_Stock, selector.source, names), dict)
    stocks = []
    for queue, reach in scope.queues.items():
        key = queue, queue is claim.job.queue, reach.ceiling, reach.spent, *dict(reach.loans)
        if (stock := known.get(key)) is None:
            lent = [name for name, loan in reach.loans if loan]
            stock = known[key] = _Stock(selector, scope, queue, names, lent)
        if stock.jobs:
            stocks.append((stock.most(reach.loans), stock.jobs, reach.loans))
    hope = {name: sum([most[name] for most, _, _ in stocks]) for name in names}
    scarcest = min(names, key=lambda name: hope[name] / amounts[name])
    stocks.sort(key=lambda entry: -entry[0][scarcest])
    with ExitStack() as imagined:
        for most, jobs, lent_at_first in stocks:
            if less(amounts, hope):
                return False
            loans = dict(lent_at_first)
            for job in jobs:
                used_up = [name for name, loan in loans.items() if loan <= 0]
                if any(map(job._allocated.get, used_up)) and _goes_whole(selector, job):
                    continue
                freed = _take(selector, scope, claim, job, imagined)
                if not (amounts := less(amounts, freed)):
                    return True
                loans.update({name: loan - freed.get(name, 0) for name, loan in loans.items()})
            add(hope, most, -1)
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
        for loan, name in [
            (loan, name) for loan in lent for name in names if whole or loan == name
        ]:
            pairs = list(zip(held[name], held[loan], strict=True))
            anyway = sum([n for n, of_loan in pairs if not of_loan]) + max(held[name], default=0)
            rate = max([n / of_loan for n, of_loan in pairs if of_loan], default=0)
            self._rates[loan, name] = anyway, rate * (1 + ROUNDING)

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
