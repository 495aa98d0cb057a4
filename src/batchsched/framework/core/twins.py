"""Nodes that agree in size and load, so that a new shape is scored on one of each.

A large cluster has far fewer such classes than nodes. Twins get the same score from a rule that
reads only amounts. Whether it does is observed, not declared: it is shown a view that notes
anything else that it reads, and its answer is then thrown away.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster.books import Books
from batchsched.cluster.table import Grouping, NodeTable, Rows
from batchsched.framework.api.node_columns import Nodes

FEWEST_NODES = 512
_PATIENCE = 32
"""Finding the classes costs about as much as scoring all nodes so many times."""


class Twins:
    """The classes on one node table.

    Attributes:
        classes: The number of each row's class, as of the last call of `one_of_each`.
        discerning: The types of the rules that were seen to read more than amounts.
    """

    def __init__(self, table: NodeTable):
        self._table = table
        self._numbers: dict[Hashable, int] = {}
        self._version: int | None = None
        self._asked = 0
        self.classes: Rows = np.zeros(table.size, dtype=np.intp)
        self.discerning: set[type] = set()

    @classmethod
    def of(cls, table: NodeTable) -> "Twins":
        return table.derived(Twins.of, partial(cls, table))

    def one_of_each(self) -> Rows | None:
        """A row for each class number, or -1 where none is left. None if that would not pay."""
        self._asked += 1
        if self._asked <= _PATIENCE:
            return None
        self._follow_table()
        size = self._table.size
        rows = np.full(len(self._numbers), -1)
        rows[self.classes] = np.arange(size)
        return rows if 2 * np.count_nonzero(rows >= 0) <= size else None

    def _follow_table(self) -> None:
        table, numbers = self._table, self._numbers
        log = None if self._version is None else table.changed_since(self._version)
        if log is None or len(numbers) > 2 * table.size:
            numbers.clear()
            log = list(range(table.size))
        sizes = _sizes(table).codes
        for row in set(log):
            node = table.nodes[row]
            key: Hashable = sizes[row], node._nominal_cpu, node._nominal_memory, *node._used.items()
            if node._releasing or node._pipelined:
                key = key, tuple(node._releasing.items()), tuple(node._pipelined.items())
            self.classes[row] = numbers.setdefault(key, len(numbers))
        self._version = table.version


class OneOfEach(Nodes):
    """A view that notes in `_read` whatever else twins may differ in, as `Nodes` does for tasks."""

    __slots__ = ()

    def fixed(self, build: Callable[[Nodes], NDArray[Any]]) -> NDArray[Any]:
        column = super().fixed(build)
        if column.ndim and not self._table.derived(
            (_goes_by_size, build), partial(_goes_by_size, self._books, build)
        ):
            self._read.append((None, None))
        return column

    def by_field(self, field: str, function: Callable[[Any], Any]) -> NDArray[Any]:
        self._read.append((None, None))
        return super().by_field(field, function)

    def _label(self, key: str) -> Grouping:
        self._read.append((None, None))
        return super()._label(key)


def _sizes(table: NodeTable) -> Grouping:
    return table.grouping("allocatable.units")


def _goes_by_size(books: Books, build: Callable[[Nodes], NDArray[Any]]) -> bool:
    column, sizes = Nodes(books).fixed(build), _sizes(books.table)
    one_of_each = np.zeros(len(sizes.values), dtype=np.intp)
    one_of_each[sizes.codes] = np.arange(len(sizes.codes))
    return column.dtype.kind in "biuf" and np.array_equal(column, column[one_of_each[sizes.codes]])
