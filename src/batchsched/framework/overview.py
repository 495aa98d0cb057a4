"""What a session shows: the time, the books, and places to keep things."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from batchsched.cluster import Budget, Job, Node, Queue, Tally, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import NodeTable
from batchsched.framework.config import Config
from batchsched.framework.journal import Journal, Store
from batchsched.framework.nodes import Nodes
from batchsched.framework.workspace import Workspace
from batchsched.model import HyperNodeInfo, NamespaceInfo, QuotaInfo

T = TypeVar("T")

_FEW_NODES = 64
"""Up to here, a loop is quicker than two numpy calls."""


class Overview:
    _table: NodeTable

    def __init__(self, workspace: Workspace, now: float):
        self._workspace = workspace
        self._books = workspace.cluster._books
        self._journal = Journal(self._books)
        self._now = now
        self._once: dict[Hashable, Any] = {}
        self._restless = False
        """Whether an outcome may change with no event and at no known time."""
        self._alarm: float | None = None

    @property
    def now(self) -> float:
        """The time in seconds. Reading it keeps waiting jobs from parking; see `has_passed`."""
        self._restless = True
        return self._now

    @property
    def clock(self) -> float:
        """The same time, for a plugin that only orders by it, or that also calls `has_passed`."""
        return self._now

    def has_passed(self, time: float) -> bool:
        """Whether it is `time` or later. If not, parked jobs are tried again then."""
        if self._now < time and (self._alarm is None or time < self._alarm):
            self._alarm = time
        return self._now >= time

    @property
    def config(self) -> Config:
        """The scheduler's configuration."""
        return self._workspace.config

    @property
    def nodes(self) -> Mapping[str, Node]:
        """As `Cluster.nodes`."""
        return self._workspace.cluster.nodes

    @property
    def tasks(self) -> Mapping[str, Task]:
        """As `Cluster.tasks`."""
        return self._workspace.cluster.tasks

    @property
    def jobs(self) -> Mapping[str, Job]:
        """As `Cluster.jobs`."""
        return self._workspace.cluster.jobs

    @property
    def queues(self) -> Mapping[str, Queue]:
        """As `Cluster.queues`."""
        return self._books.queues.view

    @property
    def namespaces(self) -> Mapping[str, NamespaceInfo]:
        """The namespaces that the host has described."""
        return MappingProxyType(self._books.namespaces)

    @property
    def quotas(self) -> Mapping[str, QuotaInfo]:
        """The namespaces' quotas."""
        return MappingProxyType(self._books.quotas)

    @property
    def hypernodes(self) -> Mapping[str, HyperNodeInfo]:
        """The network's domains."""
        return MappingProxyType(self._books.hypernodes)

    def budgets(self, task: Task) -> Iterator[Budget]:
        """The disruption budgets that evicting the task would spend."""
        return self._books.budgets.covering(task.info)

    @property
    def columns(self) -> Nodes:
        """All nodes as columns, in the order of their names. Ask again after any step."""
        return Nodes(self._books)

    def tally_keys(self, tally: Tally) -> Mapping[Hashable, Collection[Any]]:
        """As `Nodes.tally_keys`."""
        return self._books.tally(tally).groups

    @property
    def total(self) -> Units:
        """The allocatable of all nodes, in `Resource.units`. It has `pods` if all limit them."""
        return self._table.derived("total", self._books.total)

    def unclaimed(self, resource: str) -> float:
        """About how much is idle or being released on all nodes, and not promised to nominees."""
        future = self._table.columns(resource).future
        if len(future) <= _FEW_NODES:
            return float(sum([room for room in future.tolist() if room > 0]))
        return float(np.maximum(future, 0).sum(dtype=float))

    @property
    def reserved(self) -> Units:
        """`Account.reserved` over all queues."""
        self._books.queues.settle()
        return self._books.queues.everyone.reserved

    @property
    def store(self) -> MutableMapping[Hashable, Any]:
        """Plugins' state, kept between sessions, undone and forked. Values must be immutable."""
        return Store(self._workspace.store, self._journal)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, computed once in this session."""
        return cached(self._once, key, build)

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, kept until anything but a task, job or budget changes."""
        return cached(self._books.derived, key, build)

    def changed_jobs(self, reader: Hashable) -> Collection[Job] | None:
        """The jobs whose tasks changed status since `reader` last asked, in any session.

        None the first time, or if that is no longer known: then look at them all.
        """
        seen = self._books.watchers.get(reader)
        self._books.watchers[reader] = {}
        return seen


def cached(cache: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    try:
        value: T = cache[key]
    except KeyError:
        value = cache[key] = build()
    return value
