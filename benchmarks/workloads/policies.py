"""Workloads for plugins beyond the shipped tiers. Counts in docstrings are for 5,000 nodes."""

from collections import defaultdict

import attrs

from batchsched import Cluster
from batchsched.model import (
    Card,
    CardRequest,
    Device,
    DeviceClaim,
    DeviceRequest,
    HyperNodeInfo,
    QueueInfo,
    Resource,
    Topology,
)

from . import audits
from .base import Outcome, Workload, require
from .draft import GPU, MACHINE, ONE_GPU, RACK_SIZE, Draft
from .placing import add_mixed

FAN_OUT = 10


def queue_tree(draft: Draft) -> Workload:
    """`mixed` under a capacity tree of 1,000 queues, each deserving a tenth of its parent."""
    whole = (MACHINE * draft.size).units
    queues: list[QueueInfo] = []
    for index in range(max(2 * FAN_OUT, draft.size // 5)):
        parent = queues[index // FAN_OUT - 1] if index >= FAN_OUT else None
        above = parent.deserved.units if parent else whole
        tenth = {name: above[name] // FAN_OUT for name in ("cpu", "memory", GPU)}
        queues.append(
            QueueInfo(
                f"queue-{index}",
                parent=parent.name if parent else None,
                deserved=Resource.from_units(tenth),
            )
        )
    draft.objects += queues
    parents = {queue.parent for queue in queues}
    add_mixed(draft, [queue.name for queue in queues if queue.name not in parents])
    capacity = {"name": "capacity", "enableHierarchy": True}
    return Workload(draft.objects, Outcome(draft.waiting), queue_plugin=capacity)


def topology(draft: Draft) -> Workload:
    """10,000 tasks in gangs that must each fit a rack or, if too large for one, ten racks."""
    racks: dict[str, list[str]] = defaultdict(list)
    for index, node in enumerate(draft.add_nodes()):
        racks[f"rack-{index // RACK_SIZE}"].append(node)
    block_of = {rack: f"block-{index // FAN_OUT}" for index, rack in enumerate(racks)}
    blocks: dict[str, list[str]] = defaultdict(list)
    for rack, block in block_of.items():
        blocks[block].append(rack)
    draft.objects += [HyperNodeInfo(name, tier=1, nodes=nodes) for name, nodes in racks.items()]
    draft.objects += [HyperNodeInfo(name, tier=2, children=held) for name, held in blocks.items()]
    draft.objects.append(HyperNodeInfo("spine", tier=3, children=list(blocks)))
    for size in draft.gang_sizes([4, 8, 8, 16, 16, 16, 32, 96], 2 * draft.demand):
        draft.add_waiting([ONE_GPU * 2] * size, topology=Topology(1 if size <= 32 else 2))

    def gangs_are_close(cluster: Cluster) -> None:
        for job, used in audits.tasks_per_domain(cluster, "rack").items():
            in_one_rack = cluster.jobs[job].info.topology == Topology(1)
            domains = set(used) if in_one_rack else {block_of[rack] for rack in used}
            require(len(domains) == 1, f"{job} spans {sorted(domains)}")

    plugins = ["network-topology-aware"]
    return Workload(draft.objects, Outcome(draft.waiting), gangs_are_close, more_plugins=plugins)


def shared_cards(draft: Draft) -> Workload:
    """10,000 tasks in small jobs, each packed onto part of one of 40,000 cards."""
    random = draft.random
    draft.add_nodes(cards=[Card(f"card-{index}", memory=80_000) for index in range(8)])
    for size in draft.gang_sizes([1, 1, 1, 2, 4, 8], 2 * draft.demand):
        requests = Resource(cpu=random.randint(1, 8), memory=f"{random.randint(1, 32)}Gi")
        part = CardRequest(fraction=random.choice([0.1, 0.2, 0.25, 0.5, 0.75]))
        draft.add_waiting([requests] * size, {"card_requests": [part]})
    arguments = {
        "deviceshare.VGPUEnable": True,
        "deviceshare.SchedulePolicy": "binpack",
        "deviceshare.ScheduleWeight": 10,
    }
    plugins = [{"name": "deviceshare", "arguments": arguments}]
    return Workload(
        draft.objects, Outcome(draft.waiting), audits.cards_are_held, more_plugins=plugins
    )


def claimed_devices(draft: Draft) -> Workload:
    """`gangs`, with each GPU a device that a task claims."""
    draft.add_nodes(_without_gpus(MACHINE))
    for index, node in enumerate(draft.objects):
        names = [f"gpu.example.com/{node.name}/gpu-{card}" for card in range(8)]
        devices = [Device(name, ["gpu"], attributes={"uuid": name}) for name in names]
        draft.objects[index] = attrs.evolve(node, devices=devices)
    each = {"device_claims": (DeviceClaim("gpu", [DeviceRequest("gpu")]),)}
    for size in draft.gang_sizes([16], 2 * draft.demand):
        draft.add_waiting([_without_gpus(ONE_GPU)] * size, each)
    return Workload(draft.objects, Outcome(draft.waiting), audits.devices_are_held_once)


def _without_gpus(amounts: Resource) -> Resource:
    return Resource({name: amount for name, amount in amounts.items() if name != GPU})
