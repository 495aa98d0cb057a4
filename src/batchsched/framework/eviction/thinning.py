"""A line of starving jobs that drops those for whom the earlier ones have left nothing.

Hundreds of jobs may be shortlisted for the same few nodes. Once those are taken, each would fail on
its own. So after a run of failures, the rest of the line is shortlisted again.
"""

from collections.abc import Collection, Iterable, Iterator

from batchsched.cluster import Job
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import Line
from batchsched.framework.eviction.shortlist import Bid, bid_of, hopeful_bids

_FEW_FAILURES = 8
_JOBS_FOR_A_FAILURE = 32
"""Shortlisting so many jobs costs about as much as one failure."""


class ThinningLine(Line):
    def __init__(self, context: Context, jobs: Iterable[Job], kinds: Collection[str]):
        self._to_come = dict.fromkeys(jobs)
        self._kinds = kinds
        self._bids: dict[Job, Bid | None] = {}
        self._dropped: set[Job] = set()
        super().__init__(context, self._to_come)

    def __iter__(self) -> Iterator[Job]:
        context, failures = self._context, 0
        patience, judged_at = (
            _FEW_FAILURES + len(self._to_come) // _JOBS_FOR_A_FAILURE,
            context.commits,
        )
        for job in super().__iter__():
            if job in self._dropped:
                continue
            self._to_come.pop(job, None)
            commits = context.commits
            yield job
            failures += context.commits == commits
            if patience <= min(failures, len(self._to_come)) and judged_at != context.commits:
                if self._thin() < patience:
                    patience *= 2
                failures, judged_at = 0, context.commits

    def _thin(self) -> int:
        context, bids = self._context, self._bids
        for job in self._to_come.keys() - bids.keys():
            bids[job] = bid_of(context, job)
        known = {bid: job for job in self._to_come if (bid := bids[job]) is not None}
        hopeful = {None, *hopeful_bids(context, self._kinds, known)}
        dropped = [job for job in self._to_come if bids[job] not in hopeful]
        for job in dropped:
            del self._to_come[job]
        self._dropped.update(dropped)
        return len(dropped)
