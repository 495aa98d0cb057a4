"""The host's way into the books."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

from batchsched.cluster import checkpoint, collector, events
from batchsched.cluster.books import Books
from batchsched.cluster.decisions import Bind, Decision, Eviction
from batchsched.cluster.inbox import (
    KINDS,
    Event,
    Inbox,
    Refused,
    Removed,
    Woken,
    check_refusal,
    check_removal,
    reject,
)
from batchsched.cluster.job import Job
from batchsched.cluster.node import Node
from batchsched.cluster.queue import Queue
from batchsched.cluster.readings import WatchedQueueInfo
from batchsched.cluster.task import Task
from batchsched.errors import InputError, UsageError
from batchsched.model import (
    BudgetInfo,
    ClusterResourceInfo,
    HyperNodeInfo,
    Info,
    JobInfo,
    NamespaceInfo,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    TaskInfo,
)

_KINDS: tuple[type, ...] = tuple(KINDS.values())
_INVENTORY = frozenset(_KINDS) - {TaskInfo, JobInfo, BudgetInfo}


class Cluster:
    """The books: what the host has reported, and what has been decided since.

    Objects may arrive in any order. One thread owns a cluster; others go through `inbox`.
    """

    def __init__(self, objects: Iterable[Info] = ()):
        if not isinstance(objects, Iterable):
            example = "dump.objects" if hasattr(objects, "objects") else "[NodeInfo(...), ...]"
            raise InputError(f"expected several, such as {example}", field="objects")
        self._books = Books()
        self._inbox = Inbox(self._handle)
        self._nodes = MappingProxyType(self._books.nodes)
        self._tasks = MappingProxyType(self._books.tasks)
        self._jobs = _Jobs(self._books)
        # Tasks last: one that finds its node and job is counted only once.
        with collector.Paused():
            for info in sorted(objects, key=lambda info: type(info) is TaskInfo):
                self.apply(info)

    @property
    def inbox(self) -> Inbox:
        """Takes events from any thread, at any time."""
        return self._inbox

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Views of the nodes, by name."""
        return self._nodes

    @property
    def tasks(self) -> Mapping[str, Task]:
        """Views of the tasks, by name."""
        return self._tasks

    @property
    def jobs(self) -> Mapping[str, Job]:
        """Views of the jobs, by name. A task without a job is here as a job of its own name."""
        return self._jobs

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Views of the queues, by name."""
        return self._books.queues.view

    def objects(self) -> list[Info]:
        """All that the host last said. It lacks what was decided since, so it is no checkpoint."""
        records = (record for kind in _KINDS for record in self._records(kind).values())
        return [getattr(record, "info", record) for record in records]

    def unanswered(self) -> list[Bind | Eviction]:
        """The binds and evictions that the host has neither reported nor refused, oldest first."""
        assumptions = (
            assumption
            for task in self._books.tasks.values()
            for assumption in (task._bind, task._eviction)
            if assumption is not None
        )
        decisions = (assumption.decision for assumption in assumptions)
        return sorted(decisions, key=lambda decision: (decision._serial, decision.task))

    def apply(self, info: Info) -> None:
        """Add an object, or replace the one of its kind and name."""
        books, kind = self._books, type(info)
        if books.in_session:
            raise _busy("apply")
        if type(info) is WatchedQueueInfo:  # it was taken from a session
            info, kind = info._told, QueueInfo
        earlier = self._records(kind).get(info.name) if kind in _KINDS else reject(info)
        if (
            earlier is not None
            and getattr(earlier, "info", earlier) == info
            and kind is not BudgetInfo
        ):
            return
        if kind in _INVENTORY:
            self._apply_to_inventory(getattr(earlier, "info", earlier), info)
            return
        books.changes.any = True
        if isinstance(info, TaskInfo):
            events.apply_task(books, info)
        elif isinstance(info, JobInfo):
            events.apply_job(books, info)
        elif isinstance(info, BudgetInfo):
            books.budgets.apply(info)

    def _apply_to_inventory(self, earlier: Info | None, info: Info) -> None:
        books, kind = self._books, type(info)
        if earlier is not None:
            matters = books.readings.include_change(earlier, info)
        else:  # a new quota may be cause for a warning
            matters = kind in (NodeInfo, QueueInfo, QuotaInfo) or kind in books.readings.parts
        if matters:
            self._change_layout()
        if isinstance(info, NodeInfo):
            events.apply_node(books, info, matters=matters)
        elif isinstance(info, QueueInfo):
            events.apply_queue(books, info)
        else:
            self._records(kind)[info.name] = info
        if kind is ClusterResourceInfo:
            events.follow_cluster_resources(books)

    def remove(self, kind: type[Info], name: str, *, uid: str | None = None) -> None:
        """Delete an object. Nothing happens if there is none, or if it has another `uid`."""
        books = self._books
        if books.in_session:
            raise _busy("remove")
        check_removal(kind, name)
        record = self._records(kind).get(name)
        if record is None:
            return
        if uid is not None and kind in (TaskInfo, JobInfo) and record.info.uid not in (uid, None):
            return
        if kind in (NodeInfo, QueueInfo) or kind in books.readings.parts:
            self._change_layout()
        books.changes.any |= kind not in _INVENTORY
        if kind is TaskInfo:
            events.remove_task(books, name)
        elif kind is JobInfo:
            events.remove_job(books, name)
        elif kind is BudgetInfo:
            books.budgets.remove(name)
        elif kind is NodeInfo:
            events.remove_node(books, name)
        elif kind is QueueInfo:
            events.remove_queue(books, name)
        else:
            del self._records(kind)[name]
        if kind is ClusterResourceInfo:
            events.follow_cluster_resources(books)

    def refuse(self, decision: Decision, reason: str = "") -> None:
        """Withdraw a bind, nomination or eviction. Nothing happens if it has been superseded."""
        if self._books.in_session:
            raise _busy("refuse")
        check_refusal(decision)
        events.refuse(self._books, decision, str(reason))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Removed):
            self.remove(KINDS[event.kind], event.name, uid=event.uid)
        elif isinstance(event, Refused):
            self.refuse(event.decision, event.reason)
        elif isinstance(event, Woken):
            events.wake(self._books, event.name)
        else:
            self.apply(event)

    def _checkpoint(self) -> checkpoint.Checkpoint:
        if self._books.in_session:
            raise UsageError("cannot fork, pickle or take a snapshot while a session is open")
        with collector.Paused():
            return checkpoint.export(self._books, self.objects(), self._inbox._events.copy())

    @staticmethod
    def _from_checkpoint(saved: checkpoint.Checkpoint) -> "Cluster":
        with collector.Paused():
            cluster = Cluster(itertools.chain.from_iterable(saved.objects))
            checkpoint.restore(cluster._books, saved)
        cluster._inbox._events.extend(saved.inbox)
        return cluster

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster._from_checkpoint, (self._checkpoint(),)

    def __deepcopy__(self, memo: object) -> "Cluster":
        return Cluster._from_checkpoint(self._checkpoint())  # frozen values need no copies

    def _change_layout(self) -> None:
        self._books.changes.any = self._books.changes.layout = True
        self._books.layout_version += 1
        self._books.watchers.clear()

    def _records(self, kind: type) -> dict[str, Any]:
        books = self._books
        if kind is TaskInfo:
            return books.tasks
        if kind is JobInfo:
            return books.jobs
        others: dict[type, dict[str, Any]] = {
            NodeInfo: books.nodes,
            QueueInfo: books.queues.known,
            BudgetInfo: books.budgets.by_name,
            NamespaceInfo: books.namespaces,
            QuotaInfo: books.quotas,
            HyperNodeInfo: books.hypernodes,
            ClusterResourceInfo: books.cluster_resources,
        }
        return others[kind]

    def __repr__(self) -> str:
        counts = f"{len(self.nodes)} nodes, {len(self.queues)} queues, {len(self.jobs)} jobs"
        return f"<Cluster of {counts}, {len(self.tasks)} tasks>"


class _Jobs(Mapping[str, Job]):
    """A job hides a lone task's of the same name."""

    def __init__(self, books: Books):
        self._named, self._solo = books.jobs, books.solo_jobs

    def __getitem__(self, name: str) -> Job:
        return self._named.get(name) or self._solo[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named | self._solo)

    def __len__(self) -> int:
        return len(self._named) + len(self._solo) - len(self._named.keys() & self._solo.keys())

    def __repr__(self) -> str:
        return repr(dict(self))


def _busy(call: str) -> UsageError:
    return UsageError(f"cannot {call} while a session is open; use cluster.inbox.{call}")
