"""Whether many equal workers and a few other tasks fit the nodes' resources together.

A node takes some share of the few, and then a known number of workers. So each share costs some
workers' slots on each node, and the gang fits if the few can be shared out among distinct nodes
at a cost that the workers can spare. That is a small dynamic program over shares. With `n` of the
few, only the `n` cheapest nodes for each share need enter it, as the others can occupy no more
than `n - 1`. Where only resources and nodes' descriptions matter, the answer is exact.
"""

import functools
from collections.abc import Sequence

import numpy as np

from batchsched.cluster.table import HUGE, Column, Rows
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.kinds import Kind

MOST_FEW = 7

_NO_FIT = 2**40


class Packing:
    """The last of the kinds are the workers.

    Attributes:
        rows: The nodes that have a slot for any kind.
        workers: For each share of the few and each of `rows`, how many workers fit beside it.
            It is -1 where the share itself does not fit.
    """

    def __init__(self, capacity: Capacity, kinds: Sequence[Kind], slots: Sequence[Column]):
        *few, many = kinds
        self._counts = tuple([len(kind.tasks) for kind in few])
        self._needed = len(many.tasks)
        self.rows = rows = np.flatnonzero(np.logical_or.reduce(slots))
        shares = _shares(self._counts)
        workers = np.tile(slots[-1][rows], (len(shares), 1))
        fits = np.ones(workers.shape, dtype=bool)
        for i in range(len(few)):
            fits &= shares[:, i, None] <= slots[i][rows]
        for resource in {name for kind in few for name in kind.demand}:
            if sum([kind.demand.get(resource, 0) * len(kind.tasks) for kind in kinds]) < HUGE:
                taken = shares @ np.array([kind.demand.get(resource, 0) for kind in few])
                left = np.maximum(capacity.room(resource)[rows], 0) - taken[:, None]
                fits &= left >= 0
                if amount := many.demand.get(resource):
                    np.minimum(workers, left // amount, out=workers)
        for i, j, nodes in capacity.clashes(kinds):
            clash = (shares[:, i, None] > 0) & nodes[rows]
            if j == len(few):
                workers[clash] = 0
            else:
                fits &= ~(clash & (shares[:, j, None] > 0))
        self.workers: Column = np.where(fits, workers, -1)

    def fits(self) -> bool:
        workers, few = self.workers, sum(self._counts)
        spare = int(workers[0].sum()) - self._needed
        costs = np.where(workers < 0, _NO_FIT, workers[0] - workers)
        if len(self.rows) > few:
            cheapest = np.argpartition(costs[1:], few - 1, axis=1)[:, :few]
            costs = costs[:, np.unique(cheapest)]
        shares, rests, starts = _splits(self._counts)
        least = np.full(len(workers), _NO_FIT)
        least[0] = 0
        for on_node in costs.T:
            least = np.minimum.reduceat(least[rests] + on_node[shares], starts)
            if least[-1] <= spare:
                return True
        return False


@functools.lru_cache(maxsize=128)
def _shares(counts: tuple[int, ...]) -> Column:
    """Each choice of up to so many of each kind, from none to all."""
    return np.indices([count + 1 for count in counts]).reshape(len(counts), -1).T


@functools.lru_cache(maxsize=128)
def _splits(counts: tuple[int, ...]) -> tuple[Rows, Rows, Rows]:
    """The ways to split each share in two, and where each share's ways start."""
    shares = _shares(counts)
    wholes, parts = np.nonzero((shares[None] <= shares[:, None]).all(axis=2))
    return parts, wholes - parts, np.searchsorted(wholes, np.arange(len(shares)))
