"""The tasks that hold room on nodes, as columns, so that eviction is bounded without a loop."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.status import ALLOCATED, BOUND
from batchsched.cluster.table import Mask, Rows
from batchsched.cluster.task import Moment

Floats = NDArray[np.float64]
Loans = tuple[tuple[str, int], ...]

UNISSUED_RANK = -1
"""A bind or nomination that the host has not seen is taken back before anything is evicted."""

_NOBODY: Rows = np.zeros(0, dtype=np.intp)
_NOTHING = np.zeros(0)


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
        spent: The resources in which it has no loan to begin with.
    """

    rank: int
    ceiling: float
    unissued_ceiling: float
    loans: Loans = ()
    spent: frozenset[str] = frozenset()


class _Facts:
    """An entry for each task. Jobs, queues and demands are given by their numbers.

    `running` and `unissued` are the job's priority for the tasks of that kind that may go. For all
    others they are NaN, which is below no ceiling. Only these two ever change.
    """

    def __init__(self, size: int):
        self.row, self.job, self.queue, self.demand = np.zeros((4, size), dtype=np.intp)
        self.started, self.minimum, self.priority = np.zeros((3, size))
        self.running, self.unissued = np.full((2, size), np.nan)
        self.is_unissued = np.zeros(size, dtype=bool)

    def grown(self, size: int) -> "_Facts":
        larger = _Facts(size)
        for name, column in vars(self).items():
            getattr(larger, name)[: len(column)] = column
        return larger


