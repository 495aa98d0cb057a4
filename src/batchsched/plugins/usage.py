"""Go by what nodes really use, which the host reports in `NodeInfo.usage`."""

import bisect
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import TaskStatus
from batchsched.framework import (
    Filter,
    Mask,
    Nodes,
    Plugin,
    Reads,
    Scorer,
    Scores,
    Session,
    Tally,
    Task,
    argument,
    register_plugin,
)
from batchsched.model import Resource, TaskInfo, Usage
from batchsched.plugins.durations import duration_argument, seconds
from batchsched.plugins.names import CPU, MEMORY
from batchsched.plugins.settings import Settings

_FRESH_FOR = 300
_KEYS = [(resource, risky) for resource in (CPU, MEMORY) for risky in (False, True)]
_NOT_NEGATIVE = attrs.validators.ge(0)


@attrs.frozen
class Thresholds(Settings):
    """Percentages."""

    cpu: float = 80
    mem: float = 80

    def _validate(self) -> None:
        self._at_least(0, "cpu", "mem")

    def exceeded_by(self, usage: Usage | None) -> bool:
        return usage is not None and (usage.cpu > self.cpu / 100 or usage.memory > self.mem / 100)


@attrs.frozen(cache_hash=True)
class Estimator(Settings, Tally):
    """What tasks will use that are too new to show in a measurement: on calm nodes, and risky."""

    request_ratio: float = 0.7
    burst_ratio: float = 0
    risk_threshold: float = 0.6
    risk_factor: float = 1.2
    be_cpu: str | float = "250m"
    be_mem: str | float = "200Mi"

    def _validate(self) -> None:
        self._at_least(0, "request_ratio", "burst_ratio", "risk_threshold", "risk_factor")
        for name, amount in self._best_effort().items():
            if amount < 0:
                raise self._error(f"be[{name}]", f"must not be negative, got {amount}")

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(key, self._estimate(task.info, *key)) for key in _KEYS]

    def _best_effort(self) -> Resource:
        return Resource({CPU: self.be_cpu, MEMORY: self.be_mem})

    def _estimate(self, task: TaskInfo, resource: str, risky: bool) -> int:
        factor, requests = self.risk_factor if risky else 1, task.requests.units
        if not (requests.get(CPU) or requests.get(MEMORY)):
            return round(factor * self._best_effort().units.get(resource, 0))
        request = requests.get(resource, 0)
        limit = max(task.limits.units.get(resource, 0), request)
        expected = request * self.request_ratio + (limit - request) * self.burst_ratio
        return round(min(limit, factor * expected))


@register_plugin("usage")
@attrs.frozen(kw_only=True)
class MeasuredUsage(Plugin):
    """Keep tasks off nodes that are busier than `thresholds`, and prefer the least busy.

    A node without a measurement from the last five minutes passes, and scores 0.
    """

    weight: int = argument("usage.weight", 5)
    cpu: int = argument("cpu.weight", 1, validator=_NOT_NEGATIVE)
    memory: int = argument("memory.weight", 1, validator=_NOT_NEGATIVE)
    thresholds: Thresholds = Thresholds()
    estimator: Estimator = Estimator()
    interval: float | str = duration_argument("interval", 30)

    def rules(self, session: Session, task: Task) -> Iterable[Filter | Scorer]:
        return session.once((MeasuredUsage, self), lambda: tuple(self._rules_now(session)))

    def _rules_now(self, session: Session) -> Iterator[Filter | Scorer]:
        expiries, scorer = session.derived((MeasuredUsage, self), lambda: self._survey(session))
        fresh = expiries[bisect.bisect_right(expiries, session.clock) :]
        if fresh and not session.has_passed(fresh[0]):
            yield NotBusy(self.thresholds, fresh[0])
        if scorer is not None:
            scorer.prepare(session)
            yield scorer

    def _survey(self, session: Session) -> tuple[list[float], "LeastLoaded | None"]:
        """When the measurements of busy nodes expire, and the scorer if there is any use in it."""
        usages = [usage for node in session.nodes.values() if (usage := node.info.usage)]
        expiries = sorted({_expiry(it) for it in usages if self.thresholds.exceeded_by(it)})
        scores = usages and self.weight and self.cpu + self.memory
        return expiries, LeastLoaded(self) if scores else None


def _expiry(usage: Usage) -> float:
    return float(np.nextafter(usage.at + _FRESH_FOR, np.inf))


def _measurements(nodes: Nodes) -> NDArray[Any]:
    def row(usage: Usage | None) -> tuple[float, float, float]:
        return (0, 0, -np.inf) if usage is None else (usage.cpu, usage.memory, _expiry(usage))

    return nodes.by_field("usage", row).reshape(len(nodes), 3).astype(float)


@attrs.frozen
class NotBusy(Filter):
    """Measurements that expire before `until` are out of date."""

    thresholds: Thresholds
    until: float

    reads = Reads.NODE_DESCRIPTION

    @property
    def reason(self) -> str:
        return f"using over {self.thresholds.cpu:g}% of cpu or {self.thresholds.mem:g}% of memory"

    def passes(self, nodes: Nodes) -> Mask:
        def busy(usage: Usage | None) -> bool:
            return bool(
                usage and self.thresholds.exceeded_by(usage) and _expiry(usage) >= self.until
            )

        return ~nodes.by_field("usage", busy).astype(bool)


class LeastLoaded(Scorer):
    """Measured use, plus the estimates of all tasks less those that it already includes.

    Its scores are never cached, so one instance can serve all sessions on the same nodes.
    """

    reads = Reads.ALL_NODES

    def __init__(self, plugin: MeasuredUsage):
        self._plugin = plugin
        self._now = 0.0
        self._measured: dict[Hashable, NDArray[np.float64]] = {}

    def prepare(self, session: Session) -> None:
        plugin, nodes = self._plugin, session.nodes
        self._now = session.clock
        horizon = self._now - seconds(plugin.interval)
        columns = session.columns
        self._measured = {key: columns.tally(plugin.estimator, key).astype(float) for key in _KEYS}
        for row, name in enumerate(sorted(nodes)):
            for task in nodes[name].tasks.values():
                if task.status is TaskStatus.PIPELINED or task.started > horizon:
                    for key, amount in plugin.estimator.amounts(task):
                        self._measured[key][row] -= amount

    def score(self, nodes: Nodes) -> Scores:
        load = self._load(nodes, risky=False)
        at_risk = load >= self._plugin.estimator.risk_threshold
        if at_risk.any():
            load = np.where(at_risk, self._load(nodes, risky=True), load)
        fresh = nodes.fixed(_measurements)[:, 2] > self._now
        points: Scores = 100 * self._plugin.weight * (1 - load) * fresh
        return points

    def _load(self, nodes: Nodes, *, risky: bool) -> NDArray[np.float64]:
        plugin, total = self._plugin, np.zeros(len(nodes))
        for at, (resource, weight) in enumerate([(CPU, plugin.cpu), (MEMORY, plugin.memory)]):
            key = (resource, risky)
            recent = np.maximum(nodes.tally(plugin.estimator, key) - self._measured[key], 0)
            load = nodes.fixed(_measurements)[:, at] + recent / np.maximum(
                nodes.allocatable(resource), 1
            )
            total += weight * np.minimum(load, 1)
        return total / (plugin.cpu + plugin.memory)
