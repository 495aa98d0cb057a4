"""The running jobs that their disruption budgets let no claim touch.

Where most jobs have a budget, finding that out victim by victim would take most of every cycle. So
the stable plugins are asked about each job once, and again only when it or its budgets change.
The answer follows from the books alone, so a fresh scheduler has the same one.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from batchsched.cluster import Job, Task
from batchsched.cluster.budget import Budget, file_of, files_of
from batchsched.framework.api.values import VictimUnit
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.eviction.victims import members, surplus_with

Rules = Callable[[Job], tuple[Sequence[Hook], VictimUnit]]
"""The stable protections that a job has from a source, and how it may be taken apart."""


class _Verdict(NamedTuple):
    description: object
    files: frozenset[tuple[str, ...]]
    locked: bool


def locked_jobs(context: Context, source: Hashable, rules: Rules) -> frozenset[Job]:
    """It holds for the whole session, as evictions only spend budgets."""
    if not context.books.budgets.by_name:
        return frozenset()
    key = _Locks, source
    return cached(
        context.session_cache,
        key,
        lambda: cached(context.caches.derived, key, _Locks).review(context, rules),
    )


class _Locks:
    def __init__(self) -> None:
        self._remaining: set[tuple[Budget, int]] = set()
        self._verdicts: dict[Job, _Verdict] = {}

    def review(self, context: Context, rules: Rules) -> frozenset[Job]:
        books = context.books
        remaining = {(budget, budget.remaining) for budget in books.budgets.by_name.values()}
        changed = {file_of(budget.info) for budget, _ in remaining ^ self._remaining}
        # What this session has spent or placed may yet be undone.
        entries = context.journal.entries
        spent = {file_of(it[1][0].info) for it in entries if it[0] is books.set_spent}
        moved = {it[1].job for it in entries if it[0] is context.journal.mover}
        verdicts = {}
        for job in books.all_jobs():
            counts = job.counts
            if not counts.bound or counts.pending or counts.pipelined or job in moved:
                continue
            description = job.info, counts.bound, [task.info for task in job._tasks.values()]
            verdict = self._verdicts.get(job)
            if verdict is None or verdict.description != description:
                files = frozenset([it for task in description[2] for it in files_of(task)])
            elif changed.isdisjoint(files := verdict.files):
                verdicts[job] = verdict
                continue
            locked = books.budgets.has_any_in(files) and _is_locked(context, job, *rules(job))
            verdicts[job] = _Verdict(description, files, locked)
        self._remaining, self._verdicts = remaining, verdicts
        return frozenset(
            [job for job, it in verdicts.items() if it.locked and spent.isdisjoint(it.files)]
        )


def _is_locked(context: Context, job: Job, hooks: Sequence[Hook], unit: VictimUnit) -> bool:
    def is_open(tasks: list[Task]) -> bool:
        return first_answer(hooks, context.session, tasks) is None

    running = members(job._tasks.values())
    if unit is VictimUnit.TASK:
        return not any(is_open([task]) for task in running)
    if unit is VictimUnit.GANG and is_open(running):
        return False
    has_surplus = job.counts.ready > job.info.min_available
    parts = (surplus_with(job, task) for task in running if has_surplus)
    return not any(is_open(part) for part in parts if part)
