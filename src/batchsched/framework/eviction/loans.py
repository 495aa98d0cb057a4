"""Upper bounds on what lenders may lose: their loans, and one last victim each."""

import numpy as np

from batchsched.cluster.table import Mask, Rows
from batchsched.framework.core.victim_table import Floats, Selection


def lendable(candidates: Selection, resource: str, usable: Mask) -> tuple[Floats, float]:
    """On each of the `usable` nodes, and on all of them together."""
    loans, size = candidates.loans[resource], len(usable)
    helpful = np.flatnonzero(usable[candidates.row] & (candidates.amounts(resource) > 0))
    amounts, row = candidates.amounts(resource)[helpful], candidates.row[helpful]
    job, queue = candidates.job[helpful], candidates.queue[helpful]
    cells, cell = np.unique(queue * size + row, return_inverse=True)
    part = np.unique(job * size + row, return_inverse=True)[1]
    on_nodes = _bounded(amounts, part, cell, loans[cells // size])
    in_all = float(_bounded(amounts, job, queue, loans).sum())
    return np.bincount(cells % size, on_nodes, size).astype(float, copy=False), in_all


def _bounded(amounts: Floats, victim: Rows, group: Rows, loans: Floats) -> Floats:
    """For each group of tasks, whose last victim may be its largest."""
    largest = np.zeros(len(loans))
    np.maximum.at(largest, group, np.bincount(victim, amounts)[victim])
    return np.minimum(np.bincount(group, amounts, len(loans)), loans - 1 + largest)
