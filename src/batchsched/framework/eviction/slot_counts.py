"""How many tasks of each of many cores the nodes could take, in a few numpy calls for them all."""

from collections.abc import Callable, Sequence

import numpy as np

from batchsched.cluster import Queue
from batchsched.cluster.table import Rows
from batchsched.framework.core.context import Context
from batchsched.framework.core.shapes import Core
from batchsched.framework.core.victim_table import Floats, Reach
from batchsched.framework.eviction.needs import ROUNDING

Amounts = Callable[[str], Floats]
"""The room on each node in a resource."""

_CELLS_AT_ONCE = 1 << 15
"""Larger arrays would not stay in the processor's cache."""
_FEW_CORES = 16


class SlotCounts:
    """Upper bounds for some cores. Methods take positions in that list."""

    def __init__(self, context: Context, cores: Sequence[Core]):
        self._context = context
        demands = {id(core.demand): core.demand for core in cores}
        filters = {core.fixed_filters: core for core in cores}
        demand_number = {key: i for i, key in enumerate(demands)}
        filter_number = {key: i for i, key in enumerate(filters)}
        self._demand_of = np.array([demand_number[id(core.demand)] for core in cores], np.intp)
        self._mask_of = np.array([filter_number[core.fixed_filters] for core in cores], np.intp)
        self._masks = np.ones((len(filters), context.table.size))
        for i, core in enumerate(filters.values()):
            if (allowed := core.allowed(context.books)) is not None:
                self._masks[i] = allowed
        self._per_unit: dict[str, Floats] = {}
        """How many tasks one unit of a resource is enough for; NaN if they ask for none."""
        for name in {name: None for demand in demands.values() for name in demand}:
            amounts = np.array([demand.get(name, np.nan) for demand in demands.values()], float)
            self._per_unit[name] = (1 + ROUNDING) / amounts

    def in_room(self, room: Amounts, cores: Sequence[int]) -> Floats:
        demands, of_core = self._demand_of[cores], np.arange(len(cores))
        if len(cores) > _FEW_CORES:
            demands, of_core = np.unique(demands, return_inverse=True)
        return self._in_all(room, demands)[of_core, self._mask_of[cores]]

    def _in_all(self, room: Amounts, demands: Rows) -> Floats:
        """For each of the demands, and each mask."""
        totals = np.empty((len(demands), len(self._masks)))
        step = max(_CELLS_AT_ONCE // max(self._context.table.size, 1), 1)
        for start in range(0, len(demands), step):
            some = demands[start : start + step, None]
            totals[start : start + step] = self._slots(room, some) @ self._masks.T
        return totals

    def gained(
        self,
        room: Amounts,
        cores: Sequence[int],
        queues: Sequence[Queue],
        ceilings: tuple[float, float],
    ) -> Floats:
        """How many more fit for each core, once its queue's tasks up to those priorities go."""
        table, size = self._context.victim_table(), self._context.table.size
        candidates = table.select(dict.fromkeys(queues, Reach(0, *ceilings)))
        # A cell is one queue's part of one node. A queue's cells lie together.
        cells, of_task = np.unique(candidates.queue * size + candidates.row, return_inverse=True)
        numbers = np.array([table.number_of(queue) for queue in queues])
        first, end = (np.searchsorted(cells, edge * size) for edge in (numbers, numbers + 1))
        asker = np.repeat(np.arange(len(cores)), end - first)
        cell = np.arange(len(asker)) + np.repeat(end - np.cumsum(end - first), end - first)
        rows = cells % max(size, 1)
        usable = np.flatnonzero(self._masks[self._mask_of[cores][asker], rows[cell]])
        asker, cell = asker[usable], cell[usable]
        demands = self._demand_of[cores][asker]
        before = {name: room(name)[rows] for name in self._per_unit}
        after = {
            name: free + np.bincount(of_task, candidates.amounts(name), len(cells))
            for name, free in before.items()
        }
        gain = self._slots(lambda name: after[name][cell], demands)
        gain -= self._slots(lambda name: before[name][cell], demands)
        return np.bincount(asker, gain, len(cores)).astype(float, copy=False)

    def _slots(self, room: Amounts, demands: Rows) -> Floats:
        slots = None
        for name, per_unit in self._per_unit.items():
            each = room(name) * per_unit[demands]
            slots = each if slots is None else np.fmin(slots, each, out=slots)
        assert slots is not None  # every demand has a task slot
        np.floor(np.minimum(np.maximum(slots, 0, out=slots), 2.0**40, out=slots), out=slots)
        return slots
