"""Amounts as plain dicts of integer units, which is how the books add them up."""

import functools
from collections.abc import Mapping

from batchsched.model import TaskInfo
from batchsched.model.frozen import FrozenMap
from batchsched.model.resource import CPU, MEMORY, SLOTS
from batchsched.model.resource_list import Resource

Units = Mapping[str, int]
Sums = dict[str, int]

_NOMINAL_CPU = 100
_NOMINAL_MEMORY = 200 * 2**20


def add(sums: Sums, amounts: Units, times: int = 1) -> None:
    for name, amount in amounts.items():
        sums[name] = sums.get(name, 0) + amount * times


def as_resource(sums: Units) -> Resource:
    """What people expect to see: no task slots, and no names that have fallen to zero."""
    return Resource.from_units({name: n for name, n in sums.items() if n and name != SLOTS})


@functools.lru_cache(maxsize=16384)
def footprint(requests: Units, nominal: Units | None) -> tuple[Units, tuple[int, int]]:
    """A task's demand, and the cpu and memory that it weighs. Equal tasks share one result."""
    demand = FrozenMap({name: n for name, n in sorted(requests.items()) if n} | {SLOTS: 1})
    if nominal is None:
        return demand, (requests.get(CPU, _NOMINAL_CPU), requests.get(MEMORY, _NOMINAL_MEMORY))
    return demand, (nominal.get(CPU, 0), nominal.get(MEMORY, 0))


def nominal_size(task: TaskInfo) -> tuple[int, int]:
    """The cpu and memory that a task weighs when nodes are ranked by load, as `Task.nominal`."""
    return footprint(task.requests.units, None if task.nominal is None else task.nominal.units)[1]
