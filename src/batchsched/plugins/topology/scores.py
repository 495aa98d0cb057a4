"""How full domains are, and how close nodes are to the tasks that a job has placed."""

import functools
from collections.abc import Callable, Hashable, Iterable

import attrs
import numpy as np

from batchsched.cluster import TaskStatus
from batchsched.framework import Job, Nodes, Reads, Scorer, Scores, Subgroup, Tally, Task
from batchsched.plugins.topology.network import Floats, Network

Parts = tuple[tuple[str, int, int], ...]
"""The name, the amount requested and the weight of each resource that counts."""

HOLDING = (TaskStatus.BOUND, TaskStatus.PIPELINED)

_STEEPEST = 64
"""Tiers further above the lowest weigh as this one does, so that no power overflows."""


@attrs.frozen
class Members(Tally):
    """The tasks of each job and subgroup that has a topology."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        job, group = task.job, task.subgroup
        if job is None or (job.info.topology is None and group is None):
            return ()
        return ((job, 1),) if group is None else ((job, 1), (group, 1))


MEMBERS = Members()


def fill(network: Network, nodes: Nodes, parts: Parts, used: Callable[[str], Floats]) -> Floats:
    """The weighted mean of how full each domain would be; 0 if it would overflow."""
    total, fits = np.zeros(len(network.domains)), np.ones(len(network.domains), dtype=bool)
    for resource, amount, weight in parts:
        wanted = used(resource) + float(amount)
        capacity = network.capacity(resource, nodes.allocatable)
        fits &= wanted <= capacity
        total += weight * wanted / np.maximum(capacity, 1)
    return total * fits / max(sum([weight for _, _, weight in parts]), 1)


@attrs.frozen
class InFullDomains(Scorer):
    """The mean fill of a node's domains. Each tier counts `fading` times as much as the last."""

    network: Network
    parts: Parts
    fading: float
    points: int

    reads = Reads.ALL_NODES

    def score(self, nodes: Nodes) -> Scores:
        network = self.network
        full = fill(network, nodes, self.parts, lambda name: network.sums(nodes.used(name)))
        # A tier in which a node has no domain counts as full, so this sums what is empty.
        empty = (1 - full) * _weights(network, self.fading)
        return (self.points * (1 - network.total_around(empty)))[network.cell_of]


@functools.lru_cache(maxsize=4)
def _weights(network: Network, fading: float) -> Floats:
    steps = [min(tier - network.tiers[0], _STEEPEST) for tier in network.tiers]
    powers = float(fading) ** np.arange(steps[-1] + 1)
    weights: Floats = powers[steps] / powers.sum()
    return weights


@attrs.frozen
class NearMembers(Scorer):
    """How low the domain is that a node shares with all that a job or subgroup has placed.

    The closest nodes also gain the fraction of its tasks that their lowest domain has.
    """

    network: Network
    whose: Job | Subgroup
    size: int
    points: int

    reads = Reads.ALL_NODES

    def score(self, nodes: Nodes) -> Scores:
        network = self.network
        by_cell = network.cell_sums(nodes.tally(MEMBERS, self.whose, terminating=False))
        members, placed = network.sums_of_cells(by_cell), by_cell.sum()
        if not placed:
            return np.zeros(len(nodes))
        lowness = _lowness(network)
        in_leaf = lowness == 1
        closeness = network.highest_around(lowness * (members == placed))
        closeness *= network.highest_around(in_leaf.astype(float))
        presence = network.highest_around(members * in_leaf) / self.size
        best = closeness[network.cell_of[nodes.candidates]].max(initial=0)
        scores: Floats = self.points * (closeness + presence * (closeness == best))
        return scores[network.cell_of]


@functools.lru_cache(maxsize=4)
def _lowness(network: Network) -> Floats:
    """1 for a domain of the lowest tier, down to 0 for the whole cluster."""
    height = network.top - network.tiers[0]
    return np.array([(network.top - tier) / height for tier in network.tiers])
