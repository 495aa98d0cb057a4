"""The job orders that papers compare against. A job with no estimate comes last in each."""

import math

import attrs

from batchsched.framework import Job, Plugin, Session, register_plugin

_GPU = "nvidia.com/gpu"


def size_of(job: Job) -> float:
    """The GPUs that all its tasks ask for, or their cores if they ask for none."""
    gpus = millicores = 0.0
    for task in job.tasks.values():
        gpus += task.demand.get(_GPU, 0)
        millicores += task.demand.get("cpu", 0)
        for request in task.info.card_requests:
            gpus += request.count * (request.fraction or 1)
    return gpus or millicores / 1000


def _remaining(session: Session, job: Job) -> float:
    estimate = job.info.estimate
    return math.inf if estimate is None else max(estimate - job.attained(session.clock), 0)


@register_plugin("sjf")
@attrs.frozen(kw_only=True)
class ShortestJobFirst(Plugin):
    """Order by estimate."""

    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> float:
        return math.inf if job.info.estimate is None else job.info.estimate


@register_plugin("wfp3")
@attrs.frozen(kw_only=True)
class Wfp3(Plugin):
    """Order by (time since submission / estimate)³ times size, highest first."""

    def job_key(self, session: Session, job: Job) -> float:
        if job.info.estimate is None:
            return math.inf
        ratio = (session.clock - job.created) / max(job.info.estimate, 1)
        return -ratio * ratio * ratio * size_of(job)


@register_plugin("f1")
@attrs.frozen(kw_only=True)
class F1(Plugin):
    """Order by log10(estimate) times size, plus 870 log10(seconds from `origin` to submission)."""

    origin: float = 0

    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> float:
        if job.info.estimate is None:
            return math.inf
        length, arrival = max(job.info.estimate, 1), max(job.created - self.origin, 1)
        return math.log10(length) * size_of(job) + 870 * math.log10(arrival)


@register_plugin("srtf")
@attrs.frozen(kw_only=True)
class ShortestRemainingTime(Plugin):
    """Order by the estimate less the attained service."""

    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> float:
        return _remaining(session, job)


@register_plugin("srsf")
@attrs.frozen(kw_only=True)
class ShortestRemainingService(Plugin):
    """Order by the remaining time times the size."""

    stable_job_key = True

    def job_key(self, session: Session, job: Job) -> float:
        remaining = _remaining(session, job)
        return remaining if remaining == math.inf else remaining * size_of(job)
