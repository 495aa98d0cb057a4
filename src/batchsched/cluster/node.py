"""The books' view of a node."""

from collections.abc import Mapping
from types import MappingProxyType

from batchsched.cluster.amounts import Sums, Units, add, as_resource
from batchsched.cluster.readings import Readings
from batchsched.cluster.status import PIPELINED, TERMINATING
from batchsched.cluster.task import Task
from batchsched.model import NodeInfo, Resource
from batchsched.model.frozen import EMPTY
from batchsched.model.resource import SLOTS

UNLIMITED = 2**40


class Node:
    """A node as the books see it. Read-only, and always current."""

    __slots__ = (
        "_capacity",
        "_info",
        "_nominal_cpu",
        "_nominal_memory",
        "_pipelined",
        "_readings",
        "_releasing",
        "_row",
        "_tasks",
        "_used",
        "name",
    )
    _capacity: Units

    def __init__(self, info: NodeInfo, readings: Readings):
        self.name = info.name
        self._readings = readings
        self._tasks: dict[str, Task] = {}
        self._row = -1
        self._clear()
        self._describe(info)

    def _clear(self) -> None:
        """All that `_count` adds up."""
        self._tasks.clear()
        self._used: Sums = {}
        self._releasing: Sums = {}
        self._pipelined: Sums = {}
        self._nominal_cpu = self._nominal_memory = 0

    def _describe(self, info: NodeInfo, cluster_wide: Units = EMPTY) -> None:
        self._info = info
        units = info.allocatable.units
        units = {**cluster_wide, **units} if cluster_wide else units
        self._capacity = units if SLOTS in units else {**units, SLOTS: UNLIMITED}

    def _count(self, task: Task, sign: int) -> None:
        if sign > 0:
            self._tasks[task.name] = task
        else:
            del self._tasks[task.name]
        if task.status is PIPELINED:
            add(self._pipelined, task.demand, sign)
            return
        add(self._used, task.demand, sign)
        cpu, memory = task.nominal
        self._nominal_cpu += cpu * sign
        self._nominal_memory += memory * sign
        if task.status is TERMINATING:
            add(self._releasing, task.demand, sign)

    def _idle(self, resource: str) -> int:
        return self._capacity.get(resource, 0) - self._used.get(resource, 0)

    def _future(self, resource: str) -> int:
        coming = self._releasing.get(resource, 0) - self._pipelined.get(resource, 0)
        return self._capacity.get(resource, 0) - self._used.get(resource, 0) + coming

    @property
    def info(self) -> NodeInfo:
        """What the host last said."""
        if self._readings.in_session:
            self._readings.parts.add(NodeInfo)
        return self._info

    @property
    def tasks(self) -> Mapping[str, Task]:
        """The tasks that occupy it or are nominated to it."""
        return MappingProxyType(self._tasks)

    @property
    def allocatable(self) -> Resource:
        """What tasks may use."""
        return self._info.allocatable

    @property
    def used(self) -> Resource:
        """What its tasks request, terminating ones included."""
        slots = {SLOTS: self._used.get(SLOTS, 0)} if SLOTS in self.allocatable else {}
        cluster_wide = self._capacity.keys() - self.allocatable.units.keys()
        own = {name: n for name, n in self._used.items() if name not in cluster_wide}
        return as_resource(own) + Resource.from_units(slots)

    @property
    def idle(self) -> Resource:
        """Allocatable less used. Negative where the node is overdrawn."""
        return self.allocatable - self.used

    @property
    def releasing(self) -> Resource:
        """The part of `used` that terminating tasks hold."""
        return as_resource(self._releasing)

    @property
    def pipelined(self) -> Resource:
        """What is promised to nominated tasks."""
        return as_resource(self._pipelined)

    def __repr__(self) -> str:
        return f"<Node {self.name!r} idle: {self.idle}>"
