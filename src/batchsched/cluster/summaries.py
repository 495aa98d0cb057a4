"""A few numbers about each node's tasks, as a matrix that is rebuilt only where nodes changed."""

from collections.abc import Callable, Sequence

import numpy as np

from batchsched.cluster.status import TERMINATING
from batchsched.cluster.table import Column, NodeTable
from batchsched.cluster.task import Task
from batchsched.model import NodeInfo

Summarize = Callable[[NodeInfo, Sequence[Task]], Sequence[int]]


class Summaries:
    """One column for each node. With `staying`, terminating tasks are left out."""

    def __init__(self, table: NodeTable, summarize: Summarize, *, staying: bool):
        self._table = table
        self._summarize = summarize
        self._staying = staying
        self._rebuild()

    def _of(self, row: int) -> Sequence[int]:
        node = self._table.nodes[row]
        tasks = list(node._tasks.values())
        if self._staying:
            tasks = [task for task in tasks if task.status is not TERMINATING]
        return self._summarize(node.info, tasks)

    def _rebuild(self) -> None:
        numbers = [self._of(row) for row in range(self._table.size)]
        length = max(map(len, numbers), default=0)
        padded = [[*summary, *[0] * (length - len(summary))] for summary in numbers]
        self._matrix = np.array(padded, dtype=np.int64).reshape(len(padded), length).T.copy()
        self._version = self._table.version

    def current(self) -> Column:
        table = self._table
        if self._version != table.version:
            log = table.changed_since(self._version)
            if log is None:
                self._rebuild()
            for row in set(log or ()):
                numbers = self._of(row)
                self._matrix[: len(numbers), row] = numbers
            self._version = table.version
        return self._matrix
