"""What making room on each node must at least cost, for all nodes at once."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.amounts import Units
from batchsched.cluster.table import HUGE, Mask, Rows
from batchsched.framework.core.context import Context
from batchsched.framework.core.victim_table import UNISSUED_RANK, Floats, Selection
from batchsched.framework.eviction.loans import lendable
from batchsched.framework.eviction.needs import ROUNDING, Room
from batchsched.model.resource import SLOTS


class Bounds(NamedTuple):
    """The nodes where eviction might help, most promising first, and the least that each costs."""

    rows: Rows
    costs: NDArray[np.float64]


def node_bounds(
    context: Context,
    candidates: Selection,
    rows: Mask,
    demand: Units,
    barred: Collection[str],
    *,
    whole_gangs: bool,
    from_afar: bool,
) -> Bounds:
    """With `from_afar`, a task on another node may be all that turns the newcomer away."""
    table = context.table
    rows = rows & (Room(context, candidates, barred).slots(demand) >= 1)
    for resource in demand.keys() & candidates.loans.keys():
        lack = (float(demand[resource]) - table.columns(resource).future) * (1 - ROUNDING)
        if (doubtful := rows & (lack > candidates.loans[resource].min())).any():
            rows &= ~doubtful | (lendable(candidates, resource, doubtful)[0] >= lack)
    chosen = np.flatnonzero(rows[candidates.row])
    if not len(chosen) and not from_afar:
        return Bounds(chosen, np.zeros((0, 6)))
    gang_size, candidates = candidates.gang_sizes(chosen), candidates.where(chosen)
    chosen = np.lexsort((candidates.priority, candidates.rank, candidates.row))
    row, gang_size = candidates.row[chosen], gang_size[chosen]
    if not from_afar:
        rows = np.bincount(row, minlength=table.size) > 0
    nodes = np.flatnonzero(rows)
    edges = np.searchsorted(row, np.append(nodes, table.size))
    start, end = edges[:-1], edges[1:]

    last, count, size = start.copy(), np.zeros(len(nodes)), np.zeros(len(chosen))
    lacks, breaks = np.zeros(len(nodes), dtype=bool), np.zeros(len(nodes), dtype=bool)
    for resource, amount in demand.items():
        held = candidates.amounts(resource)[chosen]
        if resource != SLOTS and context.total.get(resource):
            size += held / float(context.total[resource])
        room = table.columns(resource).future[nodes]
        if not (short := room < min(amount, HUGE)).any():
            continue
        running = np.concatenate([[0], np.cumsum(held)])
        lack = np.where(short, float(amount) - room - ROUNDING * (running[-1] + amount), 0)
        lacks |= short
        last = np.maximum(last, np.searchsorted(running, running[start] + lack) - 1)
        count = np.maximum(count, np.ceil(lack / np.maximum(_highest(held, start, end), 1)))
        spare = np.concatenate([[0], np.cumsum(held * (gang_size == 0))])
        breaks |= spare[end] - spare[start] < lack

    ranks = np.append(candidates.rank[chosen], UNISSUED_RANK)
    priorities = np.append(candidates.priority[chosen], -np.inf)
    last = np.where(last < end, last, len(chosen))
    rank = ranks[last]
    # Once a later rank is needed, the priorities within it are the only certain ones.
    earlier = (ranks[start] != rank) & (start < end)
    level = np.where(earlier, -_highest(-priorities[:-1], start, end), priorities[last])
    if from_afar:
        rank, level = np.where(lacks, rank, UNISSUED_RANK), np.where(lacks, level, -np.inf)
    amount_held = count * -_highest(-size, start, end)
    youngest = _highest(candidates.started[chosen], start, end)
    count[youngest == np.inf] = 0  # displacing a nominee stops nothing
    if whole_gangs:
        smallest = -_highest(np.where(gang_size > 0, -gang_size, -np.inf), start, end)
        count = np.where(breaks, np.maximum(count, smallest), count)
    order = np.lexsort((-youngest, amount_held.round(9), count, breaks, level, rank))
    nothing = np.zeros(len(nodes))
    costs = np.column_stack([rank, level, nothing, nothing, breaks, count])
    return Bounds(nodes[order], costs[order])


def _highest(values: Floats, start: Rows, end: Rows) -> Floats:
    """The maximum of each slice. The slices follow one another, and may be empty."""
    if not len(start):
        return np.zeros(0)
    return np.where(start < end, np.maximum.reduceat(np.append(values, -np.inf), start), 0)
