"""What making room on each node must at least cost, for all nodes at once."""

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Mask, NodeTable, Rows
from batchsched.framework.eviction.holders import Holders

_ROUNDING = 1e-12


@attrs.frozen
class Bounds:
    """The nodes where eviction might help, most promising first.

    `costs` bound the first four parts of each one's cost. `capacity` bounds how many such tasks
    they could take in all, and `most` how many any one node could.
    """

    rows: Rows
    costs: NDArray[np.float64]
    capacity: float
    most: float


def bound(
    table: NodeTable, holders: Holders, selected: Mask, rows: Mask, demand: Units, *, wide: bool
) -> Bounds:
    """With `wide`, a victim on another node may be what turns the task away."""
    lowest_anywhere = holders.priority[selected].min(initial=np.inf) if wide else np.inf
    chosen = np.flatnonzero(selected & rows[holders.row])
    nodes = np.flatnonzero(rows)
    edges = np.searchsorted(holders.row[chosen], np.append(nodes, table.size))
    start, end = edges[:-1], edges[1:]
    priority = np.append(holders.priority[chosen], np.inf)
    surplus = holders.surplus[chosen]

    last, count = start.copy(), np.zeros(len(nodes))
    lacks, breaks = np.zeros(len(nodes), dtype=bool), np.zeros(len(nodes), dtype=bool)
    takes, most = np.full(len(nodes), np.inf), np.inf
    for resource, amount in demand.items():
        columns = table.columns(resource)
        room = columns.future[nodes].astype(float)
        room[room >= HUGE] = np.inf
        most = min(most, float(columns.allocatable.max(initial=0)) / min(amount, HUGE))
        held = holders.amounts(resource)[chosen]
        running = np.concatenate([[0], np.cumsum(held)])
        slack = _ROUNDING * (running[-1] + amount)
        takes = np.minimum(takes, (room + running[end] - running[start] + slack) // amount)
        if not (short := columns.future[nodes] < min(amount, HUGE)).any():
            continue
        lack = np.where(short, amount - room - slack, 0)
        lacks |= short
        last = np.maximum(last, np.searchsorted(running, running[start] + lack) - 1)
        count = np.maximum(count, np.ceil(lack / np.maximum(_highest(held, start, end), 1)))
        spare = np.concatenate([[0], np.cumsum(held * surplus)])
        breaks |= spare[end] - spare[start] < lack

    level = np.where(last < end, priority[np.minimum(last, len(chosen))], np.inf)
    level = np.where(lacks, level, np.minimum(level, lowest_anywhere))
    youngest = _highest(holders.started[chosen], start, end)
    count[youngest == np.inf] = 0  # displacing a nominee stops nothing
    costs = np.column_stack([level, breaks, count, np.where(lacks, -youngest, -np.inf)])
    viable = np.flatnonzero((level < np.inf) & (takes >= 1))
    viable = viable[np.lexsort(costs[viable].T[::-1])]
    return Bounds(nodes[viable], costs[viable], float(np.maximum(takes, 0).sum()), most)


def _highest(values: NDArray[np.float64], start: Rows, end: Rows) -> NDArray[np.float64]:
    """The maximum of each slice. The slices follow one another, and may be empty."""
    if not len(start):
        return np.zeros(0)
    return np.where(start < end, np.maximum.reduceat(np.append(values, -np.inf), start), 0)
