"""Finding volumes for claims that have none yet.

On each node the claims choose in order of size. Each takes the smallest free volume that suits it,
and otherwise has one made, if the node allows that. All nodes choose at once, in a matrix of their
volumes. A volume stays taken while its task terminates: unlike a device, it does not come free.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import (
    BoundedFilter,
    Column,
    Mask,
    Nodes,
    Reads,
    Tally,
    Task,
    format_units,
)
from batchsched.model import AssignedVolume, TaskInfo, Volume, VolumeClaim, VolumeRequest
from batchsched.plugins.claims.volumes import Reached
from batchsched.plugins.names import MEMORY
from batchsched.plugins.rules.peers import Fellows

_MADE, _NONE = -1, -2
"""In place of a volume's number: one is to be made, or none is to be had."""
_MOST_KEPT = 1024


class _Stock:
    """The free volumes of all nodes, numbered from the smallest."""

    def __init__(self, listed: Sequence[Sequence[Volume]]):
        by_name = {volume.name: volume for volumes in listed for volume in volumes}
        self.volumes = sorted(by_name.values(), key=lambda volume: (volume.size, volume.name))
        self.numbers = {volume.name: number for number, volume in enumerate(self.volumes)}
        self.matrix = np.full((len(listed), max([1, *map(len, listed)])), len(self.volumes))
        """Each node's volumes in a row, filled up with a number that suits no request."""
        for row, volumes in enumerate(listed):
            self.matrix[row, : len(volumes)] = sorted(self.numbers[each.name] for each in volumes)
        self._suiting: dict[VolumeRequest, Mask] = {}

    def suiting(self, request: VolumeRequest) -> Mask:
        if request not in self._suiting:
            if len(self._suiting) >= _MOST_KEPT:
                self._suiting.clear()
            suits = [_suits(volume, request) for volume in self.volumes]
            self._suiting[request] = np.array([*suits, False])
        return self._suiting[request]


def _suits(volume: Volume, request: VolumeRequest) -> bool:
    return (
        volume.storage_class == request.storage_class
        and volume.size >= request.size
        and set(volume.modes) >= set(request.modes)
        and (request.selector is None or request.selector.matches(volume.labels))
    )


def _stock(nodes: Nodes) -> NDArray[Any]:
    infos = nodes.each(lambda node: node.info).tolist()
    return np.array(_Stock([info.volumes for info in infos]), dtype=object)


def _matrix(nodes: Nodes) -> NDArray[Any]:
    stock: _Stock = nodes.fixed(_stock).item()
    return stock.matrix


@attrs.frozen
class _Taken(Tally):
    """The tasks that hold each volume, and those that have found one for each shared claim."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        shared = [claim.name for claim in task.info.volume_claims if claim.shared]
        keys = [("volume", taken.volume) for taken in task.volumes if taken.volume]
        keys += [("claim", taken.claim) for taken in task.volumes if taken.claim in shared]
        return [(key, 1) for key in keys]

    def group(self, key: Any) -> Hashable:
        return str(key[0])


def unbound(task: TaskInfo) -> tuple[VolumeClaim, ...]:
    """The task's claims that have no volume, in the order in which they choose."""
    sized = [(claim.request.size, claim) for claim in task.volume_claims if claim.request]
    return tuple(claim for _, claim in sorted(sized, key=lambda pair: pair[0]))


def _untaken(nodes: Nodes) -> Mask:
    """Which of the stock's volumes no task has taken."""
    stock: _Stock = nodes.fixed(_stock).item()
    untaken = np.ones(len(stock.volumes) + 1, dtype=bool)
    taken = nodes.tally_keys(_Taken()).get("volume", ())
    untaken[[-1, *[stock.numbers.get(name, -1) for _, name in taken]]] = False
    return untaken


def _choices(claims: Sequence[VolumeClaim], nodes: Nodes) -> list[NDArray[Any]]:
    """For each claim, the number of the volume that it would get on each node."""
    stock: _Stock = nodes.fixed(_stock).item()
    matrix, rows = nodes.fixed(_matrix), np.arange(len(nodes))
    free, choices = _untaken(nodes)[matrix], []
    for claim in claims:
        assert claim.request is not None
        makes = nodes.fixed(Reached(claim.reach)) & claim.request.provision
        if claim.shared and (users := nodes.counted(_Taken(), ("claim", claim.name), leaving=True)):
            choices.append(_following(claim, min(users, key=lambda task: task.name), makes, nodes))
            continue
        usable = free & stock.suiting(claim.request)[matrix]
        first = usable.argmax(axis=1)
        found = usable[rows, first]
        free[rows, first] &= ~found
        choices.append(np.where(found, matrix[rows, first], np.where(makes, _MADE, _NONE)))
    return choices


def _following(claim: VolumeClaim, user: Task, makes: Mask, nodes: Nodes) -> NDArray[Any]:
    """The choice for a shared claim that another task has already found a volume for."""
    stock: _Stock = nodes.fixed(_stock).item()
    volume = next(taken.volume for taken in user.volumes if taken.claim == claim.name)
    if (number := stock.numbers.get(volume or "")) is not None:
        return np.where((nodes.fixed(_matrix) == number).any(axis=1), number, _NONE)
    if volume is not None or (claim.request and claim.request.one_node):
        makes = nodes.labelled("metadata.name", [user.node])
    return np.where(makes, _MADE, _NONE)


def assign(task: TaskInfo, node: Nodes) -> list[AssignedVolume] | None:
    """The volumes for a task's claims that have none, on one node that passed its filters."""
    claims, assigned = unbound(task), []
    for claim, choice in zip(claims, _choices(claims, node) if claims else (), strict=True):
        if choice[0] == _NONE:
            return None
        stock: _Stock = node.fixed(_stock).item()
        volume = None if choice[0] == _MADE else stock.volumes[choice[0]].name
        assigned.append(AssignedVolume(volume, claim=claim.name))
    return assigned


@attrs.frozen(cache_hash=True)
class VolumesFound(BoundedFilter):
    """Each of the claims finds a free volume on the node, or can have one made there."""

    claims: tuple[VolumeClaim, ...]

    reads = Reads.ALL_NODES
    eviction_helps = False

    @property
    def reason(self) -> str:
        wanted = [
            f"{claim.name} ({format_units(MEMORY, request.size)} of {request.storage_class})"
            for claim in self.claims
            if (request := claim.request)
        ]
        return f"with no volume free or to be made for claim {', '.join(wanted)}"

    def passes(self, nodes: Nodes) -> Mask:
        passes: Mask = np.all([choice != _NONE for choice in _choices(self.claims, nodes)], axis=0)
        return passes

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        matrix = nodes.fixed(_matrix)
        free = np.where(_untaken(nodes)[matrix], matrix, _NONE)
        made = [nodes.fixed(Reached(claim.reach)) for claim in self.claims]
        return [*free.T, *made, *_choices(self.claims, nodes)]

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        stock: _Stock = nodes.fixed(_stock).item()
        matrix, most = nodes.fixed(_matrix), int(slots.sum())
        for claim in self.claims:
            if claim.request and not claim.shared:
                # Displacing a nominee frees its volume, so with eviction they all count.
                usable = stock.suiting(claim.request) & (evicting | _untaken(nodes))
                makes = nodes.fixed(Reached(claim.reach)) & claim.request.provision
                reached = matrix[~makes & (slots > 0)]
                each = np.minimum(slots[~makes], usable[matrix[~makes]].sum(axis=1)).sum()
                distinct = len(np.unique(reached[usable[reached]]))
                most = min(most, int(slots[makes].sum() + min(each, distinct)))
        return most
