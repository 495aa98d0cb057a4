"""A real cluster: Alibaba's cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023)."""

import csv
import math

from batchsched.model import NodeInfo, Resource

from ..settings import trace_path
from . import audits
from .base import Workload
from .draft import GPU, Draft


def openb(draft: Draft) -> Workload:
    """All 8,152 tasks of the trace at once on its 1,523 nodes, with part GPUs rounded up.

    For a smaller size, nodes and tasks are thinned out alike.
    """
    nodes = _read("openb_node_list_all_node.csv")
    step = math.ceil(len(nodes) / draft.size)
    for row in nodes[::step]:
        draft.objects.append(NodeInfo(row["sn"], _amounts(row, "gpu") + Resource(pods=110)))
    for row in _read("openb_pod_list_default.csv")[::step]:
        draft.add_waiting([_amounts(row, "num_gpu")])
    return Workload(draft.objects, None, audits.nothing_more_fits)


def _read(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(trace_path(f"openb/{name}").read_text("utf-8").splitlines()))


def _amounts(row: dict[str, str], gpu_column: str) -> Resource:
    cpu, memory = row["cpu_milli"] + "m", row["memory_mib"] + "Mi"
    return Resource({"cpu": cpu, "memory": memory, GPU: row[gpu_column]}).positive()