class Selection:
    """Some tasks of the table. Each attribute has one entry for each, in no particular order."""

    def __init__(
        self, table: "VictimTable", positions: Rows, ranks: Floats, loans: Mapping[str, Floats]
    ):
        self._table = table
        self._facts = table.facts
        self._positions = positions
        self._ranks = ranks
        self.loans = loans
        """For the resources in which any queue has a loan, that of each. See `Reach`."""
        self.row: Rows = self._facts.row[positions]
        self._amounts: dict[str, Floats] = {}
        self._by_node: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.row)

    def where(self, chosen: Mask | Rows) -> "Selection":
        return Selection(self._table, self._positions[chosen], self._ranks, self.loans)

    def of_jobs(self, jobs: frozenset[Job]) -> Mask:
        return self._table.listing(jobs)[self.job]

    def without_jobs(self, jobs: Iterable[Job]) -> "Selection":
        theirs = self.of_jobs(frozenset(jobs))
        return self.where(~theirs) if theirs.any() else self

    @property
    def tasks(self) -> list[Task]:
        return list(map(self._table.tasks.__getitem__, self._positions.tolist()))

    @cached_property
    def job(self) -> Rows:
        return self._facts.job[self._positions]

    @cached_property
    def queue(self) -> Rows:
        return self._facts.queue[self._positions]

    @cached_property
    def started(self) -> Floats:
        """Infinite for a task that is not running."""
        return self._facts.started[self._positions]

    @cached_property
    def unissued(self) -> Mask:
        return self._facts.is_unissued[self._positions]

    @cached_property
    def rank(self) -> Floats:
        return np.where(self.unissued, UNISSUED_RANK, self._ranks[self.queue])

    @cached_property
    def priority(self) -> Floats:
        return np.where(self.unissued, -np.inf, self._facts.priority[self._positions])

    def gang_sizes(self, chosen: Rows) -> Floats:
        """How many tasks their jobs have here, for those that seem to have no surplus; else 0."""
        positions, facts = self._positions[chosen], self._facts
        size = np.bincount(self.job)[facts.job[positions]].astype(float)
        size[(size > facts.minimum[positions]) | (facts.started[positions] == np.inf)] = 0
        return size

    @cached_property
    def _demand(self) -> Rows:
        return self._facts.demand[self._positions]

    def amounts(self, resource: str) -> Floats:
        if resource not in self._amounts:
            self._amounts[resource] = self._table.by_demand(resource)[self._demand]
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
        self.jobs: dict[Job, int] = {}
        self.facts = _Facts(0)
        self._spans = [(0, 0)] * self.nodes.size
        self._listings: dict[frozenset[Job], Mask] = {}
        self._struck = 0
        self._demands: dict[int, tuple[int, Units]] = {}
        self._by_demand: dict[str, Floats] = {}
        self._queues: dict[Queue, int] = {}
        self._positions: dict[int, Rows] = {}
        self._unissued = _NOBODY
        self._kept: dict[int, dict[Reach, Selection]] = {}
        self._version = self.nodes.version
        self._append(self.nodes.nodes)

    def refresh(self, moment: Moment) -> None:
        """Catch up with the books. Tasks placed at `moment` are the session's own."""
        if self._version == self.nodes.version and moment is self._moment:
            return
        log, facts = self.nodes.changed_since(self._version), self.facts
        rows = set(log or ())
        if moment is not self._moment:
            self._moment = moment
            rows.update(facts.row[self._unissued].tolist())
        if log is None or 2 * self._struck > len(self.tasks) + 1000:
            self._rebuild()
            return
        self._version = self.nodes.version
        struck = np.array([at for row in rows for at in range(*self._spans[row])], dtype=np.intp)
        facts.running[struck] = facts.unissued[struck] = np.nan
        self._unissued = self._unissued[~np.isnan(facts.unissued[self._unissued])]
        self._struck += len(struck)
        for queue in set(facts.queue[struck].tolist()):
            self._kept.pop(queue, None)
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
                if task._since is moment:
                    facts += row, number, kind, math.inf, True
                elif open_job and task.info.preemptable:
                    started = task.started if task.status is BOUND else math.inf
                    facts += row, number, kind, started, False
                else:
                    continue
                tasks.append(task)
            self._spans[row] = first, len(tasks)
        if facts:
            self._store(start, np.array(facts, dtype=float).reshape(-1, 5).T, list(numbers))

    def _store(self, start: int, read: Floats, jobs: Sequence[Job]) -> None:
        end, queues, known = len(self.tasks), self._queues, self.jobs
        if end > len(self.facts.row):
            self.facts = self.facts.grown(2 * end)
        of_jobs = [
            (
                job.info.priority,
                known.setdefault(job, len(known)),
                job.info.min_available,
                queues.setdefault(job.queue, len(queues)),
            )
            for job in jobs
        ]
        facts, new = self.facts, slice(start, end)
        facts.row[new], job, facts.demand[new], facts.started[new], facts.is_unissued[new] = read
        priority, facts.job[new], facts.minimum[new], facts.queue[new] = np.array(of_jobs, float)[
            job.astype(np.intp)
        ].T
        unissued = facts.is_unissued[new]
        facts.priority[new] = priority
        facts.running[new] = np.where(unissued, np.nan, priority)
        facts.unissued[new] = np.where(unissued, priority, np.nan)
        self._unissued = np.concatenate([self._unissued, np.flatnonzero(unissued) + start])
        order = np.argsort(facts.queue[new], kind="stable") + start
        ordered = facts.queue[order]
        edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), end - start]
        for low, high in itertools.pairwise(edges):
            queue = int(ordered[low])
            parts = self._positions.get(queue, _NOBODY), order[low:high]
            self._positions[queue] = np.concatenate(parts)
            self._kept.pop(queue, None)

    def by_demand(self, resource: str) -> Floats:
        known = self._by_demand.get(resource, _NOTHING)
        if unseen := len(self._demands) - len(known):
            newest = itertools.islice(reversed(self._demands.values()), unseen)
            fresh = [float(demand.get(resource, 0)) for _, demand in newest]
            known = self._by_demand[resource] = np.append(known, fresh[::-1])
        return known

    def listing(self, jobs: frozenset[Job]) -> Mask:
        """Which job numbers are theirs. Large sets recur, so the last few are kept."""
        numbers, listed = self.jobs, self._listings.pop(jobs, None)
        if listed is None:
            listed = np.zeros(len(numbers), dtype=bool)
            listed[[numbers[job] for job in jobs if job in numbers]] = True
        elif unseen := len(numbers) - len(listed):
            newest = [job in jobs for job in itertools.islice(reversed(numbers), unseen)]
            listed = np.append(listed, newest[::-1])
        if len(self._listings) > 8:
            del self._listings[next(iter(self._listings))]
        self._listings[jobs] = listed
        return listed

    def number_of(self, queue: Queue) -> int:
        return self._queues.setdefault(queue, len(self._queues))

    def select(self, reaches: Mapping[Queue, Reach]) -> Selection:
        """The tasks within reach. One queue's are kept until that queue changes."""
        if len(reaches) != 1:
            return self._select(reaches)
        ((queue, reach),) = reaches.items()
        kept = self._kept.setdefault(self.number_of(queue), {})
        if reach not in kept:
            if len(kept) >= 16:
                kept.clear()
            kept[reach] = self._select(reaches)
        return kept[reach]

    def _select(self, reaches: Mapping[Queue, Reach]) -> Selection:
        facts, numbers = self.facts, list(map(self._queues.get, reaches))
        if None in numbers:
            numbers = list(map(self.number_of, reaches))
        ranks, ceilings, unissued_ceilings = terms = np.full((3, len(self._queues)), np.nan)
        spent: dict[str, list[Any]] = defaultdict(list)
        loans: dict[str, Floats] = defaultdict(lambda: np.full(len(ranks), np.inf))
        if reaches:
            *columns, lent, resources = zip(*reaches.values(), strict=True)
            terms[:, np.array(numbers)] = columns
            for number, amounts, names in zip(numbers, lent, resources, strict=True):
                for name in names:
                    spent[name].append(number)
                for name, loan in amounts if len(amounts) > len(names) else ():
                    if loan:
                        loans[name][number] = loan
        reached = np.flatnonzero(ceilings > -math.inf).tolist()
        if 3 * len(reached) > len(ranks):
            used = slice(len(self.tasks))
            running = np.flatnonzero(facts.running[used] <= ceilings[facts.queue[used]])
        else:
            parts = [self._positions.get(number, _NOBODY) for number in reached]
            running = np.concatenate([_NOBODY, *parts])
            running = running[facts.running[running] <= ceilings[facts.queue[running]]]
        unissued = self._unissued
        unissued = unissued[facts.unissued[unissued] <= unissued_ceilings[facts.queue[unissued]]]
        positions = np.concatenate([running, unissued])
        for name, lenders in spent.items():
            keeps = np.zeros(len(ranks), dtype=bool)
            keeps[lenders] = True
            holds = (self.by_demand(name) > 0)[facts.demand[positions]]
            positions = positions[~(keeps[facts.queue[positions]] & holds)]
        return Selection(self, positions, ranks, dict(loans))
