"""Counting, on each node, the tasks that a selector picks."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Column, Nodes, Tally, Task
from batchsched.model import (
    NamespaceInfo,
    Operator,
    Selector,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
)

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_MOST_LOOKUPS = 32

TaskTerm = TaskAffinity | TaskAntiAffinity
UNLIMITED = 2**40

Fellows = Sequence[tuple[TaskInfo, int]]
Key = tuple[str | None, ...]


@attrs.frozen(cache_hash=True)
class ByLabels(Tally):
    """Tasks by their namespace and their values of some labels. Selectors on those share it."""

    keys: tuple[str, ...]

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return (((task.info.namespace, *map(task.info.labels.get, self.keys)), 1),)


@attrs.frozen(cache_hash=True)
class PeerSelector:
    """The tasks that match a selector, in some namespaces."""

    selector: Selector
    namespaces: Sequence[str]
    namespace_selector: Selector | None = None

    @classmethod
    def of(cls, term: TaskTerm, own_namespace: str) -> "PeerSelector":
        given = term.namespaces or term.namespace_selector is not None
        namespaces = term.namespaces if given else (own_namespace,)
        return cls(term.selector, namespaces, term.namespace_selector)

    @property
    def keys(self) -> set[str]:
        """The labels that it reads."""
        return {*self.selector.labels, *(test.key for test in self.selector.requirements)}

    def includes(
        self, namespace: str, labels: Mapping[str, str], known: Mapping[str, NamespaceInfo]
    ) -> bool:
        if not self.selector.matches(labels):
            return False
        if namespace in self.namespaces or self.namespace_selector is None:
            return namespace in self.namespaces
        its_labels = known[namespace].labels if namespace in known else {}
        return self.namespace_selector.matches({_NAMESPACE_LABEL: namespace, **its_labels})


def domain_traits(nodes: Nodes, key: str) -> NDArray[Any]:
    """Which domain each node is in. Domains of one node each need not be told apart."""
    domains = nodes.domains(key)
    return nodes.has_label(key) if domains.max(initial=-1) + 1 == len(nodes) else domains


def count(nodes: Nodes, picks: tuple[PeerSelector, ...], *, terminating: bool = True) -> Column:
    """How many tasks on each node are in all of the picks."""
    tally, lookups = _plan(picks)
    present = nodes.tally_keys(tally).get(None, ())
    if lookups is None:
        keys = [key for key in present if _picked(key, tally, picks, nodes.namespaces)]
    else:
        keys = [key for key in lookups if key in present]
    if not keys:
        return np.zeros(len(nodes), dtype=np.int64)
    return functools.reduce(
        np.add, [nodes.tally(tally, it, terminating=terminating) for it in keys]
    )


def _picked(
    key: Key,
    tally: ByLabels,
    picks: Sequence[PeerSelector],
    namespaces: Mapping[str, NamespaceInfo],
) -> bool:
    labels = {name: it for name, it in zip(tally.keys, key[1:], strict=True) if it is not None}
    return all(pick.includes(key[0] or "", labels, namespaces) for pick in picks)


@functools.lru_cache(maxsize=4096)
def _plan(picks: tuple[PeerSelector, ...]) -> tuple[ByLabels, list[Key] | None]:
    """The tally to read, and the keys to look up if the picks spell out a few."""
    options: dict[str, Sequence[str] | None] = {}
    for pick in picks:
        for test in pick.selector.requirements:
            listed = test.values if test.operator is Operator.IN else None
            options[test.key] = options.get(test.key) if listed is None else listed
        options |= {name: [value] for name, value in pick.selector.labels.items()}
    tally = ByLabels(tuple(sorted(options)))
    choices = [it for name in tally.keys if (it := options[name]) is not None]
    open_ended = len(choices) < len(options) or any(it.namespace_selector for it in picks)
    if open_ended or math.prod(map(len, choices)) > _MOST_LOOKUPS:
        return tally, None
    keys = dict.fromkeys(itertools.product(picks[0].namespaces, *choices))
    return tally, [key for key in keys if _picked(key, tally, picks, {})]
