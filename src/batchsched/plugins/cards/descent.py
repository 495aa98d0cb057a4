"""Placing a task where it adds least to some measure of wasted GPUs."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Column, Nodes, Plugin, Reads, Scorer, Scores
from batchsched.model import CardShare, TaskInfo
from batchsched.plugins.cards.rules import CardDemand
from batchsched.plugins.cards.table import GPU, CardTable
from batchsched.plugins.names import CPU
from batchsched.plugins.settings import Settings

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

WHOLE = 1000
"""Parts of cards are in thousandths."""


@attrs.frozen(kw_only=True)
class TaskClass(Settings):
    """A kind of task that is expected: its cores, its GPUs or part of one, and how common it is."""

    cpu: float = 0
    gpus: float = 0
    models: Sequence[str] = ()
    weight: float = 1

    def _validate(self) -> None:
        self._at_least(0, "cpu", "gpus")
        if self.weight <= 0:
            raise self._error("weight", f"must be above 0, got {self.weight}")
        if self.gpus > 1 and self.gpus % 1:
            raise self._error("gpus", f"must be whole or below 1, got {self.gpus}")

    @classmethod
    def of(cls, task: TaskInfo) -> "TaskClass":
        """The class of a task. Only its first card request counts, and memory as a whole card."""
        cpu = float(task.requests[CPU])
        if not task.card_requests:
            return cls(cpu=cpu, gpus=task.requests.units.get(GPU, 0))
        first = task.card_requests[0]
        gpus = first.count if first.count > 1 else first.fraction or 1
        return cls(cpu=cpu, gpus=gpus, models=first.models)

    @property
    def share(self) -> int:
        """What it takes of each of its cards."""
        return max(1, round(WHOLE * min(self.gpus, 1)))


class Room(NamedTuple):
    """What is idle in some states of nodes. Each array's last axis runs over the states.

    Attributes:
        node: The node that each is a state of.
        empty: How many GPUs are wholly idle.
        parts: The idle part of each card that is in use.
    """

    node: Indexes
    cpu: Column
    empty: Column
    parts: Column

    @classmethod
    def of(cls, nodes: Nodes, table: CardTable) -> "Room":
        shared = (table.shares > 0) & (table.slots > 0) & (table.memory > 0)
        parts = shared * (WHOLE * table.memory // np.maximum(table.size, 1))
        has_cards = (table.size >= 0).any(axis=0)
        empty = np.maximum(np.where(has_cards, table.unclaimed, nodes.idle(GPU)), 0)
        return cls(np.arange(len(nodes)), nodes.idle(CPU), empty, parts)

    @property
    def gpus(self) -> Floats:
        return np.asarray(self.empty + self.parts.sum(axis=0) / WHOLE)


class Measure(abc.ABC):
    """A frozen value that says how much of a node's idle GPUs is likely to go to waste."""

    __slots__ = ()

    @abc.abstractmethod
    def waste(self, room: Room, nodes: Nodes) -> Floats:
        """In GPUs, for each state."""

    @abc.abstractmethod
    def points(self, fall: Floats, after: Room) -> Floats:
        """The score of placements that lower the waste by `fall`."""


@attrs.frozen(cache_hash=True)
class Descent(Scorer):
    """The points of the best placement on each node. A task for part of one card tries each."""

    measure: Measure
    cpu: int
    demand: CardDemand

    reads = Reads.NODE_LOAD

    @property
    def _tries_each_card(self) -> bool:
        requests = [request for request, _ in self.demand.requests]
        return len(requests) == 1 and requests[0].count == 1 and not self.demand.whole

    def score(self, nodes: Nodes) -> Scores:
        _, node, points = self._placements(nodes)
        best = np.full(len(nodes), -np.inf)
        np.maximum.at(best, node, points)
        return np.where(best > -np.inf, best, 0)

    def shares(self, node: Nodes) -> Sequence[CardShare] | None:
        """The cards of the best placement on one node."""
        if not self._tries_each_card:
            return self.demand.shares(node)
        card, _, points = self._placements(node)
        if not len(card):
            return None
        best, request = int(card[points.argmax()]), self.demand.requests[0][0]
        table = self.demand.table(node)
        memory = int(np.broadcast_to(table.need(request), table.size.shape)[best, 0])
        name = node.fixed(_card_names)[0][best]
        return [CardShare(name, memory=memory, cores=request.cores)]

    def _placements(self, nodes: Nodes) -> tuple[Indexes, Indexes, Floats]:
        """The card, node and points of each way to place the task."""
        before = Room.of(nodes, CardTable(nodes))
        table = self.demand.table(nodes)
        if self._tries_each_card:
            card, after = self._on_each_card(table, before)
        else:
            for _ in self.demand.picks(table):
                pass  # picking takes the cards
            card, after = before.node, Room.of(nodes, table)
            after = after._replace(empty=np.minimum(after.empty, before.empty - self.demand.whole))
        after = after._replace(cpu=after.cpu - self.cpu)
        both = Room(*(np.concatenate(pair, axis=-1) for pair in zip(before, after, strict=True)))
        waste = self.measure.waste(both, nodes)
        # Rounded, so that a fall that is zero on paper is zero in whatever order it was summed.
        fall = (waste[after.node] - waste[len(nodes) :]).round(9)
        return card, after.node, self.measure.points(fall, after)

    def _on_each_card(self, table: CardTable, before: Room) -> tuple[Indexes, Room]:
        request, choice = self.demand.requests[0]
        card, node = np.nonzero(table.fitting(request, choice))
        left = WHOLE * (table.memory - table.need(request)) // np.maximum(table.size, 1)
        parts = before.parts[:, node]
        parts[card, np.arange(len(card))] = (left * (table.slots > 1))[card, node]
        empty = before.empty[node] - (table.shares[card, node] == 0)
        return card, Room(node, before.cpu[node], empty, parts)


def _card_names(nodes: Nodes) -> NDArray[Any]:
    return nodes.by_field("cards", lambda cards: {i: card.name for i, card in enumerate(cards)})


@attrs.frozen(kw_only=True)
class DescentPlugin(Plugin):
    """Scores nodes and picks cards by a `Measure`. List it before deviceshare, which filters.

    Without `classes`, each task stands for all that will follow it.
    """

    classes: Sequence[TaskClass] = ()
    weight: int = attrs.field(default=1, validator=attrs.validators.ge(0))

    def scorers(self, task: TaskInfo) -> Iterator[Scorer]:
        yield self._descent(task)

    def assign_cards(self, task: TaskInfo, node: Nodes) -> Sequence[CardShare] | None:
        return self._descent(task).shares(node)

    def _measure(self, classes: tuple[TaskClass, ...]) -> Measure:
        raise NotImplementedError

    def _descent(self, task: TaskInfo) -> Descent:
        measure = self._measure(tuple(self.classes) or (TaskClass.of(task),))
        cpu = min(task.requests.units.get(CPU, 0), 2**60)
        return Descent(measure, cpu, CardDemand.of(task, "binpack", GPU))
