"""Whether a shape fits: on many nodes by columns, or on one by its sums."""

import enum
from collections.abc import Iterator

import numpy as np

from batchsched.cluster import Node
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.cluster.table import HUGE, Mask
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.shapes import Check, Core, Shape
from batchsched.model.resource import SLOTS


class When(enum.IntEnum):
    """Which room counts. Room promised to a nominee never does."""

    NOW = enum.auto()
    """What is idle."""
    SOON = enum.auto()
    """Also what terminating tasks hold, though task slots and most filters still count them."""
    FUTURE = enum.auto()
    """The cluster as it will be once terminating tasks have gone."""


NOW, SOON, FUTURE = When


def room_on(node: Node, resource: str, when: When) -> int:
    future = node._future(resource)
    if when is NOW or (when is SOON and resource == SLOTS):
        return min(future, node._idle(resource))
    return future


def has_room(nodes: Nodes, resource: str, amount: int, when: When) -> Mask:
    if amount >= HUGE:
        return nodes.each(lambda node: room_on(node, resource, when) >= amount).astype(bool)
    return nodes._room(resource, now=when is NOW or (when is SOON and resource == SLOTS)) >= amount


def seen_by(check: Check, nodes: Nodes, when: When) -> Nodes:
    """The view for one filter. One that tests room counts on what terminating tasks free."""
    if when is SOON and check.rule.awaits_room:
        return Nodes(nodes._books, nodes._rows, future=True)
    return nodes


def core_fits(core: Core, nodes: Nodes, when: When) -> Mask:
    demand = iter(core.demand.items())
    fits = has_room(nodes, *next(demand), when)
    for resource, amount in demand:
        fits &= has_room(nodes, resource, amount, when)
    if (allowed := core.allowed(nodes._books)) is not None:
        fits &= nodes._select(allowed)
    for check in core.load_filters:
        if fits.any():
            fits &= check.run(seen_by(check, nodes, when))
    return fits


def lacking_on(node: Node, demand: Units) -> dict[str, int]:
    """What a node would be short of for `demand`, even with its terminating tasks gone."""
    capacity, used, lack = node._capacity, node._used, {}
    releasing, pipelined = node._releasing, node._pipelined
    for name, amount in demand.items():
        amount += used.get(name, 0) + pipelined.get(name, 0) - releasing.get(name, 0)
        if (short := amount - capacity.get(name, 0)) > 0:
            lack[name] = short
    return lack


def has_room_on(node: Node, demand: Units, when: When) -> bool:
    if node._releasing or node._pipelined:
        if when is FUTURE:
            return not lacking_on(node, demand)
        return all([room_on(node, name, when) >= amount for name, amount in demand.items()])
    capacity, used = node._capacity, node._used
    for name, amount in demand.items():
        if capacity.get(name, 0) - used.get(name, 0) < amount:
            return False
    return True


def failing_filters(
    books: Books, shape: Shape, node: Node, when: When
) -> Iterator[tuple[Check, Nodes]]:
    """The filters on load that turn the node away, each with the view that shows what it read."""
    for check in shape.core.load_filters:
        nodes = seen_by(check, Nodes(books, np.array([node._row]), future=when is FUTURE), when)
        if not check.run(nodes)[0]:
            yield check, nodes
    for check in shape.cross_node_filters:
        nodes = seen_by(check, Nodes(books, future=when is FUTURE), when)
        if not check.run(nodes)[node._row]:
            yield check, nodes


def fits(books: Books, shape: Shape, node: Node, when: When) -> bool:
    if not has_room_on(node, shape.core.demand, when):
        return False
    allowed = shape.core.allowed(books)
    if allowed is not None and not allowed[node._row]:
        return False
    return shape.is_plain or not any(failing_filters(books, shape, node, when))
