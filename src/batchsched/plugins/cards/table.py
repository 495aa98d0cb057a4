"""What is left of each card: matrices with a row for each position and a column for each node."""

from collections.abc import Sequence

import attrs
import numpy as np

from batchsched.framework import Column, Mask, Nodes, Task
from batchsched.model import CardRequest, NodeInfo
from batchsched.plugins.cards.choice import LARGEST, Choice, sizes

GPU = "nvidia.com/gpu"
ALL_CORES = 100

_FIELDS = 4
_ROUNDING = 1 + 2**-50  # so that 0.29 of 100 is 29


@attrs.frozen(cache_hash=True)
class _Remains:
    """For one node: how many empty cards are unclaimed, then four numbers for each card."""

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
            left = max(min(card.memory, LARGEST) - memory, -1), max(ALL_CORES - cores, 0)
            numbers += (*left, max(slots - count, 0) * card.healthy, count)
            unclaimed += card.healthy and not count
        numbers[0] = max(unclaimed, -LARGEST)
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

    __slots__ = ("_nodes", "cores", "memory", "shares", "size", "slots", "unclaimed")

    def __init__(self, nodes: Nodes, whole_resource: str = GPU):
        numbers = nodes.summary(_Remains(whole_resource))
        self._nodes = nodes
        self.size = sizes(nodes)
        self.unclaimed = numbers[0] if len(numbers) else np.zeros(0, dtype=np.int64)
        self.memory, self.cores = numbers[1::_FIELDS], numbers[2::_FIELDS]
        self.slots, self.shares = numbers[3::_FIELDS], numbers[4::_FIELDS]

    def need(self, request: CardRequest) -> Column | int:
        """The memory that the request takes of each card."""
        return need(request, self._nodes)

    def fitting(self, request: CardRequest, choice: Choice | None = None) -> Mask:
        """Which cards could each take the request."""
        fits: Mask = self.memory >= self.need(request)
        fits &= self.slots > 0
        fits &= self.cores >= max(request.cores, 1)
        if request.cores == ALL_CORES:
            fits &= self.shares == 0
        if self.unclaimed.min(initial=1) <= 0:
            fits &= (self.shares > 0) | (self.unclaimed > 0)
        return fits if choice is None else fits & choice.among(self._nodes)

    def take(self, chosen: Mask, request: CardRequest) -> None:
        """Go on as if the request held the `chosen` cards. Only this table changes."""
        self.unclaimed = self.unclaimed - (chosen & (self.shares == 0)).sum(axis=0)
        self.memory = self.memory - chosen * self.need(request)
        self.cores = self.cores - chosen * request.cores
        self.slots = self.slots - chosen
        self.shares = self.shares + chosen


@attrs.frozen
class _Part:
    """That fraction of each card, rounded down so that equal parts add up to no more than one."""

    fraction: float

    def __call__(self, nodes: Nodes) -> Column:
        size = sizes(nodes).T
        part = np.minimum(size * (self.fraction * _ROUNDING), size).astype(np.int64)
        return np.maximum(part, 1)


def need(request: CardRequest, nodes: Nodes) -> Column | int:
    if request.memory is not None:
        return min(request.memory, LARGEST)
    return nodes.fixed(_Part(request.fraction or 1)).T
