"""Keeping tasks level across zones, racks or nodes."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import BoundedFilter, Column, Filter, Mask, Nodes, Reads, Scorer, Scores
from batchsched.model import NodeAffinity, Spread, TaskInfo, Toleration
from batchsched.plugins.rules.description import MatchesNodeAffinity, Tolerable
from batchsched.plugins.rules.peers import Fellows, PeerSelector, count, domain_traits


@attrs.frozen(cache_hash=True)
class _Eligible:
    """The nodes that have all the label `keys` and pass the `filters`."""

    keys: tuple[str, ...]
    filters: tuple[Filter, ...] = ()

    def __call__(self, nodes: Nodes) -> Mask:
        masks = [*map(nodes.has_label, self.keys), *(it.passes(nodes) for it in self.filters)]
        eligible: Mask = np.logical_and.reduce(masks)
        return eligible


@attrs.frozen(cache_hash=True)
class SpreadTerm:
    """One spread constraint of a task, with all that it needs to know of that task."""

    spread: Spread
    pick: PeerSelector
    eligible: _Eligible
    counts_itself: bool

    def sums(self, nodes: Nodes) -> NDArray[Any]:
        peers = count(nodes, (self.pick,), terminating=False) * nodes.fixed(self.eligible)
        return nodes.domain_sum(peers, self.spread.topology_key)


def levels(task: TaskInfo, *, required: bool) -> tuple[SpreadTerm, ...]:
    constraints = task.constraints
    spreads = [it for it in constraints if isinstance(it, Spread) and it.required == required]
    if not spreads:
        return ()
    keys = tuple(spread.topology_key for spread in spreads)
    affinities = [it for it in constraints if isinstance(it, NodeAffinity) and it.weight is None]
    selected = tuple(map(MatchesNodeAffinity, affinities))
    tolerable = (Tolerable(tuple(it for it in constraints if isinstance(it, Toleration))),)
    return tuple(
        SpreadTerm(
            it,
            PeerSelector(it.selector, (task.namespace,)),
            _Eligible(keys, selected * it.honor_affinity + tolerable * it.honor_taints),
            it.selector.matches(task.labels),
        )
        for it in spreads
    )


def _domain_count(nodes: Nodes, key: str, among: Mask) -> int:
    return int(np.count_nonzero(np.bincount(nodes.domains(key)[among])))


@attrs.frozen
class HasSpreadKey(Filter):
    key: str

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.has_label(self.key)

    @property
    def reason(self) -> str:
        return f"without the label {self.key} that its topology spread needs"


@attrs.frozen(cache_hash=True)
class WithinSkew(BoundedFilter):
    level: SpreadTerm

    reads = Reads.ALL_NODES

    def passes(self, nodes: Nodes) -> Mask:
        level, spread = self.level, self.level.spread
        sums, eligible = level.sums(nodes), nodes.fixed(level.eligible)
        few = spread.min_domains > 1 and (
            _domain_count(nodes, spread.topology_key, eligible) < spread.min_domains
        )
        counted = sums[eligible]
        emptiest = 0 if few or not len(counted) else counted.min()
        within: Mask = sums <= emptiest + spread.max_skew - level.counts_itself
        return within

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        level = self.level
        domains = domain_traits(nodes, level.spread.topology_key)
        return [domains, level.sums(nodes).astype(np.int64), nodes.fixed(level.eligible)]

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int | None:
        """No domain gets further than the skew above what the poorest one can reach."""
        level, spread = self.level, self.level.spread
        eligible = nodes.fixed(level.eligible)
        if not level.counts_itself or not eligible.any() or slots[~eligible].any():
            return None
        domains = nodes.domains(spread.topology_key)[eligible]
        exists = np.bincount(domains) > 0
        room = np.bincount(domains, slots[eligible])[exists]
        peers = count(nodes, (level.pick,), terminating=False)
        held = np.bincount(domains, peers[eligible])[exists]
        floor = 0.0
        if len(room) >= spread.min_domains:
            # Fellows that it counts can lift the poorest domains, like water poured in.
            counted = level.pick.includes
            lift = sum([n for info, n in fellows if counted(info.namespace, info.labels, {})])
            poured = np.cumsum(np.sort(held + room)) + lift
            floor = (poured // np.arange(1, len(room) + 1)).min()
        return int(np.clip(floor + spread.max_skew - held * (not evicting), 0, room).sum())

    @property
    def reason(self) -> str:
        spread = self.level.spread
        return (
            f"beyond the skew of {spread.max_skew} of its topology spread by {spread.topology_key}"
        )


@attrs.frozen(cache_hash=True)
class EvenSpread(Scorer):
    """The emptier a node's domains, the higher. A node that lacks a key scores 0."""

    levels: tuple[SpreadTerm, ...]
    weight: int

    reads = Reads.ALL_NODES

    def score(self, nodes: Nodes) -> Scores:
        keyed = nodes.fixed(_Eligible(self.levels[0].eligible.keys)) & nodes.candidates
        crowding = np.zeros(len(nodes))
        for level in self.levels:
            domains = _domain_count(nodes, level.spread.topology_key, keyed)
            crowding += level.sums(nodes) * math.log(domains + 2) + (level.spread.max_skew - 1)
        crowding = np.floor(crowding + 0.5)
        counted = crowding[keyed]
        percent: Scores = np.full(len(nodes), 100.0)
        if len(counted) and (highest := counted.max()):
            percent = np.floor(100 * (highest + counted.min() - crowding) / highest)
        scores: Scores = percent * keyed * self.weight
        return scores
