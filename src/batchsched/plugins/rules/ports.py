"""Host ports: one holder on each node."""

from collections.abc import Hashable, Iterable

import attrs
import numpy as np

from batchsched.framework import Filter, Mask, Nodes, Reads, Tally, Task
from batchsched.model import HostPort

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
class PortsFree(Filter):
    ports: tuple[HostPort, ...]

    reads = Reads.NODE_LOAD

    def passes(self, nodes: Nodes) -> Mask:
        free = np.ones(len(nodes), dtype=bool)
        for it in self.ports:
            for address in (None,) if it.address in _ALL_ADDRESSES else ("", it.address):
                free &= nodes.tally(PortHolders(), (it.port, it.protocol, address)) == 0
        return free

    @property
    def reason(self) -> str:
        return f"with host port {' or '.join(str(it.port) for it in self.ports)} in use"
