"""Host ports: one holder on each node."""

from collections.abc import Hashable, Iterable, Sequence

import attrs
import numpy as np

from batchsched.framework import BoundedFilter, Column, Mask, Nodes, Reads, Tally, Task
from batchsched.model import HostPort, TaskInfo
from batchsched.plugins.rules.peers import Fellows

_ALL_ADDRESSES = ("", "0.0.0.0")


@attrs.frozen
class PortHolders(Tally):
    """A port counts under its address, and under None for those who want it on every address."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [
            ((it.port, it.protocol, address), 1)
            for it in task.info.constraints
            if isinstance(it, HostPort)
            for address in (None, "" if it.address in _ALL_ADDRESSES else it.address)
        ]


@attrs.frozen
class PortsFree(BoundedFilter):
    ports: tuple[HostPort, ...]

    reads = Reads.NODE_LOAD
    order_matters = False

    def passes(self, nodes: Nodes) -> Mask:
        free = np.ones(len(nodes), dtype=bool)
        for it in self.ports:
            for address in (None,) if it.address in _ALL_ADDRESSES else ("", it.address):
                free &= nodes.tally(PortHolders(), (it.port, it.protocol, address)) == 0
        return free

    def traits(self, nodes: Nodes) -> Sequence[Mask]:
        return [self.passes(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        return self.passes(nodes).astype(np.int64)

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        return int(np.count_nonzero(slots))

    @property
    def reason(self) -> str:
        return f"with host port {' or '.join(str(it.port) for it in self.ports)} in use"
