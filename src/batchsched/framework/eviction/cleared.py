"""How many tasks a filter on room, such as that of cards, would pass with all candidates gone.

Sums of resources know nothing of such room. So the filter is shown the nodes' summaries without
the candidates, which moves no task. If it reads their load in any other way, its answer is void.
"""

from collections.abc import Collection, Sequence

import numpy as np

from batchsched.cluster import Task
from batchsched.cluster.books import Books
from batchsched.cluster.status import TERMINATING
from batchsched.cluster.summaries import Summarize
from batchsched.cluster.table import Column, Rows
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import BoundedFilter
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.core.victim_table import Floats, Selection
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.kinds import Kind

_MOST_TASKS = 200
"""With more candidates, the nodes that have any are taken to have room."""


def narrow_by_filters(
    context: Context, slots: Floats, kind: Kind, kinds: Sequence[Kind], candidates: Selection | None
) -> None:
    """Lower the `slots` that resources would leave the kind."""
    rules = [(check, check.rule) for check in kind.shape.core.load_filters]
    checks = [check for check, it in rules if isinstance(it, BoundedFilter) and it.awaits_room]
    if not checks:
        return
    shown, gone = slots > 0, list[Task]()
    if candidates is not None:
        candidates = candidates.where(shown[candidates.row])
        if len(candidates) <= _MOST_TASKS:
            gone = candidates.tasks
        else:
            shown[candidates.row] = False
    for check in checks:
        nodes, narrowed = _Cleared(context.books, np.flatnonzero(shown), gone), slots.copy()
        Capacity(context, FUTURE).narrow(narrowed, check, kind, kinds, nodes)
        if not (gone and nodes._read):
            slots[:] = narrowed


class _Cleared(Nodes):
    """Its summaries leave out the tasks that are `gone`. `_read` notes whatever does not."""

    __slots__ = ("_gone",)

    def __init__(self, books: Books, rows: Rows, gone: Collection[Task]):
        super().__init__(books, rows, future=True)
        self._gone = set(gone)

    def summary(self, summarize: Summarize) -> Column:
        if summarize not in self._cache:
            known, gone = len(self._read), self._gone
            matrix = self._cache[summarize] = super().summary(summarize).copy()
            del self._read[known:]
            assert self._rows is not None
            for node in {self._books.nodes[task.node or ""] for task in gone}:
                tasks = node._tasks.values()
                staying = [t for t in tasks if t.status is not TERMINATING and t not in gone]
                numbers = summarize(node.info, staying)
                matrix[: len(numbers), self._rows.searchsorted(node._row)] = numbers
        return self._cache[summarize]

    def used(self, resource: str) -> Column:
        self._read.append((None, None))
        return super().used(resource)

    def nominal(self, resource: str) -> Column:
        self._read.append((None, None))
        return super().nominal(resource)
