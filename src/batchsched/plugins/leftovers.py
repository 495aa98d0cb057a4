"""Packing cards by what will be left of them in the end."""

import functools
from collections import defaultdict

import attrs
import numpy as np

from batchsched.framework import Nodes, register_plugin
from batchsched.plugins.cards.descent import WHOLE, DescentPlugin, Floats, Measure, Room, TaskClass

_OFFERS = 30
"""How many tasks an idle part of a card is offered before it counts as lost."""
_NODE_OFFERS = 5
"""How many tasks in a row must fail to fit a node before its idle GPUs count as stranded."""
_STRANDED = 0.25
"""The weight of stranded GPUs. Placement is not random, so most of them are saved."""
_ODD = 0.02
"""The weight of whole GPUs that are too few for a wide task. Narrow ones take nearly all."""
_STEPS = 10
"""Stranding is tabulated in tenths of a GPU, and in tenths of the usual cores for one."""
_GPU_STEPS, _CPU_STEPS = 160, 256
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
    def _cpu_step(self) -> float:
        """In thousandths of a core. 0 if the tasks with GPUs ask for no cores."""
        users = [kind for kind in self.classes if kind.gpus]
        gpus = sum(kind.weight * kind.gpus for kind in users)
        return sum(1000 * kind.weight * kind.cpu / gpus for kind in users) / _STEPS

    @functools.cached_property
    def _stranded(self) -> Floats:
        """For each amount of idle GPUs and cores, the GPUs that random arrivals would leave idle.

        Tasks that need no GPU count too, since they use up the cores. Each column follows from
        those with fewer cores: the node gets no more, or one task that fits, and then goes on.
        """
        kinds: dict[tuple[int, int], float] = defaultdict(float)
        for kind in self.classes:
            steps = max(round(1000 * kind.cpu / self._cpu_step), 1), round(_STEPS * kind.gpus)
            kinds[min(steps[0], _CPU_STEPS), min(steps[1], _GPU_STEPS)] += kind.weight
        cpu, gpus = np.array(list(kinds)).T
        idle = np.arange(_GPU_STEPS + 1)[:, None]
        # Whether a part of a card fits is the concern of `_lost`.
        odds = ((gpus <= idle) | (gpus < _STEPS)) * list(kinds.values()) / sum(kinds.values())
        after = np.maximum(idle - gpus, 0)
        stranded = np.zeros((_GPU_STEPS + 1, _CPU_STEPS + 1))
        for cores in range(_CPU_STEPS + 1):
            fitting = odds * (cpu <= cores)
            chance = fitting.sum(axis=1)
            later = (fitting * stranded[after, np.maximum(cores - cpu, 0)]).sum(axis=1)
            stops = np.maximum(1 - chance, 0) ** _NODE_OFFERS
            goes_on = (1 - stops) * later / np.maximum(chance, 1e-12)
            stranded[:, cores] = stops * idle[:, 0] / _STEPS + goes_on
        return stranded

    @functools.cached_property
    def _lost(self) -> Floats:
        """For each idle part of a card, how much random arrivals are expected to leave of it."""
        users = [kind for kind in self.classes if kind.gpus]
        shares = np.array([kind.share for kind in users], dtype=int)
        odds = np.bincount(shares, [kind.weight for kind in users], WHOLE + 1)
        odds = odds / (odds.sum() or 1)
        lost = np.arange(WHOLE + 1) / WHOLE
        for part, fitting in enumerate(np.cumsum(odds).tolist()):
            if fitting:
                unused = (1 - fitting) ** _OFFERS
                after_one = odds[1 : part + 1] @ lost[:part][::-1] / fitting
                lost[part] = unused * lost[part] + (1 - unused) * after_one
        return lost

    @functools.cached_property
    def _wide(self) -> dict[int, float]:
        """For each number of GPUs above one, the share of all demand that comes in such tasks."""
        total = sum(kind.weight * kind.gpus for kind in self.classes)
        shares: dict[int, float] = defaultdict(float)
        for kind in self.classes:
            if kind.gpus > 1:
                shares[int(min(kind.gpus, 2**60))] += kind.weight * kind.gpus / total
        return shares

    def waste(self, room: Room, nodes: Nodes) -> Floats:
        waste = room.empty * self._lost[WHOLE] + self._lost[room.parts].sum(axis=0)
        for width, share in self._wide.items():
            waste += _ODD * share * (room.empty % width)
        if self._cpu_step:
            gpus = room.gpus * _STEPS
            scale = np.maximum(gpus / _GPU_STEPS, 1)  # a node beyond the table is several in one
            cores = np.clip(room.cpu / self._cpu_step / scale, 0, _CPU_STEPS)
            rows = (gpus / scale + 0.5).astype(int)
            waste += _STRANDED * scale * self._stranded[rows, cores.astype(int)]
        return np.asarray(waste)

    def points(self, fall: Floats, after: Room) -> Floats:
        return self.weight * (100 * fall - _POINTS_PER_IDLE_GPU * after.gpus)


@functools.lru_cache(maxsize=64)
def _expected_leftovers(classes: tuple[TaskClass, ...], weight: int) -> _ExpectedLeftovers:
    return _ExpectedLeftovers(classes, weight)
