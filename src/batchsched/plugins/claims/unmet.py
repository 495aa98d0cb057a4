"""The filter for a claim that no node can meet."""

import attrs
import numpy as np

from batchsched.framework import Filter, Mask, Nodes, Reads


@attrs.frozen
class Unmet(Filter):
    problem: str

    reads = Reads.NODE_DESCRIPTION

    @property
    def reason(self) -> str:
        return f"ruled out, as {self.problem}"

    def passes(self, nodes: Nodes) -> Mask:
        return np.zeros(len(nodes), dtype=bool)
