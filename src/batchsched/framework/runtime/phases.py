"""A job's phase follows from its tasks."""

from collections.abc import Iterable, Mapping

from batchsched.cluster import Job
from batchsched.framework.extension.session import Session
from batchsched.model import JobPhase

PENDING, INQUEUE, RUNNING, UNKNOWN, COMPLETED = JobPhase


def note_starts(session: Session, jobs: Iterable[Job]) -> None:
    """A job that the last cycle bound runs now."""
    for job in jobs:
        if job.phase is INQUEUE and job.counts.bound and job.reaches_minimum():
            session._context.journal.set_phase(job, RUNNING)


def update_phases(session: Session, just_bound: Mapping[Job, int]) -> None:
    """For each of these jobs, given how many of its tasks this session bound."""
    for job, count in just_bound.items():
        if job._known and job.queue._known:
            phase = _phase(session, job, count)
            if phase is not job.phase:
                # It got past admission by a report, so the actions have not yet seen it.
                session._context.late_changes |= job.phase is PENDING and job.counts.pending > 0
                session._context.journal.set_phase(job, phase)


def _phase(session: Session, job: Job, just_bound: int) -> JobPhase:
    counts = job.counts
    unfinished = counts.valid > counts.ready or counts.started > counts.finished
    if job.phase is COMPLETED and not unfinished:
        return COMPLETED  # also once its finished tasks have been cleaned up
    started = counts.started - just_bound
    underway = started >= job.info.min_available and (started or job.phase is not PENDING)
    if counts.bound > just_bound and session._context.is_short(job):
        winding_down = (
            counts.started > counts.bound + counts.finished and counts.valid == counts.ready
        )
        if not (underway and winding_down):
            return UNKNOWN
    if underway and (started or counts.valid == 0):
        return COMPLETED if started == counts.finished else RUNNING
    return INQUEUE if job.phase is INQUEUE or just_bound or counts.pipelined else PENDING
