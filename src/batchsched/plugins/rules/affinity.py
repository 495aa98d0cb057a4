"""Tasks that attract or repel one another."""

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import (
    BoundedFilter,
    Column,
    FrozenMap,
    Mask,
    Nodes,
    Reads,
    Scorer,
    Scores,
    Session,
    Tally,
    Task,
)
from batchsched.model import TaskAffinity, TaskAntiAffinity, TaskInfo
from batchsched.plugins.rules.peers import (
    UNLIMITED,
    Fellows,
    PeerSelector,
    TaskTerm,
    count,
    domain_traits,
)


@attrs.frozen(cache_hash=True)
class Term:
    """A task's wish about others. `weight` is None if it is required, and negative if it repels."""

    pick: PeerSelector
    topology_key: str
    weight: int | None

    @classmethod
    def of(cls, term: TaskTerm, namespace: str) -> "Term":
        sign = -1 if isinstance(term, TaskAntiAffinity) else 1
        return cls(
            PeerSelector.of(term, namespace), term.topology_key, term.weight and term.weight * sign
        )


class _TermHolders(Tally):
    """Placed tasks by those of their terms that also bind newcomers."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        constraints = task.info.constraints
        return _binding(constraints, task.info.namespace) if constraints else ()

    def group(self, key: Any) -> Hashable:
        return key.weight is None, min(key.pick.selector.labels.items(), default=None)


@functools.lru_cache(maxsize=4096)
def _binding(constraints: Sequence[object], namespace: str) -> list[tuple[Term, int]]:
    return [
        (Term.of(it, namespace), 1)
        for it in constraints
        if isinstance(it, TaskTerm) and (it.weight or (it.weight is None and _repels(it)))
    ]


@functools.lru_cache(maxsize=4096)
def preferences(constraints: Sequence[object], namespace: str) -> tuple[Term, ...]:
    return tuple(term for term, _ in _binding(constraints, namespace) if term.weight)


def _repels(term: TaskTerm) -> bool:
    return not isinstance(term, TaskAffinity)


_HOLDERS = _TermHolders()


def terms_about(session: Session, task: Task, *, required: bool) -> tuple[Term, ...]:
    """The terms of placed tasks that pick this one."""
    filed = session.tally_keys(_HOLDERS)
    if not filed:
        return ()
    info = task.info
    terms = [
        term
        for label in (None, *info.labels.items())
        for term in filed.get((required, label), ())
        if term.pick.includes(info.namespace, info.labels, session.namespaces)
    ]
    return tuple(sorted(terms, key=repr) if len(terms) > 1 else terms)


@functools.lru_cache(maxsize=4096)
def _attracting(constraints: Sequence[object], namespace: str) -> tuple[Term, ...]:
    required = (term for term in constraints if isinstance(term, TaskAffinity))
    return tuple(Term.of(term, namespace) for term in required if term.weight is None)


@attrs.frozen(cache_hash=True)
class RequiredAffinity(BoundedFilter):
    """The node's domains hold a task that all the terms pick, or this is the first such task.

    `labels` are those of the task's own that the terms read.
    """

    terms: tuple[Term, ...]
    namespace: str
    labels: Mapping[str, str]

    reads = Reads.ALL_NODES
    eviction_helps = False
    reason = "without the tasks that its pod affinity needs"

    @classmethod
    def for_task(cls, task: TaskInfo) -> "RequiredAffinity":
        terms = _attracting(task.constraints, task.namespace)
        keys = {key for term in terms for key in term.pick.keys}
        labels = FrozenMap({key: value for key, value in task.labels.items() if key in keys})
        return cls(terms, task.namespace, labels)

    def passes(self, nodes: Nodes) -> Mask:
        near = self._near(nodes)
        if self._picks(self.namespace, self.labels, nodes) and not any(map(np.any, near)):
            near = [nodes.has_label(term.topology_key) for term in self.terms]
        return functools.reduce(np.logical_and, near)

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [*(domain_traits(nodes, t.topology_key) for t in self.terms), *self._near(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column | None:
        if any([self._picks(info.namespace, info.labels, nodes) for info, _ in fellows]):
            near = self._near(nodes)
            if self._openers(nodes, fellows)[0] or not any(map(np.any, near)):
                return None
        return self.passes(nodes) * UNLIMITED

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        """The slots in the domains that have a peer, and in as many others as could gain one."""
        near, most = self._near(nodes), []
        free, bound = self._openers(nodes, fellows)
        first = bound or self._picks(self.namespace, self.labels, nodes)
        opened = free + (first and (evicting or not any(map(np.any, near))))
        for term, here in zip(self.terms, near, strict=True):
            elsewhere = slots * (nodes.has_label(term.topology_key) & ~here)
            by_domain = np.sort(np.bincount(nodes.domains(term.topology_key), elsewhere))
            most.append(int(slots[here].sum() + by_domain[::-1][:opened].sum()))
        return min(most)

    def _near(self, nodes: Nodes) -> list[Mask]:
        """For each term, the nodes whose domain has a peer."""
        peers = count(nodes, tuple([term.pick for term in self.terms]))
        return [nodes.domain_sum(peers, term.topology_key) > 0 for term in self.terms]

    def _picks(self, namespace: str, labels: Mapping[str, str], nodes: Nodes) -> bool:
        return all([term.pick.includes(namespace, labels, nodes.namespaces) for term in self.terms])

    def _openers(self, nodes: Nodes, fellows: Fellows) -> tuple[int, bool]:
        """How many fellows are peers that may go anywhere, and whether any has these very terms."""
        free, bound = 0, False
        for info, number in fellows:
            if self._picks(info.namespace, info.labels, nodes):
                if _attracting(info.constraints, info.namespace) == self.terms:
                    bound = True
                else:
                    free += number
        return free, bound


@attrs.frozen(cache_hash=True)
class RequiredAntiAffinity(BoundedFilter):
    term: Term

    reads = Reads.ALL_NODES
    order_matters = False
    reason = "ruled out by its pod anti-affinity"

    def passes(self, nodes: Nodes) -> Mask:
        apart: Mask = nodes.domain_sum(count(nodes, (self.term.pick,)), self.term.topology_key) == 0
        return apart

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [domain_traits(nodes, self.term.topology_key), self.passes(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        if not self.term.pick.includes(task.namespace, task.labels, nodes.namespaces):
            return self.passes(nodes) * UNLIMITED
        return np.where(nodes.has_label(self.term.topology_key), self.passes(nodes), UNLIMITED)

    def excludes(self, nodes: Nodes, fellow: TaskInfo) -> Mask | None:
        repels = self.term.pick.includes(fellow.namespace, fellow.labels, nodes.namespaces)
        return nodes.has_label(self.term.topology_key) if repels else None

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int | None:
        """One in each domain, if it repels its like."""
        if not self.term.pick.includes(task.namespace, task.labels, nodes.namespaces):
            return None
        keyed = nodes.has_label(self.term.topology_key)
        domains = nodes.domains(self.term.topology_key)[keyed & (slots > 0)]
        return int(np.count_nonzero(np.bincount(domains)) + slots[~keyed].sum())


@attrs.frozen(cache_hash=True)
class OthersAntiAffinity(BoundedFilter):
    """No task that holds the term is in the node's domain."""

    term: Term

    reads = Reads.ALL_NODES
    order_matters = False
    reason = "ruled out by another task's pod anti-affinity"

    def passes(self, nodes: Nodes) -> Mask:
        holders = nodes.tally(_HOLDERS, self.term)
        clear: Mask = nodes.domain_sum(holders, self.term.topology_key) == 0
        return clear

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [self.passes(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        return self.passes(nodes) * UNLIMITED


@attrs.frozen(cache_hash=True)
class PreferredAffinity(Scorer):
    """The task's `own` preferences and the `others'` about it, from 0 to 100."""

    own: tuple[Term, ...]
    others: tuple[Term, ...]
    weight: int

    reads = Reads.ALL_NODES

    def score(self, nodes: Nodes) -> Scores:
        counted = [(term, count(nodes, (term.pick,))) for term in self.own]
        counted += [(term, nodes.tally(_HOLDERS, term)) for term in self.others]
        scores = np.zeros(len(nodes))
        for term, tasks in counted:
            scores += nodes.domain_sum(tasks, term.topology_key) * float(term.weight or 0)
        return scores

    def normalize(self, scores: Scores) -> Scores:
        lowest = scores.min()
        span = scores.max() - lowest
        percent: Scores = np.floor(100 * (scores - lowest) / (span or 1))
        return percent * self.weight
