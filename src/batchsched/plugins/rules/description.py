"""Rules on what a node is: its labels, taints and images."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from batchsched.framework import Filter, Mask, Nodes, Reads, Scorer, Scores
from batchsched.model import NodeAffinity, Taint, TaintEffect, Toleration

CORDON = Taint("node.kubernetes.io/unschedulable")

_SMALLEST_IMAGE = 23 * 2**20
_LARGEST_IMAGE = 1000 * 2**20


def tolerated(taint: Taint, tolerations: Sequence[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


def _matching(nodes: Nodes, affinity: NodeAffinity) -> Mask:
    matches = nodes.matching(affinity.selector)
    for selector in affinity.alternatives:
        matches |= nodes.matching(selector)
    return matches


def _percent_of_highest(scores: Scores) -> Scores:
    highest = scores.max()
    return np.floor(100 * scores / highest) if highest else scores


@attrs.frozen
class Schedulable(Filter):
    reads = Reads.NODE_DESCRIPTION
    reason = "cordoned (unschedulable)"

    def passes(self, nodes: Nodes) -> Mask:
        return ~nodes.by_field("unschedulable", bool)


@attrs.frozen
class MatchesNodeAffinity(Filter):
    affinity: NodeAffinity

    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes: Nodes) -> Mask:
        return _matching(nodes, self.affinity)

    @property
    def reason(self) -> str:
        wanted = " or ".join(map(str, (self.affinity.selector, *self.affinity.alternatives)))
        return f"not matching its node selector or affinity ({wanted})"


@attrs.frozen
class Tolerable(Filter):
    tolerations: tuple[Toleration, ...]

    reads = Reads.NODE_DESCRIPTION
    reason = "with an untolerated taint"

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.by_field("taints", self._accepts)

    def _accepts(self, taints: Sequence[Taint]) -> bool:
        return all(
            taint.effect is TaintEffect.PREFER_NO_SCHEDULE or tolerated(taint, self.tolerations)
            for taint in taints
        )


@attrs.frozen
class PreferredNodes(Scorer):
    affinities: tuple[NodeAffinity, ...]
    weight: int

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        scores = np.zeros(len(nodes))
        for affinity in self.affinities:
            scores += _matching(nodes, affinity) * (affinity.weight or 0)
        return scores

    def normalize(self, scores: Scores) -> Scores:
        return _percent_of_highest(scores) * self.weight


@attrs.frozen
class FewestTaints(Scorer):
    tolerations: tuple[Toleration, ...]
    weight: int

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        return nodes.by_field("taints", self._untolerated).astype(float)

    def normalize(self, scores: Scores) -> Scores:
        return (100 - _percent_of_highest(scores)) * self.weight

    def _untolerated(self, taints: Sequence[Taint]) -> int:
        soft = (taint for taint in taints if taint.effect is TaintEffect.PREFER_NO_SCHEDULE)
        return sum(not tolerated(taint, self.tolerations) for taint in soft)


@attrs.frozen
class ImageLocality(Scorer):
    """Large images count for more, and rare ones for less, or all would crowd on one node."""

    images: tuple[str, ...]
    weight: int

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        held = np.zeros(len(nodes))
        for image in self.images:

            def size(images: Mapping[str, int], image: str = image) -> float:
                return float(images.get(image, -1))

            sizes = nodes.by_field("images", size)
            held += np.floor(np.maximum(sizes, 0) * ((sizes >= 0).sum() / max(len(nodes), 1)))
        span = _LARGEST_IMAGE * len(self.images) - _SMALLEST_IMAGE
        return np.floor(100 * np.clip(held - _SMALLEST_IMAGE, 0, span) / span) * self.weight
