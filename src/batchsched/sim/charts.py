"""The report's charts. Importing this needs matplotlib."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from batchsched.errors import MissingExtraError
from batchsched.formats.fields import printable
from batchsched.sim.history import History
from batchsched.sim.metrics import by_queue
from batchsched.sim.series import Spans

try:
    import matplotlib
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise MissingExtraError(
        'a report needs matplotlib: run pip install ".[report]" in a clone of batchsched'
    ) from error

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "font.size": 9.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "batchsched",
    "text.parse_math": False,
    "text.usetex": False,
}
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_BINS = 400
_NODE_ROWS = 200
TIME_TICKS = {0: "0", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86400: "1 d"}
TIME_TICKS |= {864_000: "10 d", 8_640_000: "100 d"}


def svg(history: History) -> str:
    """All the charts of one run, as an `<svg>` element."""
    return as_svg(lambda: _figure(history))


def as_svg(draw: Callable[[], Figure]) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE):
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        draw().savefig(text, format="svg", metadata=unsigned)
    return "<svg" + text.getvalue().partition("<svg")[2]


def blank_figure(height: float) -> Figure:
    return Figure(figsize=(10, height), layout="constrained")


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    # Labels are set afterwards, since a legend skips those that begin with an underscore.
    blanks = ["label"] * len(handles)
    legend = figure.legend(handles, blanks, loc="outside upper right", ncols=4, frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(shortened(label))


def _figure(history: History) -> Figure:
    figure = blank_figure(height=10)
    use, backlog, nodes, waits = figure.subplots(4, 1, height_ratios=[3, 2, 3, 2.5])
    held, waited = Spans.of(history.held, history), Spans.of(history.waited, history)
    groups = _queue_groups(history, held)
    timeline = _Timeline(history, list(groups.values()))

    capacity = sum(history.capacity.values())
    timeline.stack(use, held, by_size=True)
    use.axhline(capacity, color="#444444", linewidth=0.8, linestyle="--")
    use.set(title="Use by queue (dashed: capacity)", ylabel=f"{history.unit}s")
    timeline.stack(backlog, waited, by_size=False)
    backlog.set(title="Backlog", ylabel="waiting jobs")
    timeline.nodes(nodes, held)
    _waits(waits, history, list(groups.values()))

    add_legend(figure, [Patch(color=colour) for colour in COLOURS[: len(groups)]], groups)
    return figure


def shortened(label: str) -> str:
    label = printable(label)
    return label if len(label) <= 24 else f"{label[:11]}…{label[-12:]}"


def _queue_groups(history: History, held: Spans) -> dict[str, list[int]]:
    """The queues' indexes by legend label. If colours run out, the smallest share one."""
    names = history.queues
    if len(names) <= len(COLOURS):
        return {name: [index] for index, name in enumerate(names)}
    work = held.size * (np.minimum(held.end, history.end) - held.start)
    ranked = np.argsort(-np.bincount(held.queue, work, len(names)), kind="stable").tolist()
    largest, rest = ranked[: len(COLOURS) - 1], ranked[len(COLOURS) - 1 :]
    return {names[index]: [index] for index in sorted(largest)} | {f"{len(rest)} others": rest}


class _Timeline:
    """The charts that share the time axis. Each shows means over equal slices of it."""

    def __init__(self, history: History, groups: Sequence[Sequence[int]]):
        self._history = history
        self._groups = groups
        length = max(history.end - history.start, 1)
        units = (("days", 86400), ("hours", 3600), ("minutes", 60))
        self._unit, scale = next((u for u in units if length >= 3 * u[1]), ("seconds", 1))
        offsets = np.linspace(0, length, _BINS + 1)
        self._edges, self._shown = history.start + offsets, offsets / scale

    def stack(self, axes: Axes, spans: Spans, *, by_size: bool) -> None:
        floor = np.zeros(_BINS)
        for queues, colour in zip(self._groups, COLOURS, strict=False):
            own = spans[np.isin(spans.queue, queues)]
            top = floor + own.steps(own.size if by_size else np.ones_like(own.size)).means(
                self._edges
            )
            axes.stairs(top, self._shown, baseline=floor, fill=True, color=colour, linewidth=0)
            floor = top
        axes.set_ylim(0, 1.05 * max(floor.max(), by_size * sum(self._history.capacity.values()), 1))
        self._label(axes)

    def nodes(self, axes: Axes, held: Spans) -> None:
        names, sizes = list(self._history.capacity), np.array([*self._history.capacity.values()])
        count = max(1, min(len(names), _NODE_ROWS))
        row_of = np.arange(len(names)) * count // max(1, len(names))
        room = np.bincount(row_of, sizes, count)
        known = held[held.node >= 0]
        rows = [
            spans.steps().means(self._edges) for spans in known.split(row_of[known.node], count)
        ]
        image = axes.imshow(
            np.array(rows) / np.where(room > 0, room, np.nan)[:, None],
            extent=(0, self._shown[-1], max(1, len(names)) - 0.5, -0.5),
            aspect="auto",
            interpolation="none",
            cmap="Greys",
            vmin=0,
            vmax=1,
        )
        ticks = range(0, len(names), -(-max(1, len(names)) // 8))
        axes.set_yticks(ticks, [shortened(names[tick]) for tick in ticks])
        axes.set_title(f"Nodes: share of their {self._history.unit}s in use")
        axes.figure.colorbar(image, ax=axes, format=PercentFormatter(1), pad=0.01, aspect=15)
        self._label(axes)

    def _label(self, axes: Axes) -> None:
        axes.set(xlim=(0, self._shown[-1]), xlabel=self._unit)


def _waits(axes: Axes, history: History, groups: Sequence[Sequence[int]]) -> None:
    jobs, names = by_queue(history.jobs), history.queues
    shares = np.linspace(0, 1, 501)
    longest = 60.0
    for queues, colour in zip(groups, COLOURS, strict=False):
        waits = [job.wait for i in queues for job in jobs[names[i]] if job.wait is not None]
        if waits:
            axes.plot(np.quantile(waits, shares), shares, color=colour, clip_on=False)
            longest = max(longest, *waits)
    axes.set_xscale("symlog", linthresh=10, linscale=0.5)
    ticks = [tick for tick in TIME_TICKS if tick <= longest]
    axes.set_xticks(ticks, [TIME_TICKS[tick] for tick in ticks])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="Share of started jobs that waited at most", xlim=(0, longest), ylim=(0, 1))
    axes.grid(color="#e5e5e5")
