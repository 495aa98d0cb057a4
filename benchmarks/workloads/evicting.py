"""Workloads on a cluster whose every GPU is busy. Counts in docstrings are for 5,000 nodes."""

from typing import Any

from batchsched.model import NodeAffinity, Resource, Selector

from .base import Outcome, Workload
from .draft import GPU, ONE_GPU, RACK_SIZE, Draft

URGENT = 1_000_000


def preempt(draft: Draft) -> Workload:
    """1,000 urgent tasks in gangs of 8 each displace two of low priority."""
    for node in draft.add_nodes():
        draft.add_running(node, [ONE_GPU] * 8, priority=10)
    return _with_claimants(draft, "preempt", priority=URGENT)


def reclaim(draft: Draft) -> Workload:
    """1,000 tasks in gangs of 8 each displace two of the queue that holds everything."""
    borrower, owner = draft.add_queues(2)
    for node in draft.add_nodes():
        draft.add_running(node, [ONE_GPU] * 8, queue=borrower)
    return _with_claimants(draft, "reclaim", queue=owner)


def unique_victims(draft: Draft) -> Workload:
    """`preempt`, but each of the 40,000 running tasks has its own job, priority and shape."""
    ranks = draft.random.sample(range(8 * draft.size), 8 * draft.size)
    for node in draft.add_nodes():
        for _ in range(8):
            rank = ranks.pop()
            less = Resource(cpu=f"{rank % 4000}m", memory=rank * 2**16)
            draft.add_running(node, [ONE_GPU - less], priority=rank)
    return _with_claimants(draft, "preempt", priority=URGENT)


def hopeless(draft: Draft) -> Workload:
    """2,500 starving jobs that no eviction helps, as only two GPUs a node can be freed.

    Most need four on a node. Every tenth needs two on each of more nodes than its rack has, which
    shows only once its other tasks have found victims.
    """
    queues = draft.add_queues(2)
    for node in draft.add_nodes():
        draft.add_running(node, [ONE_GPU] * 6, queue=queues[0], preemptable=False)
        draft.add_running(node, [ONE_GPU] * 2, queue=queues[0])
    for index in range(draft.demand // 2):
        base = Resource(cpu=draft.random.randint(1, 16), memory=f"{draft.random.randint(1, 64)}Gi")
        fields: dict[str, Any] = {"queue": draft.random.choice(queues), "priority": URGENT}
        if index % 10:
            draft.add_waiting([base + Resource({GPU: 4})] * 2, **fields)
        else:
            rack = Selector({"rack": f"rack-{draft.random.randrange(draft.size // RACK_SIZE)}"})
            requests = [base + Resource({GPU: 2})] * (RACK_SIZE + 1)
            draft.add_waiting(requests, {"constraints": [NodeAffinity(rack)]}, **fields)
    return Workload(draft.objects, Outcome(), evicting_actions=["preempt", "reclaim"])


def _with_claimants(draft: Draft, action: str, **fields: Any) -> Workload:
    for size in draft.gang_sizes([8], draft.demand // 5):
        requests = [ONE_GPU * 2] * size
        minimum = requests[0] * size if action == "reclaim" else None
        draft.add_waiting(requests, min_resources=minimum, **fields)
    expected = Outcome(pipelined=draft.waiting, evictions=2 * draft.waiting)
    return Workload(draft.objects, expected, evicting_actions=[action])
