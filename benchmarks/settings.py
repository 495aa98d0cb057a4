"""What the environment decides: the size of the cluster, and where traces are."""

import os
from pathlib import Path

FULL_SIZE = 5000
SMALLEST_SIZE = 40
"""With fewer nodes, some workloads' gangs no longer fit."""


class MissingTraceError(NotImplementedError):
    """A trace is not at hand. asv skips a benchmark whose setup raises NotImplementedError."""


def parse_node_count(text: str) -> int:
    """The number of nodes that `text` asks for."""
    if not text.isdecimal() or int(text) < SMALLEST_SIZE:
        raise ValueError(f"expected {SMALLEST_SIZE} or more nodes, got {text!r}")
    return int(text)


def node_count() -> int:
    """How many nodes to benchmark on: BATCHSCHED_NODES, else the full size."""
    try:
        return parse_node_count(os.environ.get("BATCHSCHED_NODES") or str(FULL_SIZE))
    except ValueError as error:
        raise ValueError(f"BATCHSCHED_NODES: {error}") from None


def trace_path(name: str) -> Path:
    """The file `name` in the folder BATCHSCHED_TRACES."""
    folder = os.environ.get("BATCHSCHED_TRACES")
    if not folder or not Path(folder, name).is_file():
        raise MissingTraceError(f"set BATCHSCHED_TRACES to a folder that holds {name}")
    return Path(folder, name)
