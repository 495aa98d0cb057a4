"""Counted resources that belong to no node.

Each node offers all that there is, so that its columns never rule a task out. This filter then
counts what the tasks of all nodes hold, and shows the eviction planner who they are.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Tally, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import Column, Mask
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import BoundedFilter, Fellows, Filter, Reads
from batchsched.model import TaskInfo
from batchsched.model.quantity import format_units


def filters_for(demand: Units, cluster_wide: Units) -> Iterator[Filter]:
    for name in sorted(cluster_wide.keys() & demand.keys()):
        yield _Available(name, demand[name], cluster_wide[name])


@attrs.frozen
class _InUse(Tally):
    resource: str

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(None, task.demand[self.resource])] if self.resource in task.demand else ()


@attrs.frozen
class _Available(BoundedFilter):
    resource: str
    amount: int
    total: int

    reads = Reads.ALL_NODES
    awaits_room = True
    order_matters = False

    @property
    def reason(self) -> str:
        amount, total = (format_units(self.resource, n) for n in (self.amount, self.total))
        return (
            f"of no use, as fewer than {amount} of the cluster's {total} {self.resource} are free"
        )

    def _free(self, nodes: Nodes) -> int:
        return self.total - nodes.tally_sum(_InUse(self.resource), None)

    def passes(self, nodes: Nodes) -> Mask:
        return np.full(len(nodes), self.amount <= self._free(nodes))

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return ()

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        return max(self.total if evicting else self._free(nodes), 0) // self.amount
