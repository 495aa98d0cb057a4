"""Pack some resources and spread others, and keep scarce ones usable."""

import json
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.errors import ConfigError
from batchsched.framework import (
    Filter,
    FrozenMap,
    Mask,
    Nodes,
    Plugin,
    Reads,
    Scorer,
    Scores,
    argument,
    register_plugin,
    suggestion,
)
from batchsched.model import TaskInfo
from batchsched.plugins.names import CPU, MEMORY
from batchsched.plugins.settings import Settings, setting

_MOST, _LEAST = "MostAllocated", "LeastAllocated"
_OWN_TYPE = "volcano.sh/resource-strategy-scoring-type"
_OWN_WEIGHTS = "volcano.sh/resource-strategy-weight"
_HEAVIEST = 2**31


@attrs.frozen
class Strategy(Settings):
    type: str = _LEAST
    weight: int = 1

    def _validate(self) -> None:
        if self.type not in (_MOST, _LEAST):
            advice = suggestion(self.type, (_MOST, _LEAST))
            raise self._error("type", f"unknown strategy {self.type!r:.60}{advice}")


@attrs.frozen
class _ForScarce(Settings):
    enable: bool = False
    resources: str | Sequence[str] = ""

    @property
    def names(self) -> list[str]:
        listed = self.resources.split(",") if isinstance(self.resources, str) else self.resources
        return list(dict.fromkeys(filter(None, map(str.strip, listed)))) if self.enable else []


@attrs.frozen
class Avoidance(_ForScarce):
    weight: int = 0
    weights: Mapping[str, int] = setting("resourceWeight", FrozenMap())


@attrs.frozen
class Proportions(_ForScarce):
    ratios: Mapping[str, float] = setting("resourceProportion", FrozenMap())

    def _validate(self) -> None:
        known = [f"{name}.{part}" for name in self.names for part in (CPU, MEMORY)]
        for key in self.ratios if self.enable else ():
            if key not in known:
                problem = f"names no cpu or memory of a listed resource{suggestion(key, known)}"
                raise self._error(f"resourceProportion[{key}]", problem)


@register_plugin("resource-strategy-fit")
@attrs.frozen(kw_only=True)
class ResourceStrategyFit(Plugin):
    """Score each resource by its own strategy: fullest first, or emptiest first.

    `sra` steers tasks away from nodes with scarce resources, and `proportional` keeps cpu and
    memory idle beside them.
    """

    weight: int = argument("resourceStrategyFitWeight", 10)
    resources: Mapping[str, Strategy] = FrozenMap({CPU: Strategy(), MEMORY: Strategy()})
    sra: Avoidance = Avoidance()
    proportional: Proportions = Proportions()

    def __attrs_post_init__(self) -> None:
        for name in self.resources:
            if name == "*" or "*" in name[:-1]:
                problem = "a pattern is a prefix and one *, such as nvidia.com/*"
                raise ConfigError(problem, field=f"resources.{name}")

    def filters(self, task: TaskInfo) -> Iterator[Filter]:
        names, ratios = self.proportional.names, self.proportional.ratios
        requests = task.requests.units
        for name in () if any(map(requests.get, names)) else names:
            millicores = 1000 * ratios.get(f"{name}.{CPU}", 1)
            yield LeavesBeside(name, CPU, millicores, requests.get(CPU, 0))
            size = 1e9 * ratios.get(f"{name}.{MEMORY}", 1)
            yield LeavesBeside(name, MEMORY, size, requests.get(MEMORY, 0))

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        strategies = _own_strategies(task.annotations)
        strategies = self.resources if strategies is None else strategies
        parts = tuple(
            (name, amount, max(strategy.weight, 1), strategy.type == _MOST)
            for name, amount in sorted(task.requests.units.items())
            if amount and (strategy := _strategy_for(name, strategies))
        )
        if parts and self.weight:
            yield ByStrategy(parts, points=100 * self.weight)
        if self.sra.weight and (names := self.sra.names):
            weights = tuple((name, max(self.sra.weights.get(name, 1), 0)) for name in names)
            yield WithoutScarce(weights, points=100 * self.sra.weight)


def _strategy_for(name: str, strategies: Mapping[str, Strategy]) -> Strategy | None:
    if name in strategies:
        return strategies[name]
    patterns = [it for it in strategies if it[-1:] == "*" and it[:-1] and name.startswith(it[:-1])]
    return strategies[max(patterns, key=len)] if patterns else None


def _own_strategies(annotations: Mapping[str, str]) -> Mapping[str, Strategy] | None:
    """What the task's annotations put in the place of `resources`. Unreadable ones score 0."""
    if not (kind := annotations.get(_OWN_TYPE)):
        return None
    try:
        weights = json.loads(annotations.get(_OWN_WEIGHTS, ""))
    except (ValueError, RecursionError):
        return {}
    if not isinstance(weights, dict) or any(type(it) is not int for it in weights.values()):
        return {}
    kind = _MOST if kind == _MOST else _LEAST
    return {name: Strategy(kind, min(weight, _HEAVIEST)) for name, weight in weights.items()}


@attrs.frozen
class ByStrategy(Scorer):
    """`parts` are each resource's name, amount requested and weight, and whether it is packed."""

    parts: tuple[tuple[str, int, int, bool], ...]
    points: int

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        total, fits = np.zeros(len(nodes)), np.ones(len(nodes), dtype=bool)
        for name, amount, weight, packed in self.parts:
            full = (nodes.used(name) + float(amount)) / np.maximum(nodes.allocatable(name), 1)
            fits &= full <= 1
            total += weight * (full if packed else 1 - full)
        return total * fits * (self.points / sum(weight for _, _, weight, _ in self.parts))


@attrs.frozen
class WithoutScarce(Scorer):
    """The weighted part of the scarce resources that the node does not have."""

    weights: tuple[tuple[str, int], ...]
    points: int

    reads = Reads.NODE_DESCRIPTION

    def score(self, nodes: Nodes) -> Scores:
        lacks = np.zeros(len(nodes))
        for name, weight in self.weights:
            lacks += (nodes.allocatable(name) == 0) * float(weight)
        return lacks * (self.points / (sum(weight for _, weight in self.weights) or 1))


@attrs.frozen
class LeavesBeside(Filter):
    """With `amount` more of `resource` in use, `each` of it stays idle per idle `scarce` unit."""

    scarce: str
    resource: str
    each: float
    amount: int

    reads = Reads.NODE_LOAD
    eviction_helps = False

    @property
    def reason(self) -> str:
        return f"keeping their {self.resource} for idle {self.scarce}"

    def passes(self, nodes: Nodes) -> Mask:
        idle = nodes.idle(self.scarce)
        enough: Mask = nodes.idle(self.resource) - float(self.amount) >= idle * self.each
        return enough | (idle <= 0)
