"""What the planners keep from one session to the next, to save time."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from batchsched.cluster.books import Books
from batchsched.cluster.table import NodeTable
from batchsched.framework.core.hooks import HookTable
from batchsched.framework.core.ranking import Rankings
from batchsched.framework.core.shapes import Shapes
from batchsched.framework.core.victim_table import VictimTable

T = TypeVar("T")


class Caches:
    """One scheduler's caches. They depend on its plugins, so no two schedulers share any."""

    table: NodeTable | None = None
    shapes: Shapes
    rankings: Rankings
    victim_table: VictimTable | None

    def __init__(self, books: Books, hooks: HookTable):
        self._books = books
        self._hooks = hooks
        self._layout_version = books.layout_version
        self._times_forgotten = -1
        self.derived: dict[Hashable, Any] = {}
        """Behind `Session.derived`."""

    def follow_books(self) -> NodeTable:
        """Drop whatever a change of nodes, queues and the like has outdated."""
        books = self._books
        if self._layout_version != books.layout_version:
            self._layout_version = books.layout_version
            self.derived.clear()
        if self.table is not books.table:
            if self._times_forgotten != books.times_forgotten or not self.shapes.still_hold():
                self._times_forgotten = books.times_forgotten
                self.shapes = Shapes(books, self._hooks)
            self.rankings = Rankings(books)
            self.victim_table = None
        self.table = books.table
        return self.table


def cached(cache: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    try:
        value: T = cache[key]
    except KeyError:
        value = cache[key] = build()
    return value
