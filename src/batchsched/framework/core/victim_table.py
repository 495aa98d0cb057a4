"""The tasks that hold room on nodes, as columns, so that eviction is bounded without a loop."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.status import ALLOCATED, BOUND
from batchsched.cluster.table import Mask, Rows
from batchsched.cluster.task import Moment

Floats = NDArray[np.float64]

UNISSUED_RANK = -1
"""A bind or nomination that the host has not seen is taken back before anything is evicted."""

_RUNNING, _NOMINATED, _UNISSUED, _PINNED = range(4)
_ROW, _PRIORITY, _STARTED, _JOB, _MINIMUM, _DEMAND, _STATE, _QUEUE = range(8)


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


class Reach(NamedTuple):
    """How far a claim reaches into a queue: the highest priorities of the jobs that it may touch.

    Attributes:
        rank: The queue's place in the order of victim queues.
        unissued_ceiling: The one for tasks placed in this session, which can be taken back.
        loans: Once the queue has lost so much of a resource, no task that holds any may go.
    """

    rank: int
    ceiling: float
    unissued_ceiling: float
    loans: tuple[tuple[str, int], ...] = ()


class Selection:
    """Some tasks of the table. Each attribute has one entry for each, in no particular order."""

    def __init__(self, table: "VictimTable", facts: Floats, positions: Rows, rank: Floats):
        self._table = table
        self._facts = facts
        self._positions = positions
        self._queue_rank = rank
        self.row: Rows = facts[_ROW].astype(np.intp)
        self._amounts: dict[str, Floats] = {}
        self._by_node: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.row)

    def where(self, chosen: Mask | Rows) -> "Selection":
        facts = self._facts[:, chosen]
        return Selection(self._table, facts, self._positions[chosen], self._queue_rank[chosen])

    @property
    def tasks(self) -> list[Task]:
        return list(map(self._table.tasks.__getitem__, self._positions.tolist()))

    @property
    def job(self) -> Floats:
        return cast(Floats, self._facts[_JOB])

    @property
    def queue(self) -> Rows:
        return cast(Rows, self._facts[_QUEUE].astype(np.intp))

    @property
    def started(self) -> Floats:
        """Infinite for a task that is not running."""
        return cast(Floats, self._facts[_STARTED])

    @cached_property
    def unissued(self) -> Mask:
        return cast(Mask, self._facts[_STATE] == _UNISSUED)

    @cached_property
    def rank(self) -> Floats:
        return np.where(self.unissued, UNISSUED_RANK, self._queue_rank)

    @cached_property
    def priority(self) -> Floats:
        return np.where(self.unissued, -np.inf, self._facts[_PRIORITY])

    @cached_property
    def gang_size(self) -> Floats:
        """How many tasks its job has here, if the job seems to have no surplus; else 0."""
        _, job, sizes = np.unique(self.job, return_inverse=True, return_counts=True)
        size = sizes[job].astype(float)
        return np.where((size > self._facts[_MINIMUM]) | (self.started == np.inf), 0, size)

    def amounts(self, resource: str) -> Floats:
        if resource not in self._amounts:
            demands = self._facts[_DEMAND].astype(np.intp)
            self._amounts[resource] = self._table.by_demand(resource)[demands]
        return self._amounts[resource]

    def by_node(self, resource: str) -> Floats:
        """What they hold on each node of the cluster."""
        if resource not in self._by_node:
            held = np.bincount(self.row, self.amounts(resource), self._table.nodes.size)
            self._by_node[resource] = held.astype(float, copy=False)
        return self._by_node[resource]


class VictimTable:
    """Lives as long as one node table.

    Each node's tasks lie together. When a node changes, they are struck out and appended anew, so
    a refresh costs only what changed. Each queue knows its tasks' positions.
    """

    def __init__(self, books: Books, moment: Moment):
        self.nodes = books.table
        self._moment = moment
        self._rebuild()

    def _rebuild(self) -> None:
        self.tasks: list[Task] = []
        self._facts = np.zeros((8, 0))
        self._alive = np.zeros(0, dtype=bool)
        self._spans = [(0, 0)] * self.nodes.size
        self._struck = 0
        self._demands: dict[int, tuple[int, Units]] = {}
        self._by_demand: dict[str, Floats] = {}
        self._queues: dict[Queue, int] = {}
        self._positions: dict[int, Rows] = {}
        self._unissued_rows: set[int] = set()
        self._kept: dict[int, dict[Reach, Selection]] = {}
        self._version = self.nodes.version
        self._append(self.nodes.nodes)

    def refresh(self, moment: Moment) -> None:
        """Catch up with the books. Tasks placed at `moment` are the session's own."""
        if self._version == self.nodes.version and moment is self._moment:
            return
        log = self.nodes.changed_since(self._version)
        rows = set(log or ())
        if moment is not self._moment:
            self._moment = moment
            rows |= self._unissued_rows
        if log is None or 2 * self._struck > len(self.tasks) + 1000:
            self._rebuild()
            return
        self._version = self.nodes.version
        self._unissued_rows -= rows
        struck = [position for row in rows for position in range(*self._spans[row])]
        self._alive[struck] = False
        self._struck += len(struck)
        for queue in set(self._facts[_QUEUE, struck].tolist()):
            self._kept.pop(int(queue), None)
        self._append([self.nodes.nodes[row] for row in rows])

    def _append(self, nodes: Iterable[Node]) -> None:
        # One pass: visiting the tasks costs more than anything that is done with them.
        tasks, start, moment = self.tasks, len(self.tasks), self._moment
        facts: list[float] = []
        numbers: dict[Job, int] = {}
        demands, job, number, demand, kind, open_job = self._demands, None, 0, None, 0, False
        for node in nodes:
            row, first = node._row, len(tasks)
            for task in node._tasks.values():
                if task.job is None or task.status not in ALLOCATED:
                    continue
                if task.job is not job:
                    job = task.job
                    number, open_job = numbers.setdefault(job, len(numbers)), job.info.preemptable
                if task.demand is not demand:
                    demand = task.demand
                    kind, _ = demands.setdefault(id(demand), (len(demands), demand))
                tasks.append(task)
                if task._since is moment:
                    self._unissued_rows.add(row)
                    facts += row, number, kind, math.inf, _UNISSUED
                elif not (open_job and task.info.preemptable):
                    facts += row, number, kind, math.inf, _PINNED
                elif task.status is BOUND:
                    facts += row, number, kind, task.started, _RUNNING
                else:
                    facts += row, number, kind, math.inf, _NOMINATED
            self._spans[row] = first, len(tasks)
        if facts:
            self._store(start, np.array(facts).reshape(-1, 5).T, list(numbers))

    def _store(self, start: int, read: Floats, jobs: Sequence[Job]) -> None:
        end, queues = len(self.tasks), self._queues
        if end > len(self._alive):
            self._facts = np.concatenate([self._facts[:, :start], np.zeros((8, end))], axis=1)
            self._alive = np.concatenate([self._alive[:start], np.zeros(end, dtype=bool)])
        of_jobs = [
            (
                job.info.priority,
                id(job),
                job.info.min_available,
                queues.setdefault(job.queue, len(queues)),
            )
            for job in jobs
        ]
        new = self._facts[:, start:end]
        new[[_ROW, _DEMAND, _STARTED, _STATE]] = read[[0, 2, 3, 4]]
        new[[_PRIORITY, _JOB, _MINIMUM, _QUEUE]] = np.array(of_jobs, float)[read[1].astype(int)].T
        self._alive[start:end] = True
        order = np.argsort(new[_QUEUE], kind="stable")
        ordered = new[_QUEUE, order]
        edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), end - start]
        order += start
        for low, high in itertools.pairwise(edges):
            queue, added = int(ordered[low]), order[low:high]
            known = self._positions.get(queue)
            self._positions[queue] = added if known is None else np.concatenate([known, added])
            self._kept.pop(queue, None)

    def by_demand(self, resource: str) -> Floats:
        known = self._by_demand.get(resource, np.zeros(0))
        if unseen := len(self._demands) - len(known):
            newest = itertools.islice(reversed(self._demands.values()), unseen)
            fresh = [float(demand.get(resource, 0)) for _, demand in newest]
            known = self._by_demand[resource] = np.append(known, fresh[::-1])
        return known

    def number_of(self, queue: Queue) -> int:
        return self._queues.setdefault(queue, len(self._queues))

    def select_everywhere(self, ceiling: float, unissued_ceiling: float) -> Selection:
        positions = np.arange(len(self.tasks))
        return self._within(positions, np.zeros(len(positions)), ceiling, unissued_ceiling)

    def select(self, reaches: Sequence[tuple[Queue, Reach]]) -> Selection:
        """The tasks within reach. One queue's are kept until that queue changes."""
        if len(reaches) != 1:
            return self._select(reaches)
        queue, reach = reaches[0]
        kept = self._kept.setdefault(self.number_of(queue), {})
        if reach not in kept:
            if len(kept) >= 16:
                kept.clear()
            kept[reach] = self._select(reaches)
        return kept[reach]

    def _select(self, reaches: Sequence[tuple[Queue, Reach]]) -> Selection:
        nobody = np.zeros(0, dtype=np.intp)
        parts = [self._positions.get(self._queues.get(queue, -1), nobody) for queue, _ in reaches]
        positions = np.concatenate([nobody, *parts])
        terms = np.array([reach[:3] for _, reach in reaches], dtype=float).reshape(-1, 3)
        sizes = [len(part) for part in parts]
        rank, ceiling, unissued_ceiling = np.repeat(terms, sizes, axis=0).T
        for name in {name for _, reach in reaches for name, loan in reach.loans if not loan}:
            kept = np.repeat([(name, 0) in reach.loans for _, reach in reaches], sizes)
            kept &= self.by_demand(name)[self._facts[_DEMAND, positions].astype(np.intp)] > 0
            ceiling, unissued_ceiling = np.where(kept, -np.inf, [ceiling, unissued_ceiling])
        return self._within(positions, rank, ceiling, unissued_ceiling)

    def _within(
        self,
        positions: Rows,
        rank: Floats,
        ceiling: Floats | float,
        unissued_ceiling: Floats | float,
    ) -> Selection:
        state, priority = self._facts[_STATE, positions], self._facts[_PRIORITY, positions]
        within = np.where(
            state == _UNISSUED,
            priority <= unissued_ceiling,
            (priority <= ceiling) & (state != _PINNED),
        )
        within &= self._alive[positions]
        positions = positions[within]
        return Selection(self, self._facts.take(positions, axis=1), positions, rank[within])
