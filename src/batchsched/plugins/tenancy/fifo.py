"""In a queue with `strict_order`, no job starts before one that is ahead of it."""

from collections.abc import Iterator

import attrs
from sortedcontainers import SortedKeyList

from batchsched.framework import Job, Plugin, Queue, Refusal, Session, hook, register_plugin
from batchsched.model import JobPhase

Place = tuple[int, float, str]


@register_plugin("fifo")
@attrs.frozen(kw_only=True)
class StrictOrder(Plugin):
    """Admit and start the jobs of such a queue by priority, and then by arrival."""

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("strict_order",)

    def admits(self, session: Session, job: Job) -> Refusal | None:
        if not job.queue.info.strict_order:
            return None
        # Admission goes in order, so the nearest is the likeliest to await it.
        ahead = next(filter(_awaits_admission, _ahead(session, job, nearest_first=True)), None)
        return None if ahead is None else Refusal(_behind(ahead))

    def blocks(self, session: Session, job: Job) -> str | None:
        if not job.queue.info.strict_order or job.counts.placed:
            return None
        # Admission may count this job's minimum against one that came later with a higher
        # priority. If it then waited for that one, neither would ever start.
        counted = job.info.min_resources is not None and job.phase is not JobPhase.PENDING
        ahead = (it for it in _ahead(session, job) if not (counted and _awaits_admission(it)))
        return next(map(_behind, ahead), None)


def _behind(ahead: Job) -> str:
    return f"queue {ahead.queue.name!r} starts jobs in strict order, and {ahead.name} waits ahead"


def _place(job: Job) -> Place:
    return -job.info.priority, job.created, job.name


def _ahead(session: Session, job: Job, *, nearest_first: bool = False) -> Iterator[Job]:
    """The jobs before it that have yet to start. A queue's line is kept current for a session."""
    lines: dict[Queue, SortedKeyList[Job, Place]] = session.once(_ahead, dict)
    changed = session.changed_jobs(_ahead)
    if changed is None:
        lines.clear()
    for other in changed or ():
        if (line := lines.get(other.queue)) is not None:
            line.discard(other)
            line.update([other] * _waits(session, other))
    if job.queue not in lines:
        waiting = [other for other in job.queue.jobs if _waits(session, other)]
        lines[job.queue] = SortedKeyList(waiting, key=_place)
    return lines[job.queue].irange_key(None, _place(job), (True, False), nearest_first)


def _awaits_admission(job: Job) -> bool:
    return job.phase is JobPhase.PENDING and job.info.min_resources is not None


def _waits(session: Session, job: Job) -> bool:
    """A job whose tasks are all gated, or that is no more than a name, holds nobody up."""
    if not job.tasks:
        return job.info.min_resources is not None and job.phase is not JobPhase.COMPLETED
    started = job.reaches_minimum("placed") or not session.starts_whole(job)
    return job.counts.pending > 0 and not (job.counts.placed and started)
