"""The figures by which runs are compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from batchsched.model.growing import Growing
from batchsched.sim.history import History, JobRecord
from batchsched.sim.series import Spans, Steps


@attrs.frozen(kw_only=True)
class Metrics(Growing):
    """The figures of a whole run, or of one queue. One that has no data is None.

    Times are in seconds. Shares are fractions of the whole cluster, over the time from the first
    arrival to the last change. Capacity is in GPUs, or in cores if the workload uses no GPUs.

    Attributes:
        jobs: How many arrived. Waits cover those `started`; other times, those `finished`.
        utilisation: The mean share of capacity that tasks held.
        gpu_allocation: The highest share of the GPUs that tasks held at one time.
        fragmentation: The mean share of capacity that was idle on partly used nodes. It is None
            for a queue, and for a cluster of one node.
        lost_capacity: The mean share of capacity that was idle while waiting jobs asked for it.
        fairness: Jain's index of the jobs' bounded slowdowns: 1 if all are equal.
        queue_fairness: Jain's index of the queues' mean bounded slowdowns.
        evictions: How many tasks were evicted.
        failures: How many tasks died with a node or GPU.
        lost_to_evictions: The work that had to be done again, in GPU or core seconds.
        makespan: From the first arrival to the last finish.
        mean_queued: As `mean_wait`, but with the waits after a preemption or a failure.
    """

    jobs: int
    started: int
    finished: int
    mean_wait: float | None
    p50_wait: float | None
    p95_wait: float | None
    p99_wait: float | None
    mean_completion_time: float | None
    p50_completion_time: float | None
    p95_completion_time: float | None
    p99_completion_time: float | None
    mean_bounded_slowdown: float | None
    p50_bounded_slowdown: float | None
    p95_bounded_slowdown: float | None
    p99_bounded_slowdown: float | None
    utilisation: float
    cpu_utilisation: float
    gpu_allocation: float
    fragmentation: float | None = None
    lost_capacity: float
    fairness: float | None
    queue_fairness: float | None = None
    evictions: int
    failures: int
    lost_to_evictions: float
    lost_to_failures: float
    makespan: float | None = None
    mean_queued: float | None = None


def measure(history: History) -> tuple[Metrics, dict[str, Metrics]]:
    """The metrics of the whole run, and those of each queue."""
    held, waited = Spans.of(history.held, history), Spans.of(history.waited, history)
    use, names = held.steps(), history.queues
    jobs, residents = by_queue(history.jobs), by_queue(history.residents)
    parts = zip(
        names,
        held.split(held.queue, len(names)),
        waited.split(waited.queue, len(names)),
        strict=True,
    )
    queues = {
        name: _measure(history, use, jobs[name], residents[name], its_held, its_waited)
        for name, its_held, its_waited in parts
    }
    overall = attrs.evolve(
        _measure(history, use, history.jobs, history.residents, held, waited),
        fragmentation=_fragmentation(history, held),
        queue_fairness=_jain(queue.mean_bounded_slowdown for queue in queues.values()),
    )
    return overall, queues


def by_queue(jobs: Iterable[JobRecord]) -> dict[str, list[JobRecord]]:
    grouped: dict[str, list[JobRecord]] = defaultdict(list)
    for job in jobs:
        grouped[job.queue].append(job)
    return grouped


def _measure(
    history: History,
    cluster_use: Steps,
    jobs: Sequence[JobRecord],
    residents: Sequence[JobRecord],
    held: Spans,
    waited: Spans,
) -> Metrics:
    period = history.start, history.end
    capacity = sum(history.capacity.values())
    use, demand = held.steps(), waited.steps()
    times = np.union1d(cluster_use.times, demand.times)
    wanted_idle = Steps(times, np.clip(capacity - cluster_use.at(times), 0, demand.at(times)))
    everyone = (*jobs, *residents)
    finishes = [job.finished for job in jobs if job.finished is not None]
    queued = [job.queued for job in jobs if job.started is not None and job.queued is not None]
    return Metrics(
        makespan=max(finishes) - min(job.submitted for job in jobs) if finishes else None,
        mean_queued=float(np.mean(queued)) if queued else None,
        jobs=len(jobs),
        started=sum(job.started is not None for job in jobs),
        finished=len(finishes),
        **_distribution("wait", jobs),
        **_distribution("completion_time", jobs),
        **_distribution("bounded_slowdown", jobs),
        utilisation=_share(use.mean(*period), capacity),
        cpu_utilisation=_share(held.steps(held.cpu).mean(*period), history.cores),
        gpu_allocation=_share(use.peak(), capacity) if history.unit == "GPU" else 0.0,
        lost_capacity=_share(wanted_idle.mean(*period), capacity),
        fairness=_jain(job.bounded_slowdown for job in jobs),
        evictions=sum(job.evictions for job in everyone),
        failures=sum(job.failures for job in everyone),
        lost_to_evictions=sum(job.lost_to_evictions for job in everyone),
        lost_to_failures=sum(job.lost_to_failures for job in everyone),
    )


def _distribution(field: str, jobs: Sequence[JobRecord]) -> dict[str, float | None]:
    values = [value for job in jobs if (value := getattr(job, field)) is not None]
    names = [f"{statistic}_{field}" for statistic in ("mean", "p50", "p95", "p99")]
    if not values:
        return dict.fromkeys(names)
    figures = [np.mean(values), *np.percentile(values, [50, 95, 99])]
    return dict(zip(names, map(float, figures), strict=True))


def _fragmentation(history: History, held: Spans) -> float | None:
    sizes = list(history.capacity.values())
    if len(sizes) < 2:
        return None
    idle = 0.0
    for size, spans in zip(sizes, held.split(held.node, len(sizes)), strict=True):
        use = spans.steps()
        stranded = np.where(use.levels > 0, np.maximum(size - use.levels, 0), 0)
        idle += Steps(use.times, stranded).mean(history.start, history.end)
    return _share(idle, sum(sizes))


def _share(amount: float, whole: float) -> float:
    return amount / whole if whole else 0.0


def _jain(values: Iterable[float | None]) -> float | None:
    known = np.array([value for value in values if value is not None], dtype=float)
    return float(known.sum() ** 2 / (len(known) * (known**2).sum())) if len(known) else None
