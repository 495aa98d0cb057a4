"""Fragmentation gradient descent (Weng et al., "Beware of Fragmentation", USENIX ATC 2023)."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from batchsched.framework import Mask, Nodes, register_plugin
from batchsched.model import Card
from batchsched.plugins.cards.descent import DescentPlugin, Floats, Measure, Room, TaskClass

_COVERAGE = 0.95


@register_plugin("fgd")
@attrs.frozen(kw_only=True)
class Fgd(DescentPlugin):
    """Place a task where it least raises the idle GPUs that the usual tasks could not use."""

    def _measure(self, classes: tuple[TaskClass, ...]) -> Measure:
        return _fragments(classes, self.weight)


@attrs.frozen(cache_hash=True)
class _Fragments(Measure):
    """The idle GPUs that a class cannot use, averaged over the classes.

    That is all of them if it needs no GPU or does not fit, else the parts too small for it.
    """

    classes: tuple[TaskClass, ...]
    weight: int

    @functools.cached_property
    def _columns(self) -> Floats:
        total = sum(kind.weight for kind in self.classes)
        rows = [
            (1000 * kind.cpu, np.ceil(kind.gpus), kind.share, bool(kind.gpus) * kind.weight / total)
            for kind in self.classes
        ]
        return np.array(rows).T[:, :, None]

    def waste(self, room: Room, nodes: Nodes) -> Floats:
        cpu, count, share, weight = self._columns
        large_enough = room.parts >= share[:, :, None]
        fits = (room.cpu >= cpu.round()) & (room.empty + large_enough.sum(axis=1) >= count)
        if any(kind.models for kind in self.classes):
            fits &= nodes.fixed(self)[room.node].T
        usable = room.empty + (large_enough * room.parts).sum(axis=1) / 1000
        return np.asarray(room.gpus - (fits * usable * weight).sum(axis=0))

    def points(self, fall: Floats, after: Room) -> Floats:
        # The paper's whole points matter: they leave near ties to the order of the nodes.
        return np.asarray(self.weight * np.floor(100 / (1 + np.exp(-fall.clip(-30, 30)))))

    def __call__(self, nodes: Nodes) -> Mask:
        """Whether each node has a card of a model that each class accepts."""

        def suits(cards: Sequence[Card]) -> list[bool]:
            models = {card.model for card in cards}
            return [not it.models or not models.isdisjoint(it.models) for it in self.classes]

        return nodes.by_field("cards", suits)


@functools.lru_cache(maxsize=64)
def _fragments(classes: tuple[TaskClass, ...], weight: int) -> _Fragments:
    """The measure for the commonest classes, as many as cover 95% of the weight."""
    uncovered = _COVERAGE * sum(kind.weight for kind in classes)
    usual = []
    for kind in sorted(classes, key=lambda kind: -kind.weight):
        if uncovered > 0:
            usual.append(kind)
            uncovered -= kind.weight
    return _Fragments(tuple(usual), weight)
