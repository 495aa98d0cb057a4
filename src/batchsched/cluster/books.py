"""The books: every record, and the one operation that moves a task between states."""

from collections.abc import Hashable

import numpy as np

from batchsched.cluster.amounts import Sums, Units, add
from batchsched.cluster.backoff import Backoff
from batchsched.cluster.budget import Budget, Budgets
from batchsched.cluster.job import Job
from batchsched.cluster.node import Node
from batchsched.cluster.placeholders import PlaceholderJob
from batchsched.cluster.preemptable import PreemptableSums
from batchsched.cluster.queue import QueueTree
from batchsched.cluster.readings import Readings
from batchsched.cluster.status import (
    ABSENT,
    BOUND,
    ON_NODE,
    PIPELINED,
    SHIFTS,
    TERMINATING,
    TaskStatus,
)
from batchsched.cluster.table import NodeTable
from batchsched.cluster.tally import Tally, TallyBook
from batchsched.cluster.task import Moment, State, Task
from batchsched.model import (
    ClusterResourceInfo,
    HyperNodeInfo,
    JobPhase,
    NamespaceInfo,
    NodeInfo,
    QuotaInfo,
)
from batchsched.model.frozen import EMPTY, FrozenMap
from batchsched.model.resource import NOTHING, SLOTS

_RUNNING = frozenset({BOUND, TERMINATING})
_KEPT_TALLIES = 64


class Changes:
    """What has happened since a scheduler last looked."""

    __slots__ = ("any", "decided", "freed_nodes", "jobs", "layout", "reader", "refused", "released")

    def __init__(self, reader: object = None):
        self.reader = reader
        self.any = False
        self.jobs: dict[Job, None] = {}
        self.decided: dict[Job, None] = {}
        self.refused: dict[Job, None] = {}
        self.freed_nodes: set[str] = set()
        self.released = False
        """Whether room came free other than by a refusal."""
        self.layout = False
        """Whether anything that a session has read changed, other than tasks, jobs and budgets."""


