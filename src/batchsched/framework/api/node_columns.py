"""What a rule sees: some nodes, as read-only columns."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Node, Tally, Task, TaskStatus
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.summaries import Summaries, Summarize
from batchsched.cluster.table import Column, Grouping, Mask, Rows
from batchsched.model import NamespaceInfo, Selector
from batchsched.model.resource import CPU
from batchsched.model.selector import NODE_NAME, Operator

T = TypeVar("T", bound=np.generic)
Scores = NDArray[np.floating[Any]] | NDArray[np.integer[Any]]

Extra = tuple[Column, Units, tuple[int, int]]
"""How many imagined tasks each row has, and the demand and nominal size of each."""

_EVERYWHERE = ""
"""As a label that a rule has read: no node has it, so all lie in one domain."""


class Nodes:
    """Columns with one entry for each of some nodes. Amounts are in `Resource.units`.

    The state shown may be imagined: with more tasks placed, or with victims gone.
    """

    __slots__ = ("_books", "_cache", "_candidates", "_extra", "_future", "_read", "_rows", "_table")

    def __init__(
        self,
        books: Books,
        rows: Rows | None = None,
        *,
        future: bool = False,
        extra: Extra | None = None,
        candidates: Mask | None = None,
    ):
        self._books = books
        self._table = books.table
        self._rows = rows
        self._future = future
        self._extra = extra
        self._candidates = candidates
        self._cache: dict[Hashable, NDArray[Any]] = {}
        self._read: list[tuple[Tally | str | None, Hashable]] = []

    def __len__(self) -> int:
        return self._table.size if self._rows is None else len(self._rows)

    def __repr__(self) -> str:
        return f"<Nodes: {len(self)} of {self._table.size}>"

    def _select(self, column: NDArray[T]) -> NDArray[T]:
        if self._rows is not None:
            return column[self._rows]
        view = column.view()
        view.flags.writeable = False
        return view

    def allocatable(self, resource: str) -> Column:
        """What tasks may use."""
        return self._select(self._table.columns(resource).allocatable)

    def used(self, resource: str) -> Column:
        """What their tasks request."""
        column = self._cache.get(resource)
        if column is None:
            columns = self._table.columns(resource)
            if self._future:
                column = self.allocatable(resource) - self._select(columns.future)
            else:
                column = self._select(columns.used)
            if self._extra is not None:
                column = column + self._extra[0] * self._extra[1].get(resource, 0)
            self._cache[resource] = column
        return column

    def idle(self, resource: str) -> Column:
        """Allocatable less used. It may be negative."""
        return self.allocatable(resource) - self.used(resource)

    def releasing(self, resource: str) -> Column:
        """The part of `used` that terminating tasks hold."""
        columns = self._table.columns(resource)
        leaving = columns.future + columns.pipelined + columns.used - columns.allocatable
        return self._select(leaving * (not self._future))

    def nominal(self, resource: str) -> Column:
        """The sum of their tasks' `nominal` cpu or memory."""
        column = self._select(self._table.nominal(resource))
        if self._extra is not None:
            return column + self._extra[0] * self._extra[2][resource != CPU]
        return column

    def _room(self, resource: str, *, now: bool) -> Column:
        columns = self._table.columns(resource)
        room = columns.free if now else columns.future
        if self._rows is not None:
            room = room[self._rows]
        if self._extra is not None:
            return room - self._extra[0] * self._extra[1][resource]
        return room

    def tally(self, tally: Tally, key: Hashable, *, terminating: bool = True) -> Column:
        """The tally's sum under `key` over bound and nominated tasks, and `terminating` ones."""
        self._read.append((tally, key))
        staying = self._future or not terminating
        return self._select(self._books.tally(tally).column(key, self._table, staying=staying))

    def tally_sum(self, tally: Tally, key: Hashable, *, terminating: bool = True) -> int:
        """As `tally`, but summed over all nodes, also lost ones. For a rule that reads them all."""
        self._read += [(tally, key), (_EVERYWHERE, None)]
        staying = self._future or not terminating
        return sum([sums[staying] for sums in self._books.tally(tally).sums.get(key, {}).values()])

    def tally_keys(self, tally: Tally) -> Mapping[Hashable, Collection[Any]]:
        """The keys under which any placed task counts, on any node, by their `Tally.group`."""
        self._read.append((None, tally))
        return self._books.tally(tally).groups

    def counted(self, tally: Tally, key: Hashable, *, leaving: bool = False) -> list[Task]:
        """The tasks that count under `key`, on any node. It is for a rule that reads them all.

        With `leaving`, terminating tasks count even where they are imagined to have gone.
        """
        self._read += [(tally, key), (_EVERYWHERE, None)]
        return [
            task
            for node in self._books.tally(tally).sums.get(key, ())
            for task in node._tasks.values()
            if leaving or not self._future or task.status is not TaskStatus.TERMINATING
            if key in dict(tally.amounts(task))
        ]

    def takes_another(self, summarize: Summarize, count: Callable[[Column], Any]) -> Mask:
        """Which can take a task, if `count` of the `summary` says how many each takes in a row.

        Unlike a test of the summary itself, it lets a run of equal tasks be planned in one pass.
        """
        known = len(self._read)
        counts = np.asarray(count(self.summary(summarize)), dtype=np.int64)
        if self._extra is None:
            return counts > 0
        del self._read[known:], self._cache[summarize]
        return counts > self._extra[0]

    def summary(self, summarize: Summarize) -> Column:
        """A matrix with a column for each node: `summarize` of its info and of its tasks.

        It is called only for nodes that changed. How many numbers it gives must follow from the
        info alone; shorter columns are filled with 0. Tasks count as they do in `tally`.
        """
        matrix = self._cache.get(summarize)
        if matrix is None:
            self._read.append((None, None))
            table, staying = self._table, self._future
            kept = table.derived(
                (summarize, staying), lambda: Summaries(table, summarize, staying=staying)
            )
            matrix = kept.current()
            matrix = matrix.view() if self._rows is None else matrix.take(self._rows, axis=1)
            matrix.flags.writeable = False
            self._cache[summarize] = matrix
        return matrix

    def fixed(self, build: Callable[["Nodes"], NDArray[Any]]) -> NDArray[Any]:
        """A column that follows from descriptions alone. Equal `build`s run once, on all nodes.

        An array of no dimensions stands for one value on all nodes, and is returned as it is.
        """
        column = self._cache.get(build)
        if column is None:
            column = self._table.known(build)
            if column is None:
                column = self._table.derived(build, lambda: build(Nodes(self._books)))
            column = self._cache[build] = self._select(column) if column.ndim else column
        return column

    @property
    def candidates(self) -> Mask:
        """For a scorer that sees all nodes: those that the task may be placed on."""
        return np.ones(len(self), dtype=bool) if self._candidates is None else self._candidates

    @property
    def namespaces(self) -> Mapping[str, NamespaceInfo]:
        """The namespaces that the host has described."""
        self._books.readings.parts.add(NamespaceInfo)
        return self._books.namespaces

    def _label(self, key: str) -> Grouping:
        if key == NODE_NAME:
            return self._table.grouping("name")
        return self._table.grouping("labels", key)

    def by_field(self, field: str, function: Callable[[Any], Any]) -> NDArray[Any]:
        """`function` of that field of `NodeInfo`, called once for each distinct value."""
        return self._spread(self._table.grouping(field), function)

    def by_label(self, key: str, function: Callable[[str | None], Any]) -> NDArray[Any]:
        """`function` of that label, or of None without it, called once for each distinct value."""
        return self._spread(self._label(key), function)

    def _spread(self, grouping: Grouping, function: Callable[[Any], Any]) -> NDArray[Any]:
        results: NDArray[Any] = np.array([function(value) for value in grouping.values] or [False])
        return results[self._select(grouping.codes)]

    def each(self, function: Callable[[Node], Any]) -> NDArray[Any]:
        """`function` of each node's view. This is a loop in Python, so it is slow."""
        self._read.append((None, None))
        nodes = self._table.nodes
        rows = range(len(nodes)) if self._rows is None else self._rows.tolist()
        return np.array([function(nodes[row]) for row in rows])

    def labelled(self, key: str, values: Iterable[str | None]) -> Mask:
        """Which have one of these values of the label. None stands for a missing label."""
        grouping = self._label(key)
        wanted = np.zeros(len(grouping.values), dtype=bool)
        wanted[[grouping.index[value] for value in values if value in grouping.index]] = True
        return wanted[self._select(grouping.codes)]

    def has_label(self, key: str) -> Mask:
        """Which have the label at all."""
        grouping = self._label(key)
        present: Mask = self._select(grouping.codes) != grouping.index.get(None, -1)
        return present

    def matching(self, selector: Selector) -> Mask:
        """Which have labels that `selector` matches."""
        matches = np.ones(len(self), dtype=bool)
        for key, value in selector.labels.items():
            matches &= self.labelled(key, [value])
        for test in selector.requirements:
            if test.operator in (Operator.IN, Operator.NOT_IN):
                matches &= self.labelled(test.key, test.values) == (test.operator is Operator.IN)
            else:
                matches &= self.by_label(test.key, test.accepts)
        return matches

    def domains(self, key: str) -> Rows:
        """A number for each value of the label, from 0. Nodes without it share a number too."""
        return self._select(self._label(key).codes)

    def domain_sum(self, column: NDArray[Any], key: str) -> NDArray[Any]:
        """For each node, the sum of `column` over those with its value of the label, else 0."""
        self._read.append((key, None))
        grouping = self._label(key)
        missing = grouping.index.get(None)
        if len(grouping.values) == self._table.size and missing is None:
            return column
        codes = self._select(grouping.codes)
        some = np.flatnonzero(column != 0)
        sums = np.bincount(codes[some], weights=column[some], minlength=len(grouping.values))
        if missing is not None:
            sums[missing] = 0
        return sums.take(codes)
