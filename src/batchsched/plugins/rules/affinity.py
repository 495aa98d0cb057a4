"""Tasks that attract or repel one another."""

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from batchsched.framework import Filter, Mask, Nodes, Reads, Scorer, Scores, Session, Tally, Task
from batchsched.model import TaskAffinity, TaskAntiAffinity
from batchsched.plugins.rules.peers import PeerSelector, TaskTerm, count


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


@attrs.frozen(cache_hash=True)
class RequiredAffinity(Filter):
    """The node's domains hold a task that all the terms pick, or this is the first such task."""

    terms: tuple[Term, ...]
    namespace: str
    labels: Mapping[str, str]

    reads = Reads.ALL_NODES
    eviction_helps = False
    reason = "without the tasks that its pod affinity needs"

    def passes(self, nodes: Nodes) -> Mask:
        picks = tuple(term.pick for term in self.terms)
        peers = count(nodes, picks)
        keyed, beside, anywhere = np.ones(len(nodes), bool), np.ones(len(nodes), bool), False
        for term in self.terms:
            keyed &= nodes.has_label(term.topology_key)
            here = nodes.domain_sum(peers, term.topology_key) > 0
            beside &= here
            anywhere = anywhere or bool(here.any())
        itself = all(pick.includes(self.namespace, self.labels, nodes.namespaces) for pick in picks)
        return keyed if itself and not anywhere else beside


@attrs.frozen(cache_hash=True)
class RequiredAntiAffinity(Filter):
    term: Term

    reads = Reads.ALL_NODES
    reason = "ruled out by its pod anti-affinity"

    def passes(self, nodes: Nodes) -> Mask:
        apart: Mask = nodes.domain_sum(count(nodes, (self.term.pick,)), self.term.topology_key) == 0
        return apart


@attrs.frozen(cache_hash=True)
class OthersAntiAffinity(Filter):
    """No task that holds the term is in the node's domain."""

    term: Term

    reads = Reads.ALL_NODES
    reason = "ruled out by another task's pod anti-affinity"

    def passes(self, nodes: Nodes) -> Mask:
        clear: Mask = (
            nodes.domain_sum(nodes.tally(_HOLDERS, self.term), self.term.topology_key) == 0
        )
        return clear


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
