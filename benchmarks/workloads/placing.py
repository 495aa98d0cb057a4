"""Workloads that evict nobody. Counts in docstrings are for 5,000 nodes."""

from collections.abc import Sequence

from batchsched.model import (
    NodeAffinity,
    Resource,
    Selector,
    Spread,
    TaskAffinity,
    TaskAntiAffinity,
)

from . import audits
from .base import Outcome, Workload
from .draft import GPU, HOSTNAME, MACHINE, ONE_GPU, POOLS, SMALL, Draft


def gangs(draft: Draft) -> Workload:
    """10,000 equal tasks in gangs of 16, on an empty cluster."""
    draft.add_nodes()
    for size in draft.gang_sizes([16], 2 * draft.demand):
        draft.add_waiting([ONE_GPU] * size)
    return Workload(draft.objects, Outcome(draft.waiting))


def mixed(draft: Draft) -> Workload:
    """50,000 tasks run in ten queues; 10,000 wait, in jobs of many sizes and shapes."""
    add_mixed(draft, draft.add_queues(10))
    return Workload(draft.objects, Outcome(draft.waiting))


def add_mixed(draft: Draft, queues: Sequence[str], devices: Sequence[str] = ()) -> None:
    """Add the nodes and jobs of `mixed`. Each waiting job also asks for some of `devices`."""
    random = draft.random
    for index, node in enumerate(draft.add_nodes(MACHINE + Resource(dict.fromkeys(devices, 64)))):
        draft.add_running(node, [SMALL] * 10, queue=queues[index % len(queues)])
    # A gang that is large for its pool might not fit, and the outcome would depend on the seed.
    sizes = [min(size, draft.demand // 10) for size in (1, 1, 1, 2, 4, 8, 32)]
    for size in draft.gang_sizes(sizes, 2 * draft.demand):
        amounts = {"cpu": random.randint(1, 16), "memory": random.randint(1, 64) * 2**30}
        if gpus := random.choice([0, 0, 1, 2, 4]):
            amounts[GPU] = gpus
        amounts |= dict.fromkeys(random.sample(devices, min(5, len(devices))), 1)
        pool = NodeAffinity(Selector({"pool": f"pool-{random.randrange(POOLS)}"}))
        draft.add_waiting(
            [Resource(amounts)] * size,
            {"constraints": [pool] if random.random() < 0.3 else []},
            min_available=size - random.choice([0, size // 2]),
            queue=random.choice(queues),
            priority=random.choice([10, 100]),
        )


def spread(draft: Draft) -> Workload:
    """5,000 tasks in gangs of 16 that want a node for each member, on an empty cluster."""
    draft.add_nodes()
    requests = Resource(cpu=8, memory="64Gi")
    for index, size in enumerate(draft.gang_sizes([16], draft.demand)):
        labels = {"app": f"app-{index}"}
        apart = TaskAntiAffinity(Selector(labels), topology_key=HOSTNAME)
        draft.add_waiting([requests] * size, {"labels": labels, "constraints": [apart]})
    return Workload(draft.objects, Outcome(draft.waiting), audits.gangs_are_apart)


def backlog(draft: Draft, beside: Sequence[Resource] = ()) -> Workload:
    """Each node has one GPU free, and 10,000 tasks wait for two. Tasks `beside` run on each too."""
    for node in draft.add_nodes():
        draft.add_running(node, [*[ONE_GPU] * 7, *beside])
    for size in draft.gang_sizes([8], 2 * draft.demand):
        requests = Resource({GPU: 2}, cpu=draft.random.randint(1, 16), memory="16Gi")
        draft.add_waiting([requests] * size)
    return Workload(draft.objects, Outcome())


def crowded(draft: Draft) -> Workload:
    """`backlog` with 50,000 tasks running."""
    return backlog(draft, beside=[SMALL] * 3)


def unique_shapes(draft: Draft) -> Workload:
    """`gangs`, but no two tasks ask for the same."""
    draft.add_nodes()
    for size in draft.gang_sizes([16], 2 * draft.demand):
        serials = range(draft.waiting, draft.waiting + size)
        draft.add_waiting([ONE_GPU - Resource(memory=serial * 2**16) for serial in serials])
    return Workload(draft.objects, Outcome(draft.waiting))


def many_queues(draft: Draft) -> Workload:
    """`mixed` in 1,000 queues."""
    add_mixed(draft, draft.add_queues(draft.size // 5))
    return Workload(draft.objects, Outcome(draft.waiting))


def giant_gang(draft: Draft) -> Workload:
    """One gang of 10,000 tasks."""
    draft.add_nodes()
    draft.add_waiting([ONE_GPU] * (2 * draft.demand))
    return Workload(draft.objects, Outcome(draft.waiting))


def many_resources(draft: Draft) -> Workload:
    """`mixed` on nodes that list 50 resources."""
    devices = [f"example.com/device-{index}" for index in range(50 - len(MACHINE))]
    add_mixed(draft, draft.add_queues(10), devices)
    return Workload(draft.objects, Outcome(draft.waiting))


def zone_affinity(draft: Draft) -> Workload:
    """`gangs` that must be level across zones, and prefer a pool and their own racks."""
    draft.add_nodes()
    for index, size in enumerate(draft.gang_sizes([16], 2 * draft.demand)):
        labels = {"app": f"app-{index}"}
        constraints = [
            Spread(Selector(labels), topology_key="zone"),
            TaskAffinity(Selector(labels), topology_key="rack", weight=50),
            NodeAffinity(Selector({"pool": f"pool-{index % POOLS}"}), weight=20),
        ]
        draft.add_waiting([ONE_GPU] * size, {"labels": labels, "constraints": constraints})
    return Workload(draft.objects, Outcome(draft.waiting), audits.zones_are_level)
