"""Ending the back-offs of refused jobs. `cluster/backoff.py` starts them."""

from batchsched.cluster import Job
from batchsched.cluster.backoff import Backoff
from batchsched.cluster.books import Books, Changes
from batchsched.cluster.status import BOUND
from batchsched.framework.core.context import Context


def review(context: Context, now: float, changes: Changes) -> None:
    """End the delays that are over, and note their jobs in `changes` so that they are tried."""
    backoffs = context.books.backoffs
    # Room that came free since a refusal may be on a node that will not refuse.
    freed = changes.released
    for job, backoff in list(backoffs.items()):
        # A gang that holds room in vain cannot wait: it is completed now, or released.
        stranded = job in changes.refused and job.counts.bound and context.is_short(job)
        current = backoff.at(now, hurried=bool(freed or stranded or not job._waits))
        if current is not backoff and job._known:
            changes.any, changes.jobs[job] = True, None
            backoffs[job] = current
        if not job._known or _has_recovered(job, current):
            del backoffs[job]
    changes.released = False


def next_end(books: Books) -> float | None:
    ends = (backoff.ends_at for job, backoff in books.backoffs.items() if job._waits)
    return min((end for end in ends if end is not None), default=None)


def _has_recovered(job: Job, backoff: Backoff) -> bool:
    """Whether it runs, on binds that the host has confirmed since."""
    tasks = job._tasks.values()
    if not job.reaches_minimum() or any(task._bind for task in tasks):
        return False
    starts = (task._since.time or 0 for task in tasks if task.status is BOUND)
    return not job._waits or any(start > backoff.refused_at for start in starts)
