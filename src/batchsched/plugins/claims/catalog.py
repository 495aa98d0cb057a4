"""All nodes' devices, arranged so that equal nodes are worked out once.

Devices differ in much that no claim looks at, such as a serial number. Seen only through the
attributes that some claims name, most nodes have the same layout, and share one `Allocator`.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Nodes, Task
from batchsched.model import AssignedDevice, Device, DeviceClaim, NodeInfo
from batchsched.plugins.claims.allocation import Allocator, AnyOf, DeviceKind, Layout, Wanted

_WORD = 62
"""How many devices one number of a summary stands for."""
_MOST_KEPT = 1024


def wanted_by(claims: Sequence[DeviceClaim]) -> Wanted:
    return tuple([(claim.requests, claim.matches) for claim in claims])


@attrs.frozen
class Allocators:
    """The allocator of each layout, and the number of each node's layout."""

    of_layout: Sequence[Allocator]
    layouts: NDArray[np.intp]

    def ask(
        self, question: Callable[[Allocator, int], int], nodes: Nodes, summary: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """The answer for each node, given the catalog's summary. Equal nodes are asked once."""
        layouts = self.layouts[nodes.fixed(row_numbers)].tolist()
        states = list(zip(layouts, held_in(summary), strict=True))
        answers = {state: question(self.of_layout[state[0]], state[1]) for state in set(states)}
        return np.fromiter(map(answers.__getitem__, states), np.int64, len(states))


class Catalog:
    """Lasts as long as the nodes' descriptions do. Calling it summarises what is held on a node."""

    def __init__(self, infos: Sequence[NodeInfo]):
        self.infos = infos
        self.reserved: dict[str, list[AssignedDevice]] = {}
        """The devices that are reserved for each claim, as often as nodes list them."""
        self.reserved_rows: dict[str, list[int]] = {}
        self.network_rows: dict[str, list[int]] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._layouts: dict[tuple[str, ...], tuple[list[Layout], NDArray[np.intp]]] = {}
        self._allocators: dict[Wanted, Allocators] = {}
        for row, info in enumerate(infos):
            for device in info.devices:
                if device.network:
                    self.network_rows.setdefault(device.name, []).append(row)
                if (claim := device.reserved_for) is not None:
                    taken = AssignedDevice(device.name, claim=claim)
                    self.reserved.setdefault(claim, []).append(taken)
                    self.reserved_rows.setdefault(claim, []).append(row)

    @staticmethod
    def of(nodes: Nodes) -> "Catalog":
        catalog: Catalog = nodes.fixed(_catalog).item()
        return catalog

    def rows_named(self, name: str | None) -> list[int]:
        """The row of that node, or none if it is gone."""
        row = bisect.bisect_left(self.infos, name or "", key=lambda info: info.name)
        return [row] if row < len(self.infos) and self.infos[row].name == name else []

    def held(self, info: NodeInfo, tasks: Sequence[Task]) -> int:
        """The devices of the node that these tasks hold."""
        held = 0
        for task in tasks:
            for taken in task.devices:
                if not taken.admin:
                    held |= self._bits(info).get(taken.device, 0)
        return held

    def _bits(self, info: NodeInfo) -> dict[str, int]:
        bits = self._positions.get(info.name)
        if bits is None:
            bits = {device.name: 1 << at for at, device in enumerate(info.devices)}
            self._positions[info.name] = bits
        return bits

    def __call__(self, info: NodeInfo, tasks: Sequence[Task]) -> Sequence[int]:
        held = self.held(info, tasks) if tasks else 0
        if len(info.devices) <= _WORD:
            return (held,)
        return [held >> at & (1 << _WORD) - 1 for at in range(0, len(info.devices), _WORD)]

    def allocators(self, wanted: Wanted) -> Allocators:
        found = self._allocators.get(wanted)
        if found is None:
            requests = [
                request
                for firsts, _ in wanted
                for first in firsts
                for request in (first, *first.fallbacks)
            ]
            keys = {match.attribute for _, matches in wanted for match in matches}
            for selector in (selector for request in requests for selector in request.selectors):
                keys.update(selector.labels, [test.key for test in selector.requirements])
            layouts, numbers = self._seen_through(tuple(sorted(keys)))
            selected = {request: AnyOf(request.selectors) for request in requests}
            found = Allocators([Allocator(wanted, each, selected) for each in layouts], numbers)
            if len(self._allocators) >= _MOST_KEPT:
                self._allocators.clear()
            self._allocators[wanted] = found
        return found

    def _seen_through(self, keys: tuple[str, ...]) -> tuple[list[Layout], NDArray[np.intp]]:
        if keys not in self._layouts:
            known: dict[tuple[Any, ...], int] = {}
            numbers = [
                known.setdefault(_layout(info.devices, keys), len(known)) for info in self.infos
            ]
            layouts = [tuple(map(DeviceKind._make, layout)) for layout in known]
            self._layouts[keys] = layouts, np.array(numbers, dtype=np.intp)
        return self._layouts[keys]


def _layout(devices: Sequence[Device], keys: tuple[str, ...]) -> tuple[Any, ...]:
    """A `Layout` in plain tuples, which are much quicker to make."""
    return tuple(
        [
            (
                device.classes,
                _only(keys, device) if keys else (),
                device.reserved_for is not None,
                device.name if device.network else None,
            )
            for device in devices
        ]
    )


def _only(keys: Sequence[str], device: Device) -> tuple[tuple[str, str], ...]:
    return tuple([(key, device.attributes[key]) for key in keys if key in device.attributes])


def _catalog(nodes: Nodes) -> NDArray[Any]:
    return np.array(Catalog(nodes.each(lambda node: node.info).tolist()), dtype=object)


def row_numbers(nodes: Nodes) -> NDArray[np.intp]:
    """For `Nodes.fixed`: where each node stands among them all."""
    return np.arange(len(nodes))


def held_in(summary: NDArray[np.int64]) -> list[int]:
    """The devices held on each node, from the catalog's summary."""
    held: list[int] = summary[0].tolist() if len(summary) else []
    for index in range(1, len(summary)):
        words = summary[index].tolist()
        held = [low | high << index * _WORD for low, high in zip(held, words, strict=True)]
    return held
