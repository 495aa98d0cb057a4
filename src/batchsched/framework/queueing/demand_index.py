"""Parked jobs by what they ask for, so that freed room wakes only those that could use it."""

from collections.abc import Collection, Hashable, Iterable, Iterator

from batchsched.cluster import Job
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import job_key
from batchsched.framework.queueing.wake_events import DemandSignature, HintIndex, QueueingHints


class UnschedulableIndex:
    def __init__(self) -> None:
        self._of_job: dict[Job, DemandSignature | None] = {}
        self._shapes: object = None
        self._watch = HintIndex()
        self._behind: dict[Hashable, dict[DemandSignature, None]] = {}
        """The wishes that each watched event stands in the way of."""
        self._open: dict[DemandSignature, None] = {}
        """Those that nothing is known to stand in the way of."""

    def of(self, context: Context, job: Job) -> DemandSignature | None:
        """Kept for a job that holds nothing, until `forget`."""
        if job.counts.placed or context.late_changes:
            return DemandSignature.of(context, job)
        if self._shapes is not context.shapes:
            self._shapes, self._of_job = context.shapes, {}
        if job not in self._of_job:
            self._of_job[job] = DemandSignature.of(context, job)
        return self._of_job[job]

    def forget(self, job: Job) -> None:
        self._of_job.pop(job, None)

    def watch(self, signature: DemandSignature, hints: QueueingHints) -> bool:
        """Wait for whatever the wish lacks. False if it lacks nothing that can be waited for."""
        events = hints.of(signature)
        self._watch.add(events, hints)
        for event in events:
            self._behind.setdefault(event, {})[signature] = None
        return bool(events)

    def possible(
        self, context: Context, freed_nodes: Iterable[str], awaited: Collection[Hashable]
    ) -> Iterator[tuple[DemandSignature, int | None]]:
        """The `awaited` wishes that now have both room and quota, and for at most how many jobs."""
        if not self._behind and not self._open:
            return
        if len(self._behind) > 2 * len(awaited) + 16:
            self._behind = {
                e: it for e, it in self._behind.items() if any(w in awaited for w in it)
            }
            self._watch.keep_only(self._behind)
        candidates, self._open, hints = self._open, {}, QueueingHints(context)
        for event in list(self._watch.occurred(context, freed_nodes)):
            candidates |= self._behind.pop(event, {})
        for signature in candidates:
            if signature in awaited and not self.watch(signature, hints):
                self._open[signature] = None
                yield signature, hints.jobs_that_fit(signature)


def first_in_line(
    context: Context, signature: DemandSignature, jobs: list[Job], count: int
) -> list[Job]:
    """Enough of these equal jobs to take all the room. The rest would surely fail after them."""
    if len(jobs) <= count:
        return jobs
    jobs.sort(key=lambda job: job_key(context, job))
    for position, job in enumerate(jobs):
        count -= _needs_only_room(context, signature, job)
        if not count:
            return jobs[: position + 1]
    return jobs


def _needs_only_room(context: Context, signature: DemandSignature, job: Job) -> bool:
    if job.info.topology or job.info.subgroups or job.role_minimums or job.counts.placed:
        return False
    for task in job.missing_tasks:
        shape = context.shape(task)
        if shape.core is not signature.cores[0][0] or not shape.is_plain or task.info.card_requests:
            return False
    return job.counts.pending >= signature.needed and context.blocked(job) is None
