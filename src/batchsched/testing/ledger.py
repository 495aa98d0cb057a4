"""The host's own account of what the books should say. It shares no code with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import attrs

from batchsched import (
    Bind,
    BudgetInfo,
    CardShare,
    CycleResult,
    Decision,
    Eviction,
    HyperNodeInfo,
    Info,
    JobInfo,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    TaskInfo,
    TaskPhase,
)
from batchsched.testing.moves import Removal

State = Literal["waiting", "running", "leaving", "lost", "succeeded", "failed", "absent"]

_ON_A_NODE: dict[TaskPhase, State] = {
    TaskPhase.ACTIVE: "running",
    TaskPhase.TERMINATING: "leaving",
    TaskPhase.UNKNOWN: "lost",
}
_FINISHED: dict[TaskPhase, State] = {TaskPhase.SUCCEEDED: "succeeded", TaskPhase.FAILED: "failed"}


class Entry(NamedTuple):
    """A task: the last report, the node that it occupies, and the decisions yet to be answered."""

    info: TaskInfo
    node: str | None = None
    cards: Sequence[CardShare] = ()
    bind: Bind | None = None
    eviction: Eviction | None = None
    since: float | None = None

    @property
    def job(self) -> str | None:
        return (self.info.job or self.info.name) if self.info.managed else None

    @property
    def state(self) -> State:
        phase = self.info.phase
        if phase in _FINISHED:
            return _FINISHED[phase]
        if self.node is None:
            return "waiting" if phase is TaskPhase.ACTIVE and self.info.managed else "absent"
        return "leaving" if self.eviction else _ON_A_NODE[phase]


class Ledger:
    def __init__(self) -> None:
        self.tasks: dict[str, Entry] = {}
        self.nodes: dict[str, NodeInfo] = {}
        self.jobs: dict[str, JobInfo] = {}
        self.queues = {"default": QueueInfo("default")}
        self.budgets: dict[str, BudgetInfo] = {}
        self.hypernodes: dict[str, HyperNodeInfo] = {}
        self.quotas: dict[str, QuotaInfo] = {}
        self.spent: dict[str, list[Eviction]] = defaultdict(list)
        self._described: dict[type, dict[str, Any]] = defaultdict(dict)
        self._described |= {
            NodeInfo: self.nodes,
            JobInfo: self.jobs,
            QueueInfo: self.queues,
            BudgetInfo: self.budgets,
            HyperNodeInfo: self.hypernodes,
            QuotaInfo: self.quotas,
        }

    def objects(self) -> list[Info]:
        described = [info for kind in self._described.values() for info in kind.values()]
        return [*described, *(entry.info for entry in self.tasks.values())]

    def find(self, kind: type, name: str) -> Info | None:
        if kind is TaskInfo:
            return self.tasks[name].info if name in self.tasks else None
        return self._described[kind].get(name)

    def report(self, info: Info) -> None:
        if isinstance(info, TaskInfo):
            self.tasks[info.name] = _updated(self.tasks.get(info.name), info)
            return
        self._described[type(info)][info.name] = info
        if isinstance(info, BudgetInfo):
            self.spent.pop(info.name, None)

    def remove(self, removal: Removal) -> None:
        info = self.find(removal.kind, removal.name)
        if info is None or _differ(removal.uid, getattr(info, "uid", None)):
            return
        del (self.tasks if isinstance(info, TaskInfo) else self._described[type(info)])[info.name]
        self.queues.setdefault("default", QueueInfo("default"))

    def refuse(self, decision: Decision) -> bool:
        """Whether that withdrew a bind or an eviction."""
        entry = self.tasks.get(decision.task)
        if entry is None or not (decision is entry.bind or decision is entry.eviction):
            return False
        for spent in self.spent.values():
            spent[:] = [eviction for eviction in spent if eviction is not entry.eviction]
        kept = Entry(entry.info) if decision is entry.bind else entry._replace(eviction=None)
        self.tasks[decision.task] = kept
        return True

    def assume(self, result: CycleResult, now: float) -> None:
        for bind in result.binds:
            info = self.tasks[bind.task].info
            self.tasks[bind.task] = Entry(info, bind.node, bind.cards, bind, since=now)
        for eviction in result.evictions:
            entry = self.tasks[eviction.task]
            self.tasks[eviction.task] = entry._replace(eviction=eviction)
            for budget in self.budgets.values():
                if budget.covers(entry.info):
                    self.spent[budget.name].append(eviction)

    def job(self, name: str) -> JobInfo | None:
        """The job of this name, or the job of one that a task of this name makes."""
        if name in self.jobs:
            return self.jobs[name]
        task = self.tasks[name].info if name in self.tasks else None
        if task is None or task.job is not None or not task.managed:
            return None
        return JobInfo(name, queue=task.queue, priority=task.priority)

    def queue_of(self, entry: Entry) -> str | None:
        if entry.info.job is None:
            return entry.info.queue if entry.info.managed else None
        job = self.jobs.get(entry.info.job) if entry.info.managed else None
        return None if job is None else job.queue

    def lineage(self, queue: str) -> list[str]:
        """The queue and those above it. Only itself if its line is broken."""
        line = [queue]
        while line[-1] != "root" and line[-1] in self.queues:
            parent = self.queues[line[-1]].parent or "root"
            if parent in line or (parent != "root" and parent not in self.queues):
                return [queue]
            line.append(parent)
        return [name for name in line if name in self.queues]

    def in_state(self, *states: State) -> Iterator[Entry]:
        return (entry for entry in self.tasks.values() if entry.state in states)


def total(tasks: Iterable[TaskInfo]) -> Counter[str]:
    """What the tasks request, in `Resource.units`, with one of `pods` for each."""
    sums = Counter[str]()
    for task in tasks:
        sums["pods"] += 1
        for name, amount in task.requests.units.items():
            if amount:
                sums[name] += amount
    return sums


def _differ(uid: str | None, other: str | None) -> bool:
    return uid is not None and other is not None and uid != other


def _updated(entry: Entry | None, info: TaskInfo) -> Entry:
    if info.phase in _FINISHED:
        return Entry(info)
    if entry is None or _differ(entry.info.uid, info.uid):
        return Entry(info, info.node, info.cards if info.node else ())
    eviction = entry.eviction if info.phase is TaskPhase.ACTIVE else None
    if info.node is None:
        return entry._replace(info=info, eviction=eviction)
    if info.node != entry.node:
        return Entry(info, info.node, info.cards, None, eviction)
    return Entry(info, info.node, info.cards or entry.cards, None, eviction, entry.since)


def reborn(task: TaskInfo, now: float) -> TaskInfo:
    """The task as its controller makes it again: the same name, and a new uid."""
    lives = int(task.uid) if task.uid and task.uid.isdigit() else 0
    fresh = TaskInfo(task.name, uid=str(lives + 1), created=None if task.created is None else now)
    fields = ("uid", "created", "node", "phase", "started", "nominated_node", "cards")
    return attrs.evolve(task, **{name: getattr(fresh, name) for name in fields})
