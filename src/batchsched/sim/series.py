"""Step functions of time, built from spans."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.sim.history import History, Span

Floats = NDArray[np.float64]


@attrs.frozen(eq=False)
class Steps:
    """Zero at first, then `levels[i]` from `times[i]` until the next time."""

    times: Floats
    levels: Floats

    @classmethod
    def summing(cls, start: Floats, end: Floats, amounts: Floats) -> "Steps":
        ends = np.isfinite(end)
        times, where = np.unique(np.concatenate([start, end[ends]]), return_inverse=True)
        changes = np.bincount(where, np.concatenate([amounts, -amounts[ends]]), len(times))
        # Thousandths of a GPU do not cancel exactly as floats.
        return cls(times, np.cumsum(changes, dtype=float).round(6))

    def at(self, times: Floats) -> Floats:
        return np.append(0.0, self.levels)[np.searchsorted(self.times, times, side="right")]

    def means(self, edges: Floats) -> Floats:
        """The mean level between each two neighbouring `edges`."""
        times = np.union1d(self.times, edges)
        areas = np.append(0.0, np.cumsum(self.at(times)[:-1] * np.diff(times)))
        return np.asarray(np.diff(areas[np.searchsorted(times, edges)]) / np.diff(edges))

    def mean(self, start: float, end: float) -> float:
        """The mean level, or the level itself if no time has passed."""
        edges = np.array([start, end], dtype=float)
        return float((self.means(edges) if end > start else self.at(edges))[0])

    def peak(self) -> float:
        return float(self.levels.max(initial=0))


@attrs.frozen(eq=False)
class Spans:
    """Spans as columns, with queues and nodes as indexes into the history's."""

    queue: NDArray[np.intp]
    node: NDArray[np.intp]
    start: Floats
    end: Floats
    size: Floats
    cpu: Floats

    @classmethod
    def of(cls, spans: Sequence[Span], history: History) -> "Spans":
        queues = {name: index for index, name in enumerate(history.queues)}
        nodes = {name: index for index, name in enumerate(history.capacity)}
        return cls(
            np.array([queues[span.queue] for span in spans], dtype=np.intp),
            np.array([nodes.get(span.node, -1) for span in spans], dtype=np.intp),
            *np.array([span[2:] for span in spans], dtype=float).reshape(-1, 4).T,
        )

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Spans":
        return Spans(*(column[rows] for column in attrs.astuple(self, recurse=False)))

    def split(self, keys: NDArray[np.intp], count: int) -> list["Spans"]:
        """The spans whose key is 0, then 1, and so on below `count`."""
        order = np.argsort(keys, kind="stable")
        bounds = np.searchsorted(keys[order], np.arange(count + 1))
        return [self[order[bounds[key] : bounds[key + 1]]] for key in range(count)]

    def steps(self, amounts: Floats | None = None) -> Steps:
        return Steps.summing(self.start, self.end, self.size if amounts is None else amounts)
