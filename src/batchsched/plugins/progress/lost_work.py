"""What eviction would cost a job: its work since it started, or since it last saved."""

from collections.abc import Sequence

from batchsched.framework import Session, Task
from batchsched.plugins.shares import dominant_share

_FRESH = 2 / 5
"""For this part of the interval after a save, too little would be lost to wait for the next."""
_INSTANT = 1e-3


def lost_work(session: Session, victims: Sequence[Task]) -> float:
    total = session.total
    return sum([dominant_share(task.demand, total) * _unsaved(session, task) for task in victims])


def imminent_save(session: Session, task: Task, patience: float) -> float | None:
    """When its job next saves, if that is within `patience`, unless it has only just saved."""
    period = task.job.info.checkpoint if task.job else None
    if not period or task.status != "bound":
        return None
    unsaved = _unsaved(session, task)
    left = period - unsaved
    return session.clock + left if left <= patience and unsaved >= _FRESH * period else None


def _unsaved(session: Session, task: Task) -> float:
    run = max(session.clock - task.started, 0)
    period = task.job.info.checkpoint if task.job else None
    if period is None:
        return run
    # A cycle that was called for the time of a save may miss it by a rounding error.
    return max((run + _INSTANT) % period - _INSTANT, 0) if period else 0
