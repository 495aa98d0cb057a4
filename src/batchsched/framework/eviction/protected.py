"""The jobs that screening has found protected from every claim.

A verdict holds until the next commit. One that stable plugins gave holds across cycles, for as long
as the job and its budgets stay the same. Knowing it only makes a plan fail sooner.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from batchsched.cluster import Job
from batchsched.cluster.budget import Budget
from batchsched.cluster.status import BOUND
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.sources import VictimSource


class _Grounds(NamedTuple):
    description: object
    placed: int
    budgets: Sequence[tuple[Budget, int]]


def protected_jobs(context: Context, source: VictimSource) -> Collection[Job]:
    return () if context.open_victims() else _known(context, source)


def note_protected(context: Context, source: VictimSource, job: Job, *, stably: bool) -> None:
    if context.open_victims():
        return
    _known(context, source).add(job)
    just_placed = job in context.served_queues.get(job.queue, ())
    if stably and not just_placed and not job.counts.pipelined:
        covering = context.books.budgets.covering
        budgets = {budget for task in job._tasks.values() for budget in covering(task.info)}
        remaining = [(budget, budget.remaining) for budget in budgets]
        _lasting(context, source)[job] = _Grounds(_description(job), job.counts.placed, remaining)


def _known(context: Context, source: VictimSource) -> set[Job]:
    def still_protected() -> set[Job]:
        lasting, budgets = _lasting(context, source), context.books.budgets.by_name
        jobs = {job for job, grounds in lasting.items() if job.counts.placed == grounds.placed}
        for job, grounds in lasting.items():
            for budget, remaining in grounds.budgets:
                if budget.remaining > remaining or budgets.get(budget.name) is not budget:
                    jobs.discard(job)
        return jobs.difference(*context.served_queues.values()) if jobs else jobs

    return context.for_action((_known, source, context.commits), still_protected)


def _lasting(context: Context, source: VictimSource) -> dict[Job, _Grounds]:
    def unchanged() -> dict[Job, _Grounds]:
        lasting = cached(context.caches.derived, key, dict[Job, _Grounds])
        for job, grounds in list(lasting.items()):
            if grounds.description != _description(job):
                del lasting[job]
        return lasting

    key = _lasting, source
    return cached(context.session_cache, key, unchanged)


def _description(job: Job) -> object:
    return (
        job.info,
        job.counts.ready,
        [task.info for task in job._tasks.values() if task.status is BOUND],
    )
