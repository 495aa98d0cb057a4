"""Cycles on a full cluster with a backlog, while jobs come and go and the inventory changes."""

import statistics

from .measure import settle
from .settings import SMALLEST_SIZE, node_count
from .shared_cluster import SharedCluster
from .workloads import require

ACTIONS = ["placing", "evicting"]
INVENTORIES = ["still", "autoscaled", "monitored"]
WARM_UP = 5


def busy_size(nodes: int) -> int:
    """2,000 nodes, at the full size."""
    return max(2 * nodes // 5, SMALLEST_SIZE // 2)


def cycle_times(nodes: int, actions: str, inventory: str) -> list[float]:
    """The CPU seconds of a new scheduler's cycles: 105, at 2,000 nodes. The last is checked."""
    host = SharedCluster(nodes, evicting=actions == "evicting")
    settle()
    times, binds = [], 0
    for left in reversed(range(WARM_UP + min(max(nodes // 20, 1), 100))):
        if inventory == "autoscaled":
            host.autoscale()
        elif inventory == "monitored":
            host.monitor()
        seconds, result = host.cycle(checked=not left)
        times.append(seconds)
        binds += len(result.binds)
    require(binds > 0, "nothing was placed")
    return times


class BusyCluster:
    """The first cycle, and the median and the slowest of those after the warm-up."""

    params = (ACTIONS, INVENTORIES)
    param_names = ("actions", "inventory")
    unit = "seconds"
    timeout = 1800

    def setup(self, actions: str, inventory: str) -> None:
        self.times = cycle_times(busy_size(node_count()), actions, inventory)

    def track_first(self, actions: str, inventory: str) -> float:
        return self.times[0]

    def track_median(self, actions: str, inventory: str) -> float:
        return statistics.median(self.times[WARM_UP:])

    def track_slowest(self, actions: str, inventory: str) -> float:
        return max(self.times[WARM_UP:])
