"""What ten times the nodes, or ten times the waiting tasks, cost. 10 is linear."""

from functools import partial

from .measure import peak_bytes, settle, timed, tracing
from .settings import SMALLEST_SIZE, node_count
from .workloads import NOW, build


class Tenfold:
    """A first cycle at the full size, over one with a tenth of the nodes or of the tasks."""

    params = (["gangs", "mixed", "preempt"], ["nodes", "tasks"])
    param_names = ("workload", "growing")
    unit = "ratio"

    def setup(self, name: str, growing: str) -> None:
        tenth = max(node_count() // 10, SMALLEST_SIZE // 4)
        whole = 10 * tenth
        smaller, larger = {
            "nodes": ((tenth, tenth), (whole, tenth)),
            "tasks": ((whole, tenth), (whole, whole)),
        }[growing]
        self.smaller = (name, *smaller)
        self.larger = (name, *larger)
        _seconds(name, tenth, tenth)  # so that neither side pays for imports

    def track_time(self, name: str, growing: str) -> float:
        pairs = [(_seconds(*self.smaller), _seconds(*self.larger)) for _ in range(2)]
        smaller, larger = map(min, zip(*pairs, strict=True))
        return larger / smaller

    def track_peak_memory(self, name: str, growing: str) -> float:
        return _peak(*self.larger) / _peak(*self.smaller)


def _seconds(name: str, nodes: int, demand: int) -> float:
    workload = build(name, nodes, demand=demand)
    scheduler = workload.scheduler()
    settle()
    seconds, result = timed(partial(scheduler.run_cycle, now=NOW))
    workload.check(scheduler.cluster, result)
    return seconds


def _peak(name: str, nodes: int, demand: int) -> int:
    with tracing():
        workload = build(name, nodes, demand=demand)
        scheduler = workload.scheduler()
        result = scheduler.run_cycle(now=NOW)
        peak = peak_bytes()
    workload.check(scheduler.cluster, result)
    return peak
