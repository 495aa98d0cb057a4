"""The clusters that the benchmarks schedule, by name."""

from collections.abc import Callable

from .base import Outcome, Workload, WrongOutcomeError, require
from .draft import NOW, Draft
from .evicting import hopeless, preempt, reclaim, unique_victims
from .placing import (
    backlog,
    crowded,
    gangs,
    giant_gang,
    many_queues,
    many_resources,
    mixed,
    spread,
    unique_shapes,
    zone_affinity,
)
from .policies import claimed_devices, queue_tree, shared_cards, topology
from .traced import openb

__all__ = ["NOW", "WORKLOADS", "Outcome", "Workload", "WrongOutcomeError", "build", "require"]

_TYPICAL = (gangs, mixed, spread, backlog, crowded, preempt, reclaim, openb)
_CLIFFS = (
    unique_shapes,
    many_queues,
    giant_gang,
    many_resources,
    zone_affinity,
    unique_victims,
    hopeless,
)
_POLICIES = (queue_tree, topology, shared_cards, claimed_devices)

WORKLOADS: dict[str, Callable[[Draft], Workload]] = {
    builder.__name__: builder for builder in (*_TYPICAL, *_CLIFFS, *_POLICIES)
}


def build(name: str, nodes: int, *, demand: int | None = None, seed: int = 0) -> Workload:
    """The workload `name` on `nodes` nodes, with the waiting work of `demand` nodes if given."""
    return WORKLOADS[name](Draft(nodes, demand or nodes, seed))
