"""What a session shows: the time, the books, and places to keep things."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from batchsched.cluster import Budget, Job, Node, Queue, Tally, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.journal import Store
from batchsched.framework.core.worklist import Clock
from batchsched.framework.extension.config import Config
from batchsched.framework.extension.state import SchedulerState
from batchsched.model import HyperNodeInfo, NamespaceInfo, QuotaInfo

T = TypeVar("T")

_FEW_NODES = 64
"""Up to here, a loop is quicker than two numpy calls."""


class Overview:
    def __init__(self, state: SchedulerState, now: float):
        self._state = state
        self._books = state.cluster._books
        self._context = Context(self, self._books, state.hooks, state.caches, now)
        self._clock = Clock(now)

    @property
    def now(self) -> float:
        """The time in seconds. Reading it keeps waiting jobs from parking; see `has_passed`."""
        self._clock.retry_every_cycle = True
        return self._clock.now

    @property
    def clock(self) -> float:
        """The same time, for a plugin that only orders by it, or that also calls `has_passed`."""
        return self._clock.now

    def has_passed(self, time: float) -> bool:
        """Whether it is `time` or later. If not, parked jobs are tried again then."""
        return self._clock.has_passed(time)

    @property
    def config(self) -> Config:
        """The scheduler's configuration."""
        return self._state.config

    @property
    def nodes(self) -> Mapping[str, Node]:
        """As `Cluster.nodes`."""
        return self._state.cluster.nodes

    @property
    def tasks(self) -> Mapping[str, Task]:
        """As `Cluster.tasks`."""
        return self._state.cluster.tasks

    @property
    def jobs(self) -> Mapping[str, Job]:
        """As `Cluster.jobs`."""
        return self._state.cluster.jobs

    @property
    def queues(self) -> Mapping[str, Queue]:
        """As `Cluster.queues`."""
        return self._books.queues.view

    @property
    def namespaces(self) -> Mapping[str, NamespaceInfo]:
        """The namespaces that the host has described."""
        self._books.readings.parts.add(NamespaceInfo)
        return MappingProxyType(self._books.namespaces)

    @property
    def quotas(self) -> Mapping[str, QuotaInfo]:
        """The namespaces' quotas."""
        self._books.readings.parts.add(QuotaInfo)
        return MappingProxyType(self._books.quotas)

    @property
    def hypernodes(self) -> Mapping[str, HyperNodeInfo]:
        """The network's domains."""
        self._books.readings.parts.add(HyperNodeInfo)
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
        return self._context.total

    def unclaimed(self, resource: str) -> float:
        """About how much is idle or being released on all nodes, and not promised to nominees."""
        future = self._context.table.columns(resource).future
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
        return Store(self._state.store, self._context.journal)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, computed once in this session."""
        return cached(self._context.session_cache, key, build)

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, kept until the inventory changes in something that was read.

        The inventory is all but tasks, jobs and budgets.
        """
        return cached(self._state.caches.derived, key, build)

    def changed_jobs(self, reader: Hashable) -> Collection[Job] | None:
        """The jobs whose tasks changed status since `reader` last asked, in any session.

        None the first time, or if that is no longer known: then look at them all.
        """
        key = (self._state.caches, reader)
        seen = self._books.watchers.get(key)
        self._books.watchers[key] = {}
        return seen
