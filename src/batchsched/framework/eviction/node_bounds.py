"""What making room on each node must at least cost, for all nodes at once."""

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Mask, NodeTable, Rows
from batchsched.framework.core.victim_table import Selection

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
    table: NodeTable, selection: Selection, rows: Mask, demand: Units, *, wide: bool, needed: int
) -> Bounds | None:
    """None if the nodes could not take the `needed` tasks with all of the selection gone.

    With `wide`, a victim on another node may be what turns the task away.
    """
    takes, most = np.where(rows, np.inf, 0), np.inf
    for resource, amount in demand.items():
        columns = table.columns(resource)
        if (largest := float(columns.allocatable.max(initial=0))) < HUGE:
            room = (selection.total(resource) + columns.future) * (1 + _ROUNDING)
            np.minimum(takes, room / float(amount), out=takes)
            most = min(most, largest / amount)
    rows = takes >= 1
    capacity = float(np.floor(takes[rows]).sum())
    if capacity < needed:
        return None
    return Bounds(*_costs(table, selection, rows, demand, wide=wide), capacity, most)


def _costs(
    table: NodeTable, selection: Selection, rows: Mask, demand: Units, *, wide: bool
) -> tuple[Rows, NDArray[np.float64]]:
    victim_table, selected = selection.victim_table, selection.mask
    lowest_anywhere = victim_table.priority[selected].min(initial=np.inf) if wide else np.inf
    chosen = np.flatnonzero(selected & rows[victim_table.row])
    nodes = np.flatnonzero(rows)
    edges = np.searchsorted(victim_table.row[chosen], np.append(nodes, table.size))
    start, end = edges[:-1], edges[1:]
    priority = np.append(victim_table.priority[chosen], np.inf)
    surplus = victim_table.surplus[chosen]

    last, count = start.copy(), np.zeros(len(nodes))
    lacks, breaks = np.zeros(len(nodes), dtype=bool), np.zeros(len(nodes), dtype=bool)
    for resource, amount in demand.items():
        room = table.columns(resource).future[nodes]
        if not (short := room < min(amount, HUGE)).any():
            continue
        held = victim_table.amounts(resource)[chosen]
        running = np.concatenate([[0], np.cumsum(held)])
        lack = np.where(short, float(amount) - room - _ROUNDING * (running[-1] + amount), 0)
        lacks |= short
        last = np.maximum(last, np.searchsorted(running, running[start] + lack) - 1)
        count = np.maximum(count, np.ceil(lack / np.maximum(_highest(held, start, end), 1)))
        spare = np.concatenate([[0], np.cumsum(held * surplus)])
        breaks |= spare[end] - spare[start] < lack

    level = np.where(last < end, priority[np.minimum(last, len(chosen))], np.inf)
    level = np.where(lacks, level, np.minimum(level, lowest_anywhere))
    youngest = _highest(victim_table.started[chosen], start, end)
    count[youngest == np.inf] = 0  # displacing a nominee stops nothing
    costs = np.column_stack([level, breaks, count, np.where(lacks, -youngest, -np.inf)])
    viable = np.flatnonzero(level < np.inf)
    viable = viable[np.lexsort(costs[viable].T[::-1])]
    return nodes[viable], costs[viable]


def _highest(values: NDArray[np.float64], start: Rows, end: Rows) -> NDArray[np.float64]:
    """The maximum of each slice. The slices follow one another, and may be empty."""
    if not len(start):
        return np.zeros(0)
    return np.where(start < end, np.maximum.reduceat(np.append(values, -np.inf), start), 0)
