"""Fairness over time: queues that have used least lately go first."""

import functools
import math
from collections.abc import Mapping

import attrs

from batchsched.errors import ConfigError, InputError
from batchsched.framework import (
    FrozenMap,
    Plugin,
    Queue,
    Session,
    argument,
    conform,
    register_plugin,
)
from batchsched.model import Resource
from batchsched.plugins.durations import duration_argument, seconds
from batchsched.plugins.shares import dominant_share

_USAGE = "fairshare"
_METER = "fairshare.meter"
"""When the usage was last brought up to date, and each queue's charge per second since."""
_FORGOTTEN = 1e-9


def _amounts(value: Mapping[str, float], field: str) -> Mapping[str, float]:
    try:
        amounts: Mapping[str, float] = conform(value, Mapping[str, float])
    except InputError as error:
        raise ConfigError(error.problem, field=f"{field}.{error.field}".rstrip(".")) from None
    for name, amount in amounts.items():
        if amount < 0:
            raise ConfigError(f"must not be negative, got {amount}", field=f"{field}.{name}")
    return amounts


@register_plugin("fairshare")
@attrs.frozen(kw_only=True)
class FairShare(Plugin):
    """Order queues by past use over weight, where use loses half its value every `half_life`.

    Each second, a queue is charged the `prices` of what it holds, or without them its dominant
    share of the cluster. `Scheduler.store["fairshare"]` maps queues to their use as of the last
    cycle, and `usage` takes such a mapping to start from.
    """

    half_life: float | str = duration_argument("halfLife", "168h")
    prices: Mapping[str, float] = argument(
        "prices", FrozenMap(), converter=lambda it: _amounts(it, "prices")
    )
    usage: Mapping[str, float] = argument(
        "usage", FrozenMap(), converter=lambda it: _amounts(it, "usage")
    )
    hierarchy: bool = argument("enableHierarchy", False)

    def begin(self, session: Session) -> None:
        store, now = session.store, session.clock
        if _METER not in store:
            store[_USAGE], store[_METER] = self.usage, (now, FrozenMap())
        since, rates = store[_METER]
        if now > since:
            lifetime = seconds(self.half_life) / math.log(2)
            kept = math.exp((since - now) / lifetime)
            # Each moment's charge has been decaying ever since, so the cycles' times do not matter.
            charged = -math.expm1((since - now) / lifetime) * lifetime
            usage = {name: use * kept for name, use in store[_USAGE].items() if use > _FORGOTTEN}
            for name, rate in rates.items():
                usage[name] = usage.get(name, 0) + rate * charged
            store[_USAGE], store[_METER] = FrozenMap(usage), (now, rates)

    def end(self, session: Session) -> None:
        rates = {}
        for name, queue in session.queues.items():
            if queue.has_jobs and (rate := self._charge(session, queue)):
                rates[name] = rate
        since, earlier = session.store[_METER]
        if rates != earlier:
            session.store[_METER] = since, FrozenMap(rates)

    def queue_key(self, session: Session, queue: Queue) -> tuple[int, tuple[float, ...]]:
        usage: Mapping[str, float] = session.once(self, lambda: self._totals(session))
        path = [*reversed(queue.ancestors), queue] if self.hierarchy else [queue]
        return -queue.info.priority, tuple([usage.get(it.name, 0) / it.info.weight for it in path])

    def _totals(self, session: Session) -> Mapping[str, float]:
        usage: Mapping[str, float] = session.store[_USAGE]
        if not self.hierarchy:
            return usage
        totals = dict(usage)
        for name, use in sorted(usage.items()):
            for above in session.queues[name].ancestors if name in session.queues else ():
                totals[above.name] = totals.get(above.name, 0) + use
        return totals

    def _charge(self, session: Session, queue: Queue) -> float:
        held = queue.own.allocated
        if not self.prices:
            return dominant_share(held, session.total)
        prices = self.prices.items()
        return sum([held.get(name, 0) / _units_in_one(name) * price for name, price in prices])


@functools.lru_cache(maxsize=256)
def _units_in_one(resource: str) -> int:
    return Resource({resource: 1}).units[resource]
