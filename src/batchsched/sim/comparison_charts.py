"""The charts that compare policies. Importing this needs matplotlib."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from batchsched.sim import charts
from batchsched.sim.outcome import Outcome
from batchsched.sim.sweeps import Trial
from batchsched.sim.tables import METRIC_ROWS, duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_COLUMNS = 3
_DASHES = ("-", "--", ":", "-.")
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_Runs = Mapping[str, Sequence[Outcome]]


def comparison_svg(trials: Sequence[Trial], unit: str) -> str:
    """The jobs' distributions under each policy, and each metric's spread over the seeds."""
    runs: dict[str, list[Outcome]] = {}
    for trial in trials:
        if trial.outcome:
            runs.setdefault(trial.policy, []).append(trial.outcome)
    return charts.as_svg(lambda: _distributions(runs)) + charts.as_svg(lambda: _spreads(runs, unit))


def _colour(position: int) -> str:
    return charts.COLOURS[position % len(charts.COLOURS)]


def _distributions(runs: _Runs) -> "Figure":
    figure = charts.blank_figure(height=3.6 + 0.25 * (len(runs) // 4))
    times, slowdowns = figure.subplots(1, 2, sharey=True)
    lines = _cumulative(times, runs, "completion_time", "Share of jobs that completed within")
    low, high = times.get_xlim()
    ticks = [tick for tick in charts.TIME_TICKS if low <= tick <= high]
    if len(ticks) > 1:
        times.set_xticks(ticks, [charts.TIME_TICKS[tick] for tick in ticks])
    else:
        times.set_xscale("linear")
        times.set_xlabel("seconds")
    _cumulative(slowdowns, runs, "bounded_slowdown", "Share with a bounded slowdown of at most")
    if slowdowns.get_xlim()[1] < 10:
        slowdowns.set_xscale("linear")
    slowdowns.xaxis.set_major_formatter("{x:,g}")
    charts.add_legend(figure, lines, runs)
    return figure


def _cumulative(axes: "Axes", runs: _Runs, field: str, title: str) -> list["Line2D"]:
    """A curve for each policy, over all its seeds. Unfinished jobs keep it below 100%."""
    lines = []
    for position, outcomes in enumerate(runs.values()):
        values = [getattr(job, field) for outcome in outcomes for job in outcome.jobs]
        known = np.sort([max(value, 1) for value in values if value is not None] or [1])
        done = sum(value is not None for value in values) / max(len(values), 1)
        shown = np.unique(np.linspace(0, len(known) - 1, 500).astype(int))
        lines += axes.step(
            np.append(known[0], known[shown]),
            np.append(0, done * (shown + 1) / len(known)),
            where="post",
            color=_colour(position),
            linestyle=_DASHES[position // len(charts.COLOURS) % len(_DASHES)],
        )
    axes.set(title=title, xscale="log", ylim=(0, 1.01))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(color="#e5e5e5")
    return lines


def _spreads(runs: _Runs, unit: str) -> "Figure":
    """A panel for each metric that differs between the runs."""
    panels = []
    for row in METRIC_ROWS:
        samples = [
            [value for run in outcomes if (value := getattr(run.metrics, row.field)) is not None]
            for outcomes in runs.values()
        ]
        if len({value for values in samples for value in values}) > 1:
            panels.append((row.title.format(unit=unit), row.write, samples))
    rows = max(-(-len(panels) // _COLUMNS), 1)
    figure = charts.blank_figure(height=0.4 + rows * (0.75 + 0.2 * len(runs)))
    note = (
        "A dot for each seed, and a bar at their mean" if panels else "All runs have equal metrics"
    )
    figure.suptitle(note, x=0.995, ha="right", size=9.5)
    for index, (title, write, samples) in enumerate(panels):
        axes = figure.add_subplot(rows, _COLUMNS, index + 1)
        _dots(axes, samples, write)
        labels = [charts.shortened(label) if index % _COLUMNS == 0 else "" for label in runs]
        axes.set_yticks(range(len(runs)), labels)
        axes.set_title(title, size=9.5)
    return figure


def _dots(axes: "Axes", samples: Sequence[Sequence[float]], write: Callable[[float], str]) -> None:
    largest, scale = max(value for values in samples for value in values), 1
    if write is duration:
        name, scale = next((unit for unit in _UNITS if largest >= 3 * unit[1]), _UNITS[-1])
        axes.xaxis.set_major_formatter(f"{{x:,g}} {'min' if scale == 60 else name[0]}")
    else:
        axes.xaxis.set_major_formatter(lambda value, _: write(value))
    for position, values in enumerate(samples):
        if values:
            shown, colour = np.array(values) / scale, _colour(position)
            axes.plot(shown, [position] * len(shown), "o", color=colour, alpha=0.6, markersize=5)
            axes.plot(statistics.fmean(shown), position, "|", color="#222222", markersize=11)
    axes.set_ylim(len(samples) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="#e5e5e5")
