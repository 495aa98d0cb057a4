"""Metrics as rows of text, for the terminal and the report alike."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from batchsched.sim.metrics import Metrics


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _ratio(value: float) -> str:
    return f"{value:,.2f}"


def _percent(value: float) -> str:
    return f"{value:.1%}"


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.1f}"


class MetricRow(NamedTuple):
    """How a field of `Metrics` is shown. With a `detail`, a table lists it under the row above."""

    field: str
    title: str
    write: Callable[[float], str]
    detail: str = ""


METRIC_ROWS = (
    MetricRow("jobs", "Jobs", _count),
    MetricRow("started", "Jobs started", _count, "started"),
    MetricRow("finished", "Jobs finished", _count, "finished"),
    MetricRow("mean_wait", "Wait, mean", duration),
    MetricRow("p50_wait", "Wait, median", duration, "median"),
    MetricRow("p95_wait", "Wait, 95th percentile", duration, "95th percentile"),
    MetricRow("p99_wait", "Wait, 99th percentile", duration, "99th percentile"),
    MetricRow("mean_queued", "Time queued in all, mean", duration),
    MetricRow("mean_completion_time", "Completion time, mean", duration),
    MetricRow(
        "p95_completion_time", "Completion time, 95th percentile", duration, "95th percentile"
    ),
    MetricRow("mean_bounded_slowdown", "Bounded slowdown, mean", _ratio),
    MetricRow(
        "p95_bounded_slowdown", "Bounded slowdown, 95th percentile", _ratio, "95th percentile"
    ),
    MetricRow("makespan", "Makespan", duration),
    MetricRow("utilisation", "Utilisation of {unit}s", _percent),
    MetricRow("gpu_allocation", "GPU allocation at its peak", _percent),
    MetricRow("fragmentation", "Idle on partly used nodes", _percent),
    MetricRow("lost_capacity", "Idle while jobs waited", _percent),
    MetricRow("fairness", "Fairness between jobs", _ratio),
    MetricRow("queue_fairness", "Fairness between queues", _ratio),
    MetricRow("evictions", "Evicted tasks", _count),
    MetricRow("lost_to_evictions", "{unit} hours lost to evictions", _hours, "{unit} hours lost"),
    MetricRow("failures", "Failed tasks", _count),
    MetricRow("lost_to_failures", "{unit} hours lost to failures", _hours, "{unit} hours lost"),
)
_SHOWN_IF_ZERO = ("jobs", "started", "utilisation")


def queue_columns(overall: Metrics, queues: Mapping[str, Metrics]) -> dict[str, list[Metrics]]:
    shown = queues if len(queues) > 1 else {}
    return {"(all)": [overall]} | {name: [metrics] for name, metrics in shown.items()}


def metric_rows(columns: Mapping[str, Sequence[Metrics]], unit: str) -> list[list[str]]:
    """A header, then a row for each metric that says something.

    A column of several runs shows their mean and standard deviation.
    """
    rows = [["", *columns]]
    for field, title, write, detail in METRIC_ROWS:
        label = f"  {detail}" if detail else title
        samples = [
            [value for metrics in runs if (value := getattr(metrics, field)) is not None]
            for runs in columns.values()
        ]
        headline = field.startswith("mean_") or field.endswith("wait") or field in _SHOWN_IF_ZERO
        if any(values if headline else any(values) for values in samples):
            rows.append([label.format(unit=unit), *(_cell(values, write) for values in samples)])
    return rows


def _cell(values: Sequence[float], write: Callable[[float], str]) -> str:
    if not values:
        return "-"
    mean = write(statistics.fmean(values))
    return f"{mean} ± {write(statistics.stdev(values))}" if len(set(values)) > 1 else mean
