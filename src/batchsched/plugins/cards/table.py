"""What is left of each card: matrices with a row for each position and a column for each node."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Column, Mask, Nodes, Task
from batchsched.model import CardRequest, NodeInfo
from batchsched.plugins.cards.choice import LARGEST, CardSelector, sizes

GPU = "nvidia.com/gpu"
ALL_CORES = 100

_FIELDS = 5
_ROUNDING = 1 + 2**-50  # so that 0.29 of 100 is 29


@attrs.frozen(cache_hash=True)
class _CardSummary:
    """For one node: how many empty cards are unclaimed, then five numbers for each card."""

    whole_resource: str

    def __call__(self, node: NodeInfo, tasks: Sequence[Task]) -> list[int]:
        held: dict[str, tuple[int, int, int]] = {}
        unclaimed = 0
        for task in tasks:
            unclaimed -= task.demand.get(self.whole_resource, 0)
            for share in task.cards:
                memory, cores, count = held.get(share.card, (0, 0, 0))
                held[share.card] = memory + share.memory, cores + share.cores, count + 1
        numbers = [0]
        for card in node.cards:
            memory, cores, count = held.get(card.name, (0, 0, 0))
            slots = LARGEST if card.slots is None else min(card.slots, LARGEST)
            memory = max(min(card.memory, LARGEST) - memory, -1)
            cores, slots = max(ALL_CORES - cores, 0), max(slots - count, 0) * card.healthy
            numbers += (memory, cores, slots, count, memory if cores and slots else -1)
            unclaimed += card.healthy and not count
        numbers[0] = max(unclaimed, -LARGEST)
        if unclaimed <= 0:
            for at in range(_FIELDS, len(numbers), _FIELDS):
                numbers[at] = numbers[at] if numbers[at - 1] and not unclaimed else -1
        return numbers


class CardTable:
    """The cards of some nodes, in the order of `NodeInfo.cards`. The matrices are read-only.

    Tasks that request `whole_resource` take cards that hold no share, without naming them.

    Attributes:
        size: Each card's memory; -1 where there is no card that can be used.
        memory: How much of it is free.
        cores: The percentage of its compute that is free.
        slots: How many more shares it takes.
        shares: How many it holds.
        unclaimed: For each node, how many empty cards tasks that take whole ones leave.
    """

    __slots__ = ("_nodes", "_on_offer", "cores", "memory", "shares", "size", "slots", "unclaimed")

    def __init__(self, nodes: Nodes, whole_resource: str = GPU):
        numbers = nodes.summary(_CardSummary(whole_resource))
        self._nodes = nodes
        self.size = sizes(nodes)
        self.unclaimed = numbers[0] if len(numbers) else np.zeros(0, dtype=np.int64)
        self.memory, self.cores = numbers[1::_FIELDS], numbers[2::_FIELDS]
        self.slots, self.shares = numbers[3::_FIELDS], numbers[4::_FIELDS]
        # The free memory of the cards that take another share, so that one test mostly decides.
        self._on_offer: Column | None = numbers[5::_FIELDS]

    def need(self, request: CardRequest) -> Column | int:
        """The memory that the request takes of each card."""
        return need(request, self._nodes)

    def fitting(self, request: CardRequest, choice: CardSelector | None = None) -> Mask:
        """Which cards could each take the request."""
        if self._on_offer is None:
            allowed = self.unclaimed >= (self.shares == 0)
            self._on_offer = np.where(
                allowed & (self.slots > 0) & (self.cores > 0), self.memory, -1
            )
        fits: Mask = self._on_offer >= self.need(request)
        if request.cores:
            fits &= self.cores >= request.cores
        if request.cores == ALL_CORES:
            fits &= self.shares == 0
        return fits if choice is None else fits & choice.among(self._nodes)

    def traits(self) -> list[Column]:
        """Every number that it has for a node."""
        return [self.unclaimed, *self.size, *self.memory, *self.cores, *self.slots, *self.shares]

    def take(self, chosen: Mask, request: CardRequest) -> None:
        """Go on as if the request held the `chosen` cards. Only this table changes."""
        self.unclaimed = self.unclaimed - (chosen & (self.shares == 0)).sum(axis=0)
        self.memory = self.memory - chosen * self.need(request)
        self.cores = self.cores - chosen * request.cores
        self.slots = self.slots - chosen
        self.shares = self.shares + chosen
        self._on_offer = None

    def claim(self, count: int) -> None:
        """Go on as if `count` more cards of each node were taken whole."""
        self.unclaimed, self._on_offer = self.unclaimed - count, None

    def close(self, cards: Mask) -> None:
        """Go on as if these cards took no more shares."""
        self.slots, self._on_offer = self.slots * ~cards, None

    def fullness(self, more: Column | int = 0) -> NDArray[np.float64]:
        """The fraction of each card's memory that is used, with `more` on top."""
        used = self.size - self.memory
        used += more
        fractions: NDArray[np.float64] = used / self._nodes.fixed(_divisors).T
        return fractions


def _divisors(nodes: Nodes) -> NDArray[np.float64]:
    return np.maximum(sizes(nodes).T, 1).astype(float)


@attrs.frozen
class _Part:
    """That fraction of each card, rounded down so that equal parts add up to no more than one."""

    fraction: float

    def __call__(self, nodes: Nodes) -> Column:
        size = sizes(nodes).T
        part = np.minimum(size * (self.fraction * _ROUNDING), size)
        whole: Column = np.maximum(part, 1).astype(np.int64)
        return whole


def need(request: CardRequest, nodes: Nodes) -> Column | int:
    if request.memory is not None:
        return min(request.memory, LARGEST)
    return nodes.fixed(_Part(request.fraction or 1)).T
