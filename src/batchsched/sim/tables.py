"""Metrics as rows of text, for the terminal and the report alike."""

import statistics
from collections.abc import Callable, Mapping, Sequence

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


_ROWS: Sequence[tuple[str, str, Callable[[float], str]]] = (
    ("jobs", "Jobs", _count),
    ("started", "  started", _count),
    ("finished", "  finished", _count),
    ("mean_wait", "Wait, mean", duration),
    ("p50_wait", "  median", duration),
    ("p95_wait", "  95th percentile", duration),
    ("p99_wait", "  99th percentile", duration),
    ("mean_completion_time", "Completion time, mean", duration),
    ("p95_completion_time", "  95th percentile", duration),
    ("mean_bounded_slowdown", "Bounded slowdown, mean", _ratio),
    ("p95_bounded_slowdown", "  95th percentile", _ratio),
    ("utilisation", "Utilisation of {unit}s", _percent),
    ("gpu_allocation", "GPU allocation at its peak", _percent),
    ("fragmentation", "Idle on partly used nodes", _percent),
    ("lost_capacity", "Idle while jobs waited", _percent),
    ("fairness", "Fairness between jobs", _ratio),
    ("queue_fairness", "Fairness between queues", _ratio),
    ("evictions", "Evicted tasks", _count),
    ("lost_to_evictions", "  {unit} hours lost", _hours),
    ("failures", "Failed tasks", _count),
    ("lost_to_failures", "  {unit} hours lost", _hours),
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
    for field, label, write in _ROWS:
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
