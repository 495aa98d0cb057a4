"""Every evictable task as a row of a flat table, sorted by node and then by priority."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.status import ALLOCATED, BOUND
from batchsched.cluster.table import Mask

Floats = NDArray[np.float64]


def is_evictable(task: Task) -> bool:
    """Whether it holds or awaits room, in a job that we know, and lets itself be evicted."""
    job = task.job
    return (
        task.status in ALLOCATED
        and job is not None
        and task.info.preemptable
        and job.info.preemptable
        and job.queue._known
    )


class Selection:
    """Some of the holders, and what they hold on each node."""

    def __init__(self, victim_table: "VictimTable", mask: Mask, nodes: int):
        self.victim_table = victim_table
        self.mask = mask
        self._nodes = nodes
        self._totals: dict[str, Floats] = {}

    def total(self, resource: str) -> Floats:
        if resource not in self._totals:
            amounts = self.victim_table.amounts(resource) * self.mask
            self._totals[resource] = np.bincount(
                self.victim_table.row, amounts, self._nodes
            ).astype(float)
        return self._totals[resource]


class VictimTable:
    """Lives as long as one node table. `refresh` reads only the nodes that changed."""

    def __init__(self, books: Books):
        self._table = books.table
        self._rebuild()

    def _rebuild(self) -> None:
        self._demands: dict[int, tuple[int, Units]] = {}
        self._by_demand: dict[str, Floats] = {}
        self._queues: dict[Queue, int] = {}
        self._adopt(self._read(self._table.nodes))

    def refresh(self) -> None:
        if self.version == self._table.version:
            return
        log = self._table.changed_since(self.version)
        if log is None or len(self._demands) + len(self._queues) > 2 * len(self.row) + 1000:
            self._rebuild()
            return
        changed = np.zeros(self._table.size, dtype=bool)
        changed[log] = True
        fresh = self._read([self._table.nodes[row] for row in np.flatnonzero(changed).tolist()])
        kept = ~changed[self.row]
        self._adopt(
            [np.concatenate([old[kept], new]) for old, new in zip(self._all, fresh, strict=True)]
        )

    def _read(self, nodes: Sequence[Node]) -> list[NDArray[Any]]:
        # One pass: visiting the tasks costs more than anything that is done with them.
        tasks = []
        facts: list[float] = []
        numbers: dict[Job | None, int] = {}
        demands, queues = self._demands, self._queues
        for node in nodes:
            row, job, number, demand, kind = node._row, None, 0, None, 0
            for task in filter(is_evictable, node._tasks.values()):
                if task.job is not job:
                    job, number = task.job, numbers.setdefault(task.job, len(numbers))
                if task.demand is not demand:
                    demand = task.demand
                    kind, _ = demands.setdefault(id(demand), (len(demands), demand))
                tasks.append(task)
                facts += row, number, kind, task.started if task.status is BOUND else math.inf
        rows, job_number, demand_number, start = np.fromiter(facts, float).reshape(-1, 4).T
        jobs, of_job = cast(list[Job], list(numbers)), job_number.astype(np.intp)
        columns = [
            rows.astype(np.intp),
            np.array([job.info.priority for job in jobs], dtype=float)[of_job],
            start,
            np.array([queues.setdefault(job.queue, len(queues)) for job in jobs], np.intp)[of_job],
            np.array([id(job) for job in jobs], dtype=np.uintp)[of_job],
            np.array([job.info.min_available for job in jobs], dtype=float)[of_job],
            demand_number.astype(np.intp),
            np.fromiter(tasks, dtype=object, count=len(tasks)),
        ]
        order = np.lexsort((columns[1], columns[0]))
        return [column[order] for column in columns]

    def _adopt(self, columns: list[NDArray[Any]]) -> None:
        order = np.argsort(columns[0], kind="stable")
        self._all = [column[order] for column in columns]
        self.row, self.priority, self.started, self._queue = self._all[:4]
        self.job, self._minimum, self._demand, self.tasks = self._all[4:]
        self.version = self._table.version
        self._amounts: dict[str, Floats] = {}
        self._surplus: Mask | None = None
        self._selections: dict[Hashable, Selection] = {}

    def amounts(self, resource: str) -> Floats:
        if resource not in self._amounts:
            known = self._by_demand.get(resource, np.zeros(0))
            if unseen := len(self._demands) - len(known):
                newest = itertools.islice(reversed(self._demands.values()), unseen)
                fresh = [float(demand.get(resource, 0)) for _, demand in newest]
                known = self._by_demand[resource] = np.append(known, fresh[::-1])
            self._amounts[resource] = known[self._demand]
        return self._amounts[resource]

    @property
    def surplus(self) -> Mask:
        """Which belong to a job that seems to have more tasks than its minimum."""
        if self._surplus is None:
            _, job, size = np.unique(self.job, return_inverse=True, return_counts=True)
            self._surplus = (size[job] > self._minimum) | (self.started == np.inf)
        return self._surplus

    def selection(self, queues: frozenset[Queue], ceiling: float) -> Selection:
        """Those in the queues, at a priority up to `ceiling`. Kept until the next refresh."""
        if (queues, ceiling) not in self._selections:
            if len(self._selections) >= 64:
                self._selections.clear()
            listed = np.array([queue in queues for queue in self._queues], dtype=bool)
            mask = listed[self._queue] & (self.priority <= ceiling)
            self._selections[queues, ceiling] = Selection(self, mask, self._table.size)
        return self._selections[queues, ceiling]
