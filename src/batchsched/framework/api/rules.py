"""Filters and scorers: frozen values that judge nodes, and are their own cache keys."""

import abc
import enum
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from batchsched.cluster import Node
from batchsched.cluster.table import Mask
from batchsched.framework.api.node_columns import Nodes, Scores


class Reads(enum.IntEnum):
    """What a rule's verdict on a node depends on. The less it is, the more is cached."""

    NODE_DESCRIPTION = 1
    """The nodes' `NodeInfo`. The rule sees all nodes, once; eviction cannot change its verdict."""
    NODE_LOAD = 2
    """That node's description and tasks. The rule may be shown any few nodes."""
    ALL_NODES = 3
    """The description and load of any node. The rule sees them all, for each task."""
    ANYTHING = 4
    """Also the world outside. The same, and a job that it holds back is tried in every cycle."""


class Rule(abc.ABC):  # noqa: B024
    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def reads(self) -> Reads: ...

    else:
        reads = Reads.ANYTHING


class Filter(Rule):
    """Turns nodes away. Subclass it as a frozen value that holds all it knows of the task.

    Attributes:
        reads: What it depends on; `Reads.ANYTHING` unless set.
        eviction_helps: Set it to False if taking tasks away never makes a node pass.
    """

    __slots__ = ()
    eviction_helps = True

    @abc.abstractmethod
    def passes(self, nodes: Nodes) -> Mask:
        """Which of the nodes may take the task."""

    @property
    def reason(self) -> str:
        """What is wrong with the other nodes, to follow their number in an explanation."""
        return f"turned away by {self!r}"

    @staticmethod
    def of(
        function: Callable[[Node], bool], reason: str = "", *, reads: Reads = Reads.ANYTHING
    ) -> "Filter":
        """Make a filter of a plain function of one node."""
        name = getattr(function, "__name__", "a filter")
        return _FunctionFilter(function, reason or f"turned away by {name}", reads)


class Scorer(Rule):
    """Ranks nodes: the highest sum of scores wins. Subclass it as a frozen value.

    Attributes:
        reads: What it depends on; `Reads.ANYTHING` unless set.
    """

    __slots__ = ()

    @abc.abstractmethod
    def score(self, nodes: Nodes) -> Scores:
        """The points of each node. Sums are compared to about a millionth."""

    def normalize(self, scores: Scores) -> Scores:
        """Rescale the scores of the nodes that may take the task. Equal scores stay equal."""
        return scores

    @staticmethod
    def of(function: Callable[[Node], float], *, reads: Reads = Reads.ANYTHING) -> "Scorer":
        """Make a scorer of a plain function of one node."""
        return _FunctionScorer(function, reads)


@attrs.frozen
class _FunctionFilter(Filter):
    function: Callable[[Node], bool]
    reason: str
    reads: Reads

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.each(self.function).astype(bool)


@attrs.frozen
class _FunctionScorer(Scorer):
    function: Callable[[Node], float]
    reads: Reads

    def score(self, nodes: Nodes) -> Scores:
        return nodes.each(lambda node: float(self.function(node))).astype(float)
