"""Filters and scorers: frozen values that judge nodes, and are their own cache keys."""

import abc
import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs
from numpy.typing import NDArray

from batchsched.cluster import Node
from batchsched.cluster.table import Column, Mask
from batchsched.framework.api.node_columns import Nodes, Scores
from batchsched.model import TaskInfo

Fellows = Sequence[tuple[TaskInfo, int]]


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
        awaits_room: Set it to True if it tests room, as on a card. A task that only terminating
            tasks keep out is then nominated, as it is for the resources that they hold.
    """

    __slots__ = ()
    eviction_helps = True
    awaits_room = False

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


class BoundedFilter(Filter):
    """A filter on load that can say, without a trial, how much of a gang it could let through.

    That only saves time, when a gang does not fit or needs a search. Each method sees all nodes,
    but for `most_per_node` of a filter that reads only a node's own load.
    `fellows` are the gang's other waiting members: one of each kind, and how many there are.

    Attributes:
        order_matters: Set it to False if tasks that pass in one order pass in any.
    """

    __slots__ = ()
    order_matters = True

    @abc.abstractmethod
    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        """Columns of integers. Nodes that agree in all of them could swap roles in a placement."""

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column | None:
        """At most how many tasks like this one could pass on each node."""
        return None

    def excludes(self, nodes: Nodes, fellow: TaskInfo) -> Mask | None:
        """The nodes that could not hold both the task and that fellow, in either order."""
        return None

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int | None:
        """At most how many could pass in all, if no node takes more than its `slots`.

        With `evicting`, the answer must hold whichever placed tasks go.
        """
        return None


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