class Books:
    """Tasks may name a node or job that the host has not described: those wait in `missing_`."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.missing_nodes: dict[str, Node] = {}
        self.tasks: dict[str, Task] = {}
        self.jobs: dict[str, Job] = {}
        self.missing_jobs: dict[str, Job] = {}
        self.solo_jobs: dict[str, Job] = {}
        self.placeholder_jobs: dict[PlaceholderJob, None] = {}
        self.readings = Readings()
        self.queues = QueueTree(self.readings)
        self.budgets = Budgets()
        self.namespaces: dict[str, NamespaceInfo] = {}
        self.quotas: dict[str, QuotaInfo] = {}
        self.hypernodes: dict[str, HyperNodeInfo] = {}
        self.cluster_resources: dict[str, ClusterResourceInfo] = {}
        self.cluster_wide: Units = EMPTY
        """The amounts of those."""
        self.nominees: dict[Task, None] = {}
        self.backoffs: dict[Job, Backoff] = {}
        self.terminating = 0
        self.releasing: Sums = {}
        """What the terminating tasks hold."""
        self.tallies: dict[Tally, TallyBook] = {}
        self.layout_version = self.times_forgotten = 0
        self.watchers: dict[Hashable, dict[Job, None]] = {}
        self.changes = Changes()
        self.moment = Moment()
        self.last_cycle: float | None = None
        self.serial = self.sessions = 0
        self._table: NodeTable | None = None
        self._preemptable: PreemptableSums | None = None

    @property
    def in_session(self) -> bool:
        return self.readings.in_session

    @in_session.setter
    def in_session(self, is_open: bool) -> None:
        self.readings.in_session = is_open

    @property
    def table(self) -> NodeTable:
        table = self._table
        if table is None or table.is_outdated:
            self._table = None  # an interrupt may leave the rows half numbered
            table = self._table = NodeTable(self.nodes, self.readings, table)
        return table

    @property
    def preemptable(self) -> PreemptableSums:
        if self._preemptable is None:
            self._preemptable = PreemptableSums(self.all_jobs())
        return self._preemptable

    def all_jobs(self) -> list[Job]:
        named = (self.jobs, self.solo_jobs, self.missing_jobs)
        return [*(job for jobs in named for job in jobs.values()), *self.placeholder_jobs]

    def all_tasks(self) -> list[Task]:
        """The host's, and the placeholders."""
        held = (task for job in self.placeholder_jobs for task in job._tasks.values())
        return [*self.tasks.values(), *held]

    def backs_off(self, job: Job) -> bool:
        """Whether the job is not to be tried, nor to count as waiting, after a refusal."""
        backoff = self.backoffs.get(job)
        return backoff is not None and backoff.delay is not None

    def may_evict(self, job: Job) -> bool:
        """Whether its refusals leave the job free to have others evicted."""
        backoff = self.backoffs.get(job)
        return backoff is None or backoff.ends_at is None

    def total(self) -> Units:
        """The allocatable of all nodes. It has `pods` only if every node limits them."""
        total: Sums = {}
        sizes = self.table.grouping("allocatable.units")
        for units, count in zip(sizes.values, np.bincount(sizes.codes).tolist(), strict=True):
            add(total, units, count)
        if not all(SLOTS in units for units in sizes.values):
            total.pop(SLOTS, None)
        return FrozenMap({**total, **self.cluster_wide})

    def nodes_changed(self, node: Node | None = None) -> None:
        """That node was added, changed or removed. Without one, any may have been."""
        if node is None or self._table is None or len(self._table.log) > 4 * self._table.size + 512:
            self._table = None
        else:
            self._table.is_outdated = True
            self._table.touch(node)
        for book in self.tallies.values():
            book.drop_columns()

    def forget_caches(self) -> None:
        """Have schedulers ask their plugins everything again, and try every job."""
        self.nodes_changed()
        self.watchers.clear()
        self.layout_version += 1
        self.times_forgotten += 1
        self.changes.reader = None

    def recount(self) -> None:
        """Rebuild every sum and index from the tasks' states, whatever they hold now."""
        tasks = self.all_tasks()
        self.forget_caches()
        self.tallies, self.missing_nodes, self.nominees = {}, {}, {}
        self.terminating, self.releasing, self._preemptable = 0, {}, None
        for node in self.nodes.values():
            node._clear()
        for job in self.all_jobs():
            job._clear()
        self.queues.clear(self.all_jobs())
        for task in tasks:
            state, task._state = task._state, (ABSENT, None, (), task._since)
            if task.job is not None:
                task.job._join(task)
            self.move(task, state)

    def forget_old_changes(self) -> None:
        """Whoever has fallen far behind starts afresh, so that no log grows for ever."""
        self.table.trim_log()
        if len(self.tallies) > _KEPT_TALLIES:  # each slows every move, and selectors come and go
            by_age = sorted(self.tallies.values(), key=lambda book: -book.last_read)
            for book in by_age[_KEPT_TALLIES:]:
                if book.last_read < self.sessions:
                    del self.tallies[book.tally]
        self.sessions += 1
        most, changes = 2 * (len(self.tasks) + len(self.jobs)) + 1000, self.changes
        for reader in [reader for reader, seen in self.watchers.items() if len(seen) > most]:
            del self.watchers[reader]
        if len(changes.jobs) + len(changes.decided) > 2 * most:
            changes.jobs, changes.decided, changes.freed_nodes, changes.reader = {}, {}, set(), None

    def tally(self, tally: Tally) -> TallyBook:
        book = self.tallies.get(tally)
        if book is None:
            nodes = [*self.nodes.values(), *self.missing_nodes.values()]
            book = self.tallies[tally] = TallyBook(tally, nodes)
        book.last_read = self.sessions
        return book

    def move(self, task: Task, state: State) -> None:
        """Put a task in a state, and bring every count and index along."""
        old, new = task.status, state[0]
        if old in _RUNNING and new in _RUNNING and state[1:3] == (task.node, task.assignment):
            self._move_in_place(task, state)
        else:
            if old in ON_NODE:
                self._count_on_node(task, -1)
            task.status, task.node, task.assignment, task._since = state
            if new in ON_NODE:
                self._count_on_node(task, 1)
        if task.job is not None and new is not old:
            self._count_in_job(task, task.job, old, new)

    def set_phase(self, job: Job, phase: JobPhase) -> None:
        job.phase = phase
        if job.info.min_resources is not None:
            self.queues.stale_jobs[job] = None

    def set_member(self, membership: tuple[Job, Task], member: bool) -> None:
        """Let a placeholder that holds nothing join or leave a job."""
        job, task = membership
        (job._join if member else job._leave)(task)
        if isinstance(job, PlaceholderJob) and member:
            self.placeholder_jobs[job] = None
            self.queues.join(job)
        elif isinstance(job, PlaceholderJob) and not job._tasks:
            del self.placeholder_jobs[job]
            self.queues.leave(job)

    @staticmethod
    def set_spent(spending: tuple[Budget, Task], spent: bool) -> None:
        budget, task = spending
        (budget._spent.add if spent else budget._spent.discard)((task.name, task.info.uid))

    def _move_in_place(self, task: Task, state: State) -> None:
        """Between running and terminating, a node's use stays as it is."""
        name = task.node or ""
        node = self.nodes.get(name) or self.missing_nodes[name]
        sign = (state[0] is TERMINATING) - (task.status is TERMINATING)
        self._count_in_tallies(task, node, -1)
        task.status, task._since = state[0], state[3]
        self._count_in_tallies(task, node, 1)
        add(node._releasing, task.demand, sign)
        add(self.releasing, task.demand, sign)
        self.terminating += sign
        if self._table is not None and node._row >= 0:
            self._table.touch(node)

    def _count_on_node(self, task: Task, sign: int) -> None:
        name = task.node or ""
        node = self.nodes.get(name)
        if node is None:
            node = self.missing_nodes.pop(name, None) or Node(
                NodeInfo(name, NOTHING), self.readings
            )
            if sign > 0 or len(node._tasks) > 1:
                self.missing_nodes[name] = node
        elif self._table is not None:
            self._table.touch(node)
        node._count(task, sign)
        if task.status is PIPELINED:
            if sign > 0:
                self.nominees[task] = None
            else:
                del self.nominees[task]
                self.changes.freed_nodes.add(name)
        elif task.status is TERMINATING:
            self.terminating += sign
            add(self.releasing, task.demand, sign)
        if self.tallies:
            self._count_in_tallies(task, node, sign)

    def _count_in_tallies(self, task: Task, node: Node, sign: int) -> None:
        for book in tuple(self.tallies.values()):
            try:
                if amounts := book.tally.amounts(task):
                    book.count(amounts, task, node, sign)
            except Exception:
                # A move must finish. The next rule to read this tally recounts it, and raises.
                del self.tallies[book.tally]

    def _count_in_job(self, task: Task, job: Job, old: TaskStatus, new: TaskStatus) -> None:
        for seen in self.watchers.values():
            seen[job] = None
        shift, allocated, requested = SHIFTS[old][new]
        for counts in task._counters:
            counts._shift(shift)
        if allocated:
            add(job._allocated, task.demand, allocated)
            if self._preemptable is not None:
                self._preemptable.count(task, job, allocated)
        for account in job.queue._accounts:
            if allocated:
                add(account.allocated, task.demand, allocated)
            if requested:
                add(account.requested, task.demand, requested)
        if job.info.min_resources is not None:
            self.queues.stale_jobs[job] = None
