"""The nodes as columns: one row each, in the order of their names."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.node import Node
from batchsched.cluster.readings import Readings
from batchsched.model import NodeInfo
from batchsched.model.resource import CPU, MEMORY

T = TypeVar("T")
Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

_FIELDS = attrs.fields_dict(NodeInfo).keys()

HUGE = 2**61
"""Columns stop here, so that sums of a few never wrap. Larger demands are tested in Python."""


def clipped(amounts: list[int]) -> Column:
    if amounts and not -HUGE <= min(amounts) <= max(amounts) <= HUGE:
        amounts = [max(-HUGE, min(amount, HUGE)) for amount in amounts]
    return np.array(amounts, dtype=np.int64)


class Columns:
    """One resource on every node. `free` can be bound now; `future` once victims have left."""

    __slots__ = ("allocatable", "free", "future", "pipelined", "used")

    def __init__(self, nodes: list[Node], resource: str):
        self.allocatable = clipped([node._capacity.get(resource, 0) for node in nodes])
        self.used = clipped([node._used.get(resource, 0) for node in nodes])
        self.free = self.allocatable - self.used
        self.future = self.free.copy()
        self.pipelined = np.zeros(len(nodes), dtype=np.int64)
        inexact = np.flatnonzero((self.allocatable == HUGE) | (self.used == HUGE)).tolist()
        for node in [n for n in nodes if n._releasing or n._pipelined] + [
            nodes[i] for i in inexact
        ]:
            self.write(node, resource)
        self.allocatable.flags.writeable = False

    def carried_over(self, rows: Rows, changed: list[Node], resource: str) -> "Columns":
        """For a later table, whose nodes had these `rows` here. The `changed` are read anew."""
        later = copy.copy(self)
        for name in self.__slots__:
            setattr(later, name, getattr(self, name)[rows])
        for node in changed:
            later.allocatable[node._row] = min(node._capacity.get(resource, 0), HUGE)
            later.pipelined[node._row] = 0
            later.write(node, resource)
        later.allocatable.flags.writeable = False
        return later

    def write(self, node: Node, resource: str) -> None:
        row, used, pipelined = node._row, node._used.get(resource, 0), 0
        free = future = node._capacity.get(resource, 0) - used
        if node._releasing or node._pipelined:
            pipelined = node._pipelined.get(resource, 0)
            future += node._releasing.get(resource, 0) - pipelined
            free = min(free, future)
            self.pipelined[row] = min(pipelined, HUGE)
        if used + pipelined > HUGE or future > HUGE:
            used, free, future = clipped([used, free, future]).tolist()
        self.used[row], self.free[row], self.future[row] = used, free, future


class Grouping:
    """The distinct values of something in the nodes' descriptions, and each row's number there."""

    __slots__ = ("codes", "index", "values")

    def __init__(self, index: dict[Any, int], codes: Rows):
        self.index, self.codes, self.values = index, codes, list(index)
        codes.flags.writeable = False

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Grouping":
        index: dict[Any, int] = {}
        codes = [index.setdefault(value, len(index)) for value in values]
        return cls(index, np.array(codes, dtype=np.intp))

    def carried_over(self, rows: Rows, changed: Mapping[int, Any]) -> "Grouping":
        """As `Columns.carried_over`. Values are numbered by their first rows, as `of` does."""
        index, codes = dict(self.index), self.codes[rows]
        for row, value in changed.items():
            codes[row] = index.setdefault(value, len(index))
        first = np.full(len(index), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        order, values = np.argsort(first), list(index)
        present = order[: np.count_nonzero(first < len(codes))].tolist()
        return Grouping(
            {values[old]: new for new, old in enumerate(present)}, order.argsort()[codes]
        )


class NodeTable:
    """Columns are built when first read. A change of the nodes starts a new table.

    That takes over what it can from the `earlier` one, in which each changed node was touched.
    """

    def __init__(self, nodes: Mapping[str, Node], readings: Readings, earlier: "NodeTable | None"):
        self._readings = readings
        self.nodes = [nodes[name] for name in sorted(nodes)]
        self._earlier_rows = np.array([node._row for node in self.nodes], dtype=np.intp)
        for row, node in enumerate(self.nodes):
            node._row = row
        self.size = len(self.nodes)
        self.log: list[int] = []
        self._log_start = self.version = 0
        self._unwritten: dict[Node, None] = {}
        self._columns: dict[str, Columns] = {}
        self._nominal: dict[str, Column] = {}
        self._derived: dict[Hashable, Any] = {}
        self.known = self._derived.get
        self.is_outdated = False
        """Once it is, it only notes the nodes that are touched, for the next table."""
        self._changed: list[Node] = []
        self._earlier_groupings: dict[Hashable, Grouping] = {}
        if earlier is not None and 2 * len(earlier._unwritten) < earlier.size:
            self._take_over(earlier)

    def _take_over(self, earlier: "NodeTable") -> None:
        rows = self._earlier_rows
        self._changed = changed = [node for node in earlier._unwritten if node._row >= 0]
        for resource, columns in earlier._columns.items():
            self._columns[resource] = columns.carried_over(rows, changed, resource)
        self._nominal = {resource: column[rows] for resource, column in earlier._nominal.items()}
        self._unwritten = dict.fromkeys(changed)
        derived = earlier._derived.items()
        self._earlier_groupings = {part: it for part, it in derived if isinstance(it, Grouping)}

    def touch(self, node: Node) -> None:
        self._unwritten[node] = None
        self.log.append(node._row)
        self.version += 1

    def changed_since(self, version: int) -> list[int] | None:
        """The rows whose load changed, with repeats, or None if that is no longer known."""
        return self.log[version - self._log_start :] if version >= self._log_start else None

    def trim_log(self) -> None:
        if len(self.log) > 2 * self.size + 256:
            dropped = len(self.log) - self.size
            del self.log[:dropped]
            self._log_start += dropped

    def columns(self, resource: str) -> Columns:
        if self._unwritten:
            self._write()
        columns = self._columns.get(resource)
        if columns is None:
            columns = self._columns[resource] = Columns(self.nodes, resource)
        return columns

    def nominal(self, resource: str) -> Column:
        if self._unwritten:
            self._write()
        if not self._nominal:
            self._nominal[CPU] = clipped([node._nominal_cpu for node in self.nodes])
            self._nominal[MEMORY] = clipped([node._nominal_memory for node in self.nodes])
        return self._nominal[resource]

    def _write(self) -> None:
        if self.is_outdated:
            return
        built, nominal = self._columns, self._nominal
        for node in self._unwritten:
            for resource in node._used | node._pipelined if node._pipelined else node._used:
                if columns := built.get(resource):
                    columns.write(node, resource)
            if nominal:
                nominal[CPU][node._row] = min(node._nominal_cpu, HUGE)
                nominal[MEMORY][node._row] = min(node._nominal_memory, HUGE)
        self._unwritten.clear()

    def grouping(self, field: str, label: str | None = None) -> Grouping:
        """By a field of the descriptions, or by one of their `labels`."""
        part = (NodeInfo, field) if label is None else (NodeInfo, field, label)
        grouping: Grouping | None = self.known(part)
        if grouping is None:
            outer = field.partition(".")[0]
            self._readings.parts.add((NodeInfo, outer, *part[2:]) if outer in _FIELDS else NodeInfo)
            earlier = self._earlier_groupings.pop(part, None)
            nodes = self.nodes if earlier is None else self._changed
            values = list(map(attrgetter(f"_info.{field}"), nodes))
            values = values if label is None else [labels.get(label) for labels in values]
            if earlier is None:
                made = Grouping.of(values)
            else:
                changed = {node._row: value for node, value in zip(nodes, values, strict=True)}
                made = earlier.carried_over(self._earlier_rows, changed)
            grouping = self.derived(part, lambda: made)
        return grouping

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something that follows from the nodes' descriptions alone, built once."""
        try:
            value: T = self._derived[key]
        except KeyError:
            if len(self._derived) >= 512:
                del self._derived[next(iter(self._derived))]
            value = self._derived[key] = build()
        return value
