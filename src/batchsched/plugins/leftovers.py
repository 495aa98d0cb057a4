"""Packing cards by what will be left of them in the end."""

import functools

import attrs
import numpy as np

from batchsched.framework import Nodes, register_plugin
from batchsched.plugins.cards.descent import WHOLE, DescentPlugin, Floats, Measure, Room, TaskClass

_OFFERS = 30
"""How many tasks an idle part of a card is offered before it counts as lost."""
_STRANDED = 0.5
"""The chance of losing a GPU that lacks the usual number of cores beside it."""
_POINTS_PER_IDLE_GPU = 1 / 8
"""Among placements that waste alike, the fuller node wins, so whole nodes stay free."""


@register_plugin("leftovers")
@attrs.frozen(kw_only=True)
class Leftovers(DescentPlugin):
    """Place a task where it least raises the GPUs that will be idle once the node is full.

    Where fgd asks whether the next task could use a part of a card, this also asks what that task
    would leave, and the one after it. It does not foresee the models that they will ask for.
    """

    def _measure(self, classes: tuple[TaskClass, ...]) -> Measure:
        return _expected_leftovers(classes, self.weight)


@attrs.frozen(cache_hash=True)
class _ExpectedLeftovers(Measure):
    classes: tuple[TaskClass, ...]
    weight: int

    @functools.cached_property
    def _cpu_per_gpu(self) -> float:
        gpus = sum(kind.weight * kind.gpus for kind in self.classes)
        return sum(1000 * kind.weight * kind.cpu / gpus for kind in self.classes)

    @functools.cached_property
    def _lost(self) -> Floats:
        """For each idle part of a card, how much random arrivals are expected to leave of it."""
        shares = np.array([kind.share for kind in self.classes], dtype=int)
        odds = np.bincount(shares, [kind.weight for kind in self.classes], WHOLE + 1)
        odds = odds / (odds.sum() or 1)
        lost = np.arange(WHOLE + 1) / WHOLE
        for part, fitting in enumerate(np.cumsum(odds).tolist()):
            if fitting:
                unused = (1 - fitting) ** _OFFERS
                after_one = odds[1 : part + 1] @ lost[:part][::-1] / fitting
                lost[part] = unused * lost[part] + (1 - unused) * after_one
        return lost

    def waste(self, room: Room, nodes: Nodes) -> Floats:
        waste = room.empty * self._lost[WHOLE] + self._lost[room.parts].sum(axis=0)
        if self._cpu_per_gpu:
            waste += _STRANDED * np.maximum(room.gpus - room.cpu / self._cpu_per_gpu, 0)
        return np.asarray(waste)

    def points(self, fall: Floats, after: Room) -> Floats:
        return self.weight * (100 * fall - _POINTS_PER_IDLE_GPU * after.gpus)


@functools.lru_cache(maxsize=64)
def _expected_leftovers(classes: tuple[TaskClass, ...], weight: int) -> _ExpectedLeftovers:
    return _ExpectedLeftovers(tuple(kind for kind in classes if kind.gpus), weight)
