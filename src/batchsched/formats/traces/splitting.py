"""Logs state what a whole job needs. The scheduler places tasks, each on one node."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping

from batchsched.formats.traces.workload import GPU
from batchsched.model import NodeInfo, Resource
from batchsched.model.resource import CPU, MEMORY

_WIDE = 1024
"""Above so many processors, a task for each would make the job slow to simulate."""
_ROUNDING = 0.01


class Splitter:
    """Splits jobs into equal tasks that suit the `nodes`."""

    def __init__(self, nodes: Iterable[NodeInfo]):
        kinds = Counter((node.allocatable.units, len(node.cards)) for node in nodes)
        self._sizes = [
            ({**units, GPU: cards or units.get(GPU, 0)}, count)
            for (units, cards), count in kinds.items()
        ]
        self._has_memory = any(size.get(MEMORY) for size, _ in self._sizes)
        self._cores = math.gcd(*[size.get(CPU, 0) // 1000 for size, _ in self._sizes]) or 1
        self._split = functools.cache(self._fewest_tasks)
        self._notes: Counter[str] = Counter()

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} {note}" for note, count in self._notes.items()]

    def split(self, units: Mapping[str, int], *, nodes: int = 1) -> tuple[int, dict[str, int]]:
        """The fewest tasks that the cluster can hold, `nodes` or more, and the needs of each."""
        wanted = {name: amount for name, amount in units.items() if amount}
        if not self._has_memory and wanted.pop(MEMORY, 0):
            self._notes["jobs ask for memory, which was left out since no node lists any"] += 1
        tasks = self._split(tuple(wanted.items()), max(nodes, 1))
        return tasks, {name: amount // tasks for name, amount in wanted.items()}

    def processors(self, count: int) -> tuple[int, Resource]:
        """A task for each processor. A wide job's are as large as divide every node's cores."""
        grain = 1
        if count > _WIDE:
            grain = max(n for n in _divisors(self._cores) if -count % n <= _ROUNDING * count)
        if grain > 1:
            note = f"jobs of over {_WIDE:,} processors have tasks of several cores each"
            self._notes[f"{note}, and up to {_ROUNDING:.0%} more in all"] += 1
        return -(-count // grain), cores(grain)

    def _fewest_tasks(self, wanted: tuple[tuple[str, int], ...], nodes: int) -> int:
        units = dict(wanted)
        if gpus := units.get(GPU):
            choices = [count for count in _divisors(gpus) if count >= min(nodes, gpus)]
        else:
            largest = max([size.get(CPU, 0) for size, _ in self._sizes], default=0)
            least = max(nodes, -(-units.get(CPU, 0) // largest) if largest else 1)
            choices = [least << doublings for doublings in range(8)]
            choices = [least, *(count for count in choices if count * 1000 <= units.get(CPU, 0))]
        return next((count for count in choices if self._holds(units, count)), choices[0])

    def _holds(self, units: Mapping[str, int], tasks: int) -> bool:
        each = {name: amount // tasks for name, amount in units.items() if amount >= tasks}
        slots = 0
        for size, count in self._sizes:
            slots += count * min(
                [size.get(name, 0) // n for name, n in each.items()], default=tasks
            )
        return slots >= tasks


@functools.lru_cache(maxsize=4096)
def cores(count: int) -> Resource:
    return Resource(cpu=count)


@functools.lru_cache(maxsize=256)
def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, min(math.isqrt(number), 10**4) + 1) if not number % n]
    return sorted({*small, *(number // n for n in small)})
