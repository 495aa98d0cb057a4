"""Move work off the nodes that are measured to be busy, while others are nearly idle."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from batchsched.cluster import TaskStatus
from batchsched.errors import ConfigError, InputError
from batchsched.framework import (
    FrozenMap,
    Node,
    Plugin,
    Session,
    Task,
    argument,
    conform,
    register_plugin,
    suggestion,
)
from batchsched.model import Usage
from batchsched.plugins.durations import duration_argument, seconds
from batchsched.plugins.names import CPU, MEMORY

_RESOURCES = (CPU, MEMORY)
_STRATEGY = "lowNodeUtilization"
_LAST_PASS = "rescheduling.last-pass"
_ACTED_ON = "rescheduling.acted-on"
"""The time of the measurement that each node last lost tasks for."""


@attrs.frozen
class Thresholds:
    """Fractions of cpu and memory. A node below both of `low` is cold, above a `target` hot."""

    low: Mapping[str, float]
    target: Mapping[str, float]


def _strategies(written: object) -> Sequence[Thresholds]:
    strategies = []
    for i, entry in enumerate(_conformed(written, Sequence[Any], "strategies") or [{}]):
        where = f"strategies[{i}]"
        if not isinstance(entry, Thresholds):
            name = _table(entry, where, ("name", "params")).get("name", _STRATEGY)
            if name != _STRATEGY:
                problem = f"unknown strategy {name!r:.60}{suggestion(name, [_STRATEGY])}"
                raise ConfigError(problem, field=f"{where}.name")
            keys = ("thresholds", "targetThresholds")
            params = _table(entry.get("params"), f"{where}.params", keys)
            entry = Thresholds(*[_fractions(params.get(k), f"{where}.params.{k}") for k in keys])
        strategies.append(entry)
    return tuple(strategies)


def _fractions(written: object, where: str) -> Mapping[str, float]:
    # Volcano's own examples list `pods`, which it never reads.
    given = _table(written, where, (*_RESOURCES, "pods"))
    fractions = {}
    for name in _RESOURCES:
        percent = _conformed(given.get(name, 100), float, f"{where}.{name}")
        if not 0 <= percent <= 100:
            raise ConfigError(f"must be from 0 to 100, got {percent}", field=f"{where}.{name}")
        fractions[name] = percent / 100
    return FrozenMap(fractions)


def _table(written: object, where: str, keys: Sequence[str]) -> Mapping[str, Any]:
    table: Mapping[str, Any] = _conformed(written or {}, Mapping[str, Any], where)
    for key in table:
        if key not in keys:
            raise ConfigError(f"unknown key {key!r:.60}{suggestion(key, keys)}", field=where)
    return table


def _conformed(written: object, hint: Any, where: str) -> Any:
    try:
        return conform(written, hint)
    except InputError as error:
        raise ConfigError(error.problem, field=where) from None


@register_plugin("rescheduling")
@attrs.frozen(kw_only=True)
class Rescheduling(Plugin):
    """Once in each `interval`, name tasks on hot nodes for `shuffle`, as cold nodes have room.

    It reads `NodeInfo.usage`. The host averages that, so `metrics_period` changes nothing.
    """

    interval: float | str = duration_argument("interval", "5m")
    metrics_period: float | str = duration_argument("metricsPeriod", "5m")
    strategies: Sequence[Thresholds | Any] = argument("strategies", (), converter=_strategies)

    def shuffle_victims(self, session: Session) -> Iterator[tuple[Task, str]]:
        imbalances = [_imbalance(session, thresholds) for thresholds in self.strategies]
        acted_on = session.store.get(_ACTED_ON, {})
        hot = (pair for imbalance in imbalances for pair in imbalance.hot)
        # A measurement that has already cost a node some tasks says nothing about the rest.
        if not any(acted_on.get(node.name) != usage.at for node, usage in hot):
            return
        last = session.store.get(_LAST_PASS, -math.inf)
        if not session.has_passed(last + seconds(self.interval)):
            return
        session.store[_LAST_PASS] = session.clock
        acted_on = {name: at for name, at in acted_on.items() if name in session.nodes}
        for imbalance in imbalances:
            headroom = dict(imbalance.headroom)
            for node, usage in imbalance.hot:
                if acted_on.get(node.name) != usage.at:
                    for victim in _relieve(session, node, usage, imbalance.target, headroom):
                        acted_on[node.name] = usage.at
                        yield victim
        session.store[_ACTED_ON] = FrozenMap(acted_on)


@attrs.frozen
class _Imbalance:
    """The hot nodes, hottest first, and what the cold ones could take, if there are both."""

    hot: Sequence[tuple[Node, Usage]]
    headroom: Mapping[str, float]
    target: Mapping[str, float]


def _imbalance(session: Session, thresholds: Thresholds) -> _Imbalance:
    def survey() -> _Imbalance:
        low, target = thresholds.low, thresholds.target
        hot, headroom = [], dict[str, float]()
        for _, node in sorted(session.nodes.items()):
            usage, size = node.info.usage, node.allocatable.units
            if usage is None:
                continue
            if not node.info.unschedulable and usage.cpu < low[CPU] and usage.memory < low[MEMORY]:
                for name in _RESOURCES:
                    room = (target[name] - getattr(usage, name)) * size.get(name, 0)
                    if name in size:
                        headroom[name] = headroom.get(name, 0) + room
            elif usage.cpu > target[CPU] or usage.memory > target[MEMORY]:
                hot.append((node, usage))
        hot.sort(key=lambda it: -it[1].cpu - it[1].memory)
        return _Imbalance(hot if headroom else (), headroom, target)

    return session.derived(thresholds, survey)


def _relieve(
    session: Session,
    node: Node,
    usage: Usage,
    target: Mapping[str, float],
    headroom: dict[str, float],
) -> Iterator[tuple[Task, str]]:
    """Name the node's tasks until it is within its targets or the `headroom` is spent."""
    size = node.allocatable.units
    cause = f"node {node.name} is overloaded: cpu {usage.cpu:.0%}, memory {usage.memory:.0%}"
    for task in sorted(node.tasks.values(), key=_expendability):
        leaving = node.releasing.units
        over = [
            name in size
            and round((getattr(usage, name) - target[name]) * size[name]) >= leaving.get(name, 0)
            for name in _RESOURCES
        ]
        if not any(over) or min(headroom.values()) < 0.5:
            return
        if victims := session.victim_with(task):
            running = [it for it in victims if it.status is TaskStatus.BOUND]
            for name in headroom:
                headroom[name] -= sum([it.demand.get(name, 0) for it in running])
            yield task, cause


def _expendability(task: Task) -> tuple[int, int, int, str]:
    """Lowest priority first; then Kubernetes' classes BestEffort, Burstable and Guaranteed."""
    requests, limits = task.info.requests, task.info.limits
    stated = any(requests[name] or limits[name] for name in _RESOURCES)
    exact = all(0 < requests[name] == limits[name] for name in _RESOURCES)
    return task.job.info.priority if task.job else 0, task.info.priority, stated + exact, task.name
