"""Tables of nodes: batchsched's own columns, and those of Alibaba's openb trace."""

import functools

from batchsched.errors import InputError
from batchsched.formats.limits import MAX_CARDS
from batchsched.formats.traces.jobs import openb_units
from batchsched.formats.traces.table import Layout, Row, Table
from batchsched.formats.traces.workload import GPU, GPU_MODEL, Workload
from batchsched.model import Card, NodeInfo, Resource
from batchsched.model.resource import CPU, MEMORY

MAX_NODES = 1_000_000

_OWN = Layout(
    required=("node", CPU),
    optional=(MEMORY, "gpus", "gpu_model", "count"),
    aliases={"name": "node", "cpus": CPU, "mem": MEMORY, "gpu": "gpus", "model": "gpu_model"},
)
_OPENB = Layout(
    required=("sn", "cpu_milli", "memory_mib", "gpus"),
    optional=("gpu_model",),
    aliases={"gpu": "gpus", "model": "gpu_model"},
)


def read_nodes(text: str, source: str, *, cards: bool) -> Workload:
    """Each node's GPUs are single cards if `cards`, else an amount of the GPU resource."""
    table = Table(text, source, (_OWN, _OPENB))
    nodes: dict[str, NodeInfo] = {}
    for row in table:
        units = row.units(CPU) | row.units(MEMORY) if table.layout is _OWN else openb_units(row)
        gpus = row.count("gpus") or 0
        if gpus > MAX_CARDS:
            raise row.error("gpus", f"must be at most {MAX_CARDS}, got {gpus}")
        model = row.text("gpu_model")
        devices = _numbered_cards(gpus, model) if cards else ()
        allocatable = Resource.from_units(units | ({GPU: gpus} if gpus and not cards else {}))
        labels = {GPU_MODEL: model} if gpus and not cards and model else {}
        for name in _names(row, room=MAX_NODES - len(nodes)):
            if name in nodes:
                raise row.error("", f"the node {name!r} appears twice")
            nodes[name] = NodeInfo(name, allocatable, cards=devices, labels=labels)
    if not nodes:
        raise InputError("holds no nodes", source=source)
    return Workload(list(nodes.values()), dropped=table.dropped, notes=table.notes)


@functools.lru_cache(maxsize=256)
def _numbered_cards(count: int, model: str) -> tuple[Card, ...]:
    return tuple(Card(str(index), model=model) for index in range(count))


def _names(row: Row, room: int) -> list[str]:
    name, count = row.text("node") or row.text("sn"), row.count("count")
    if count is None:
        return [name]
    if count > room:
        raise row.error("count", f"makes more than {MAX_NODES:,} nodes")
    return [f"{name}-{index:0{len(str(count - 1))}}" for index in range(count)]
