"""Sums over tasks that plugins declare and the books keep."""

import abc
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from batchsched.cluster.node import Node
from batchsched.cluster.status import TERMINATING
from batchsched.cluster.table import HUGE, Column, NodeTable
from batchsched.cluster.task import Task

_DENSE_KEYS = 128


class Tally(abc.ABC):
    """A family of sums over the tasks on each node, such as the holders of each port.

    Make it a frozen, hashable value. The books count it when a rule first reads it, and from
    then on keep it current through every event, decision and undo. Of very many, they drop those
    that were read longest ago.
    """

    __slots__ = ()

    @abc.abstractmethod
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        """What a placed task adds under each key, given its info, cards, node and job's info."""

    def group(self, key: Any) -> Hashable:
        """Files `key`, so that `Nodes.tally_keys` finds it without passing all the others."""
        return None


class TallyError(Exception):
    """A tally raised `__cause__` for this task, which need not be the one being placed."""

    def __init__(self, task: Task):
        super().__init__(f"a tally could not count {task.name!r}")
        self.task = task


class TallyBook:
    """One tally's sums by key and node. Keys that were read lately also have dense columns."""

    def __init__(self, tally: Tally, nodes: Iterable[Node]):
        self.tally = tally
        self.last_read = 0
        self.sums: dict[Hashable, dict[Node, list[int]]] = {}
        self.groups: dict[Hashable, dict[Hashable, None]] = {}
        self._dense: dict[Hashable, tuple[Column, Column]] = {}
        for node in nodes:
            for task in node._tasks.values():
                try:
                    if amounts := tally.amounts(task):
                        self.count(amounts, task, node, 1)
                except Exception as error:
                    raise TallyError(task) from error

    def count(
        self, amounts: Iterable[tuple[Hashable, int]], task: Task, node: Node, sign: int
    ) -> None:
        stays = task.status is not TERMINATING
        for key, amount in amounts:
            by_node = self.sums.get(key)
            if by_node is None:
                by_node = self.sums[key] = {}
                self.groups.setdefault(self.tally.group(key), {})[key] = None
            entry = by_node.setdefault(node, [0, 0, 0])
            entry[0] += amount * sign
            entry[1] += amount * sign * stays
            entry[2] += sign
            if node._row >= 0 and (dense := self._dense.get(key)):
                dense[0][node._row], dense[1][node._row] = min(entry[0], HUGE), min(entry[1], HUGE)
            if not entry[2]:
                del by_node[node]
                if not by_node:
                    self._forget(key)

    def _forget(self, key: Hashable) -> None:
        del self.sums[key]
        group = self.tally.group(key)
        del self.groups[group][key]
        if not self.groups[group]:
            del self.groups[group]

    def drop_columns(self) -> None:
        self._dense.clear()

    def column(self, key: Hashable, table: NodeTable, *, staying: bool) -> Column:
        dense = self._dense.pop(key, None)
        if dense is None:
            dense = np.zeros(table.size, dtype=np.int64), np.zeros(table.size, dtype=np.int64)
            for node, entry in self.sums.get(key, {}).items():
                if node._row >= 0:
                    dense[0][node._row] = min(entry[0], HUGE)
                    dense[1][node._row] = min(entry[1], HUGE)
            if len(self._dense) >= _DENSE_KEYS:
                del self._dense[next(iter(self._dense))]
        self._dense[key] = dense
        return dense[staying]
