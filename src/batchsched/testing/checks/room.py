"""Nothing is placed beyond the room of a node or a card."""

from collections import Counter
from collections.abc import Sequence

from batchsched import Card, CardRequest, CardShare, NodeInfo
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat


def check_room(scene: Scene) -> None:
    for seat in placements(scene):
        node = scene.ledger.nodes.get(seat.node)
        where = f"{seat.info.name} on {seat.node}"
        if node is None:
            raise BrokenGuaranteeError(2, "a place on a node that is gone", where)
        for company in companies(seat, scene.on(seat.node)):
            if lacking := overdrawn(node, seat, company):
                check = "a bind" if seat.occupies else "a nomination"
                raise BrokenGuaranteeError(1, f"{check} beyond the room", f"{where}: {lacking}")


def placements(scene: Scene) -> list[Seat]:
    """What the cycle answers for. A nomination that a race upset is reviewed in the next."""
    if scene.raced:
        return scene.newcomers
    return [*(seat for seat in scene.newcomers if seat.occupies), *scene.nominees.values()]


def companies(seat: Seat, seats: Sequence[Seat]) -> list[list[Seat]]:
    """The tasks that one must fit in with: those of the future and, if it is bound, of today."""
    future = [other for other in seats if other.stays]
    return [future, [other for other in seats if other.occupies]] if seat.occupies else [future]


def overdrawn(node: NodeInfo, seat: Seat, company: Sequence[Seat]) -> list[str]:
    """The resources and cards that the task asks for, and that the company has too much of."""
    used, limits = total(other.info for other in company), node.allocatable.units
    asked = [name for name in total([seat.info]) if name != "pods" or name in limits]
    lacking = [name for name in asked if used[name] > limits.get(name, 0)]
    cards = {card.name: card for card in node.cards}
    for share in seat.cards:
        shares = [it for other in company for it in other.cards if it.card == share.card]
        if share.card not in cards or _overbooked(cards[share.card], share, shares):
            lacking.append(f"card {share.card}")
    return lacking


def _overbooked(card: Card, own: CardShare, shares: Sequence[CardShare]) -> bool:
    return (
        (own.memory > 0 and sum(share.memory for share in shares) > card.memory)
        or (own.cores > 0 and sum(share.cores for share in shares) > 100)
        or (card.slots is not None and len(shares) > card.slots)
    )


def check_cards(scene: Scene) -> None:
    for seat in scene.newcomers:
        cards = {card.name: card for card in scene.ledger.nodes[seat.node].cards}
        wanted = [request for request in seat.info.card_requests for _ in range(request.count)]
        distinct = len(seat.info.card_requests) > 1 or len({it.card for it in seat.cards}) == len(
            wanted
        )
        served = len(wanted) == len(seat.cards) and all(
            any(_serves(cards[share.card], share, request) for request in wanted)
            for share in seat.cards
        )
        if not (distinct and served):
            details = f"{seat.info.name} asks for {wanted} and gets {seat.cards}"
            raise BrokenGuaranteeError(1, "cards that do not meet the request", details)


def counts_cards_twice(scene: Scene, node: NodeInfo) -> bool:
    """Whether the node's cards are also a resource, by which tasks take whole ones."""
    return bool(node.cards and node.allocatable[scene.promises.whole_cards])


def check_whole_cards(scene: Scene) -> None:
    resource = scene.promises.whole_cards
    for seat in scene.newcomers:
        node = scene.ledger.nodes[seat.node]
        for company in companies(seat, scene.on(seat.node)) * counts_cards_twice(scene, node):
            sharers = Counter(share.card for other in company for share in other.cards)
            shared = sum(card.name in sharers for card in node.cards)
            takes_one = seat.info.requests[resource] or any(
                sharers[it.card] == 1 for it in seat.cards
            )
            whole = total(other.info for other in company)[resource]
            if takes_one and shared and shared + whole > len(node.cards):
                details = f"{seat.info.name} on {node.name}: {shared} shared and {whole} whole"
                raise BrokenGuaranteeError(1, "a card is both shared and taken whole", details)


def _serves(card: Card, share: CardShare, request: CardRequest) -> bool:
    memory = (
        int(card.memory * (request.fraction or 1)) if request.memory is None else request.memory
    )
    suits = card.healthy and (not request.models or card.model in request.models)
    return suits and share.memory >= memory and share.cores >= request.cores
