"""The filters and the scorer for tasks that ask for cards, and the picking that they share."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import (
    BoundedFilter,
    Column,
    Filter,
    Mask,
    Nodes,
    Reads,
    Scorer,
    Scores,
    Tally,
    Task,
)
from batchsched.model import CardRequest, CardShare, TaskInfo
from batchsched.plugins.cards.choice import CardSelector, sizes
from batchsched.plugins.cards.table import CardTable, need
from batchsched.plugins.rules.peers import UNLIMITED, Fellows

Order = Literal["first", "last", "binpack", "spread"]

_APART = "volcano.sh/vgpu-podgroup-policy"


@attrs.frozen
class _Holders(Tally):
    """The shares on each card. A failing filter reads it to show the planner whom to evict."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(share.card, 1) for share in task.cards]


@attrs.frozen
class _JobHolders(Tally):
    """The cards that each job holds."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        job = task.info.job
        return [((job, share.card), 1) for share in task.cards] if job else ()

    def group(self, key: Any) -> Hashable:
        return str(key[0])


def _card_names(nodes: Nodes) -> NDArray[Any]:
    return nodes.by_field("cards", lambda cards: {card.name: i for i, card in enumerate(cards)})


@attrs.frozen(cache_hash=True)
class CardDemand:
    """All that a task asks of a node's cards.

    Attributes:
        whole: How much of `whole_resource` it requests as well.
        apart_from: A job whose cards it may not share.
    """

    requests: tuple[tuple[CardRequest, CardSelector | None], ...]
    order: Order
    whole_resource: str
    whole: int
    apart_from: str | None

    @classmethod
    def of(cls, task: TaskInfo, order: Order, whole_resource: str) -> "CardDemand":
        requests = tuple(
            [(request, CardSelector.of(task, request)) for request in task.card_requests]
        )
        whole = task.requests.units.get(whole_resource, 0)
        apart_from = task.job if task.annotations.get(_APART) == "spread" else None
        return cls(requests, order, whole_resource, min(whole, 2**32), apart_from)

    @property
    def is_single(self) -> bool:
        return len(self.requests) == 1 and self.requests[0][0].count == 1

    def table(self, nodes: Nodes) -> CardTable:
        table = CardTable(nodes, self.whole_resource)
        if self.whole:
            table.claim(self.whole)
        if self.apart_from is not None:
            table.close(_held_by(self.apart_from, nodes, table.size.shape))
        return table

    def picks(self, table: CardTable) -> Iterator[tuple[CardRequest, Mask]]:
        """The cards for each request in turn, which `table` then shows as taken.

        A node that cannot serve a request has fewer cards than its `count`.
        """
        for request, choice in self.requests:
            chosen = np.zeros(table.size.shape, dtype=bool)
            for _ in range(min(request.count, len(chosen))):
                fits = table.fitting(request, choice) & ~chosen
                best = np.where(fits, self._merit(table, request), -np.inf).argmax(axis=0)
                fits &= np.arange(len(chosen))[:, None] == best
                table.take(fits, request)
                chosen |= fits
            yield request, chosen

    def shares(self, node: Nodes) -> list[CardShare] | None:
        """The cards to take on one node, or None if it has too few."""
        table, names, shares = self.table(node), list(node.fixed(_card_names)[0]), []
        for request, chosen in [self._only_pick(table)] if self.is_single else self.picks(table):
            positions = np.flatnonzero(chosen).tolist()
            if len(positions) < request.count:
                return None
            amounts = table.need(request)
            for at in positions:
                memory = amounts if isinstance(amounts, int) else int(amounts[at, 0])
                shares.append(CardShare(names[at], memory=memory, cores=request.cores))
        return shares

    def _only_pick(self, table: CardTable) -> tuple[CardRequest, Mask]:
        """As `picks`, for one card of one node."""
        request, choice = self.requests[0]
        fits = table.fitting(request, choice)
        if fits.any():
            best = np.where(fits, self._merit(table, request), -np.inf).argmax()
            fits[:best] = fits[best + 1 :] = False
        return request, fits

    def _merit(self, table: CardTable, request: CardRequest) -> NDArray[Any]:
        if self.order == "binpack":
            return table.fullness(table.need(request))
        if self.order == "spread":
            return -table.shares
        positions = np.arange(len(table.size))[:, None]
        return positions if self.order == "last" else -positions


def _held_by(job: str, nodes: Nodes, shape: tuple[int, ...]) -> Mask:
    held = np.zeros(shape, dtype=bool)
    for key in nodes.tally_keys(_JobHolders()).get(job, ()):
        for column in np.flatnonzero(nodes.tally(_JobHolders(), key)):
            if (position := nodes.fixed(_card_names)[column].get(key[1])) is not None:
                held[position, column] = True
    return held


@attrs.frozen
class HasCards(Filter):
    """The node has enough healthy cards of the right kind and size."""

    request: CardRequest
    choice: CardSelector | None

    reads = Reads.NODE_DESCRIPTION

    @property
    def reason(self) -> str:
        cards = "a card" if self.request.count == 1 else f"{self.request.count} cards"
        return f"without {cards} of the kind and size requested"

    def passes(self, nodes: Nodes) -> Mask:
        suits = sizes(nodes) >= need(self.request, nodes)
        if self.choice is not None:
            suits &= self.choice.among(nodes)
        enough: Mask = suits.sum(axis=0) >= min(self.request.count, len(suits) + 1)
        return enough


@attrs.frozen
class CardsFit(BoundedFilter):
    """The node's cards have room for each request."""

    demand: CardDemand

    reads = Reads.NODE_LOAD
    awaits_room = True
    reason = "with too little free on their cards"

    def passes(self, nodes: Nodes) -> Mask:
        demand, table = self.demand, self.demand.table(nodes)
        request, choice = demand.requests[0]
        passes: Mask
        if demand.is_single:
            passes = np.logical_or.reduce(table.fitting(request, choice))
        else:
            passes = np.ones(len(nodes), dtype=bool)
            for request, chosen in demand.picks(table):
                passes &= chosen.sum(axis=0) >= min(request.count, len(chosen) + 1)
        if len(nodes) == 1 and not passes[0]:
            self._point_at_victims(nodes)
        return passes

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        table = self.demand.table(nodes)
        suits = [choice.among(nodes) for _, choice in self.demand.requests if choice is not None]
        return [*table.traits(), *(row for matrix in suits for row in matrix)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        table, most = self.demand.table(nodes), np.full(len(nodes), UNLIMITED)
        for request, choice in self.demand.requests:
            need = table.need(request)
            shares = np.where(need, table.memory // np.maximum(need, 1), UNLIMITED)
            shares = np.minimum(np.minimum(shares, UNLIMITED), table.slots)
            if request.cores:
                shares = np.minimum(shares, table.cores // request.cores)
            shares = shares * table.fitting(request, choice)
            # Tasks that take whole cards leave only so many of the empty ones.
            empty = shares * (table.shares == 0)
            in_empty = empty.max(axis=0, initial=0) * np.clip(table.unclaimed, 0, len(empty))
            total = (shares - empty).sum(axis=0) + np.minimum(empty.sum(axis=0), in_empty)
            most = np.minimum(most, total // min(request.count, UNLIMITED))
        return most

    def _point_at_victims(self, node: Nodes) -> None:
        """Read the holders of the suitable cards that are easiest to clear."""
        table, names = self.demand.table(node), list(node.fixed(_card_names)[0])
        for request, choice in self.demand.requests:
            suits = table.size >= table.need(request)
            if choice is not None:
                suits &= choice.among(node)
            lack = np.maximum(table.need(request) - table.memory, 1)
            each = (table.size - table.memory) / np.maximum(table.shares, 1)
            victims = np.minimum(np.ceil(lack / np.maximum(each, 1)), table.shares)[:, 0]
            positions = sorted(np.flatnonzero(suits).tolist(), key=victims.__getitem__)
            for position in positions[: request.count]:
                node.tally(_Holders(), names[position])


@attrs.frozen
class WholeCardsFree(BoundedFilter):
    """Shares leave `count` cards empty, for a task that takes whole ones as a resource."""

    resource: str
    count: int

    reads = Reads.NODE_LOAD
    awaits_room = True
    reason = "with too few cards that hold no share"

    def passes(self, nodes: Nodes) -> Mask:
        table = CardTable(nodes, self.resource)
        passes: Mask = (table.unclaimed >= min(self.count, 2**32)) | ~table.shares.any(axis=0)
        return passes

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        table = CardTable(nodes, self.resource)
        return [table.unclaimed, table.shares.sum(axis=0) > 0]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        table = CardTable(nodes, self.resource)
        tasks = table.unclaimed // min(self.count, 2**32)
        return np.where(table.shares.any(axis=0), tasks, UNLIMITED)


@attrs.frozen
class FullestCards(Scorer):
    """The sum of how full, in percent, each of the cards that the task would take is then."""

    demand: CardDemand
    weight: int

    reads = Reads.NODE_LOAD

    def score(self, nodes: Nodes) -> Scores:
        demand, table = self.demand, self.demand.table(nodes)
        request, choice = demand.requests[0]
        if demand.is_single:
            fullness = table.fullness(table.need(request))
            fullness *= table.fitting(request, choice)
            total = fullness.max(axis=0, initial=0)
        else:
            total = np.zeros(len(nodes))
            for _, chosen in demand.picks(table):
                total += (table.fullness() * chosen).sum(axis=0)
        points: Scores = np.floor(100 * total + 0.5) * self.weight
        return points
