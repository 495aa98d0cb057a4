"""All waiting jobs by their bids for eviction, parked or not."""

from collections.abc import Collection, Iterable

from batchsched.cluster import Job
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.shortlist import Bid, bid_of, hopeful_bids
from batchsched.model import JobPhase


class EvictionIndex:
    def __init__(self) -> None:
        self._shapes: object = None
        self._changed: dict[Job, None] = {}
        self._entries: dict[Job, tuple[Bid | None, object]] = {}
        self._jobs: dict[Bid | None, dict[Job, None]] = {}

    def note(self, jobs: Iterable[Job]) -> None:
        """These may have changed in any way."""
        self._changed.update(dict.fromkeys(jobs))

    def follow(self, jobs: Iterable[Job]) -> None:
        """These may have been admitted, placed or taken back."""
        entries = self._entries
        self.note(job for job in jobs if job not in entries or entries[job][1] != _stage(job))

    def hopeful(self, context: Context, active: Iterable[Job], kinds: Collection[str]) -> list[Job]:
        """The jobs that these kinds of eviction might help. The `active` may have moved on."""
        if self._shapes is not context.shapes:
            self._shapes = context.shapes
            self.note(self._entries)
        self.follow(active)
        for job in self._changed:
            self._file(context, job)
        self._changed.clear()
        hopeful = [job for job in self._jobs.get(None, ()) if _starves(context, job)]
        bids = {bid: next(iter(jobs)) for bid, jobs in self._jobs.items() if bid is not None}
        for bid in hopeful_bids(context, kinds, bids):
            hopeful += self._jobs[bid]
        return hopeful

    def _file(self, context: Context, job: Job) -> None:
        if (entry := self._entries.pop(job, None)) is not None:
            del self._jobs[entry[0]][job]
            if not self._jobs[entry[0]]:
                del self._jobs[entry[0]]
        if job._waits:
            bid = bid_of(context, job)
            self._entries[job] = bid, _stage(job)
            self._jobs.setdefault(bid, {})[job] = None


def _starves(context: Context, job: Job) -> bool:
    wants = job.counts.pending or job.phase is JobPhase.PENDING
    return bool(wants) and job.queue._known and context.starves(job)


def _stage(job: Job) -> object:
    """All of a job that a cycle's own decisions change."""
    return job.phase, job.counts.pending, job.counts.placed
