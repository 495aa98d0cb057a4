"""Which of the jobs that this session has placed stood behind one that still waits.

A job of equal priority may take back their places, or a stream of arrivals could hold it off.
"""

from typing import NamedTuple

from batchsched.cluster import Job
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import Key, job_key


class Equals(NamedTuple):
    """Whether any stood `behind` it. If so, those that stood `ahead`."""

    behind: bool
    ahead: frozenset[Job]


_NONE = Equals(False, frozenset())


def equals_of(context: Context, job: Job, ceiling: float) -> Equals:
    """Among those of its queue with a priority above `ceiling`, and not above its own."""
    served = context.served_queues.get(job.queue)
    if not served:
        return _NONE
    key = job, context.commits
    equals: Equals
    known, equals = context.action_cache.get(Equals, (None, _NONE))
    if known != key:
        others = [it for it in served if ceiling < it.info.priority <= job.info.priority]
        others = [it for it in others if it is not job and it not in context.evictors]
        ahead = frozenset([it for it in others if not stood_behind(context, it, job)])
        equals = Equals(True, ahead) if len(ahead) < len(others) else _NONE
        context.action_cache[Equals] = key, equals
    return equals


def stood_behind(context: Context, job: Job, other: Job) -> bool:
    return _place_in_line(context, other) < _place_in_line(context, job)


def _place_in_line(context: Context, job: Job) -> Key:
    """The job's key without what this session has given it."""
    places: dict[Job, Key] = cached(context.session_cache, _place_in_line, dict)
    if job not in places:
        journal, mark = context.journal, context.journal.mark()
        for task in job._tasks.values() if job.counts.placed else ():
            new = task._since is journal.moment and task not in context.held_for
            if new and task.status in (BOUND, PIPELINED):
                journal.release(task)
        places[job] = job_key(context, job)
        journal.unwind(mark)
    return places[job]
