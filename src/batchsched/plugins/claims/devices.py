"""The filters for tasks that claim devices, and the picking of those devices.

A task's own claims on a node's own devices depend on that node alone, and are tested as such. A
shared claim depends on where its other tasks are, and a network device on the tasks of any node
that reaches it: only such tasks get a filter that reads all nodes.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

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
    Session,
    Tally,
    Task,
)
from batchsched.model import AssignedDevice, DeviceClaim, TaskInfo
from batchsched.plugins.claims.allocation import Allocator, Wanted
from batchsched.plugins.claims.catalog import Catalog, held_in, row_numbers, wanted_by
from batchsched.plugins.claims.unmet import Unmet
from batchsched.plugins.rules.peers import Fellows


def filters(task: TaskInfo) -> Iterator[Filter]:
    claims = task.device_claims
    if problems := [claim.problem for claim in claims if claim.problem]:
        yield from map(Unmet, problems)
        return
    if own := wanted_by([claim for claim in claims if not claim.shared]):
        yield HasDevices(own)
    if any(claim.shared for claim in claims):
        yield ClaimsMet(tuple(claims))
    elif own:
        yield DevicesFree(own)


def network_filters(session: Session, task: TaskInfo) -> Iterator[Filter]:
    """What `filters` cannot know from the task alone: whether it could get a network device."""
    classes = session.derived(_network_classes, lambda: _network_classes(session))
    claims = task.device_claims
    if classes and not any(claim.shared or claim.problem for claim in claims):
        firsts = [first for claim in claims for first in claim.requests]
        if any(each.device_class in classes for one in firsts for each in (one, *one.fallbacks)):
            yield ClaimsMet(tuple(claims))


def _network_classes(session: Session) -> frozenset[str]:
    devices = (device for node in session.nodes.values() for device in node.info.devices)
    return frozenset(name for device in devices if device.network for name in device.classes)


def assign(task: TaskInfo, node: Nodes) -> list[AssignedDevice] | None:
    """The devices for all of a task's claims, on one node that passed its filters."""
    catalog, row = Catalog.of(node), int(node.fixed(row_numbers)[0])
    assigned: list[AssignedDevice] = []
    unsettled = []
    for claim in task.device_claims:
        if claim.shared and (settled := _settled(claim, catalog, node)):
            assigned += settled[0]
        else:
            unsettled.append(claim)
    allocators = catalog.allocators(wanted_by(unsettled))
    allocator, info = allocators.of_layout[allocators.layouts[row]], catalog.infos[row]
    (held,) = held_in(node.summary(catalog))
    if catalog.network_rows:
        held |= allocator.network_devices(_held_network_devices(catalog, node))
    picks = allocator.picks(held)
    if picks is None:
        return None
    for claim_index, request, position in picks:
        device, name = info.devices[position].name, unsettled[claim_index].name
        assigned.append(
            AssignedDevice(device, claim=name, request=request.name, admin=request.admin)
        )
    return assigned


@attrs.frozen
class _Holders(Tally):
    """The tasks that hold any device under None, and those of a shared claim under its name."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        if not task.devices:
            return ()
        return [(None, 1), *[(claim.name, 1) for claim in task.info.device_claims if claim.shared]]


@attrs.frozen
class _HoldersByDevice(Tally):
    """The tasks that hold each device. It is read only where there are network devices."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(taken.device, 1) for taken in task.devices if not taken.admin]


def _held_network_devices(catalog: Catalog, nodes: Nodes) -> set[str]:
    tally = _HoldersByDevice()
    held = nodes.tally_keys(tally).get(None, ())
    return {name for name in catalog.network_rows if name in held and nodes.counted(tally, name)}


def _settled(
    claim: DeviceClaim, catalog: Catalog, nodes: Nodes
) -> tuple[Sequence[AssignedDevice], Mask] | None:
    """The devices that a shared claim already has, and which of all nodes reach them."""
    if claim.name in catalog.reserved:
        devices = list(dict.fromkeys(catalog.reserved[claim.name]))
        listed = np.bincount(catalog.reserved_rows[claim.name], minlength=len(catalog.infos))
        return devices, listed == len(devices)
    users = nodes.counted(_Holders(), claim.name)
    for user in sorted(users, key=lambda task: task.name):
        if devices := [taken for taken in user.devices if taken.claim == claim.name]:
            reach = np.ones(len(catalog.infos), dtype=bool)
            for taken in devices:
                rows = catalog.network_rows.get(taken.device) or catalog.rows_named(user.node)
                reach &= np.isin(np.arange(len(reach)), rows)
            return devices, reach
    return None


def _described(wanted: Wanted) -> str:
    requests = [str(request) for firsts, _ in wanted for request in firsts]
    same = [f"the same {match.attribute}" for _, matches in wanted for match in matches]
    return " and ".join(requests) + f" with {' and '.join(same)}" * bool(same)


@attrs.frozen(cache_hash=True)
class HasDevices(Filter):
    """The node's devices could serve the claims, if they were free."""

    wanted: Wanted

    reads = Reads.NODE_DESCRIPTION

    @property
    def reason(self) -> str:
        return f"without the devices claimed ({_described(self.wanted)})"

    def passes(self, nodes: Nodes) -> Mask:
        allocators = Catalog.of(nodes).allocators(self.wanted)
        exists = np.array([allocator.exists for allocator in allocators.of_layout], dtype=bool)
        passes: Mask = exists[allocators.layouts[nodes.fixed(row_numbers)]]
        return passes


@attrs.frozen(cache_hash=True)
class DevicesFree(BoundedFilter):
    """The devices that the node's own tasks leave can serve the claims."""

    wanted: Wanted

    reads = Reads.NODE_LOAD
    awaits_room = True

    @property
    def reason(self) -> str:
        return f"with too few free devices for {_described(self.wanted)}"

    def passes(self, nodes: Nodes) -> Mask:
        catalog = Catalog.of(nodes)
        times = partial(catalog.allocators(self.wanted).ask, Allocator.times, nodes)
        if catalog.network_rows:  # what a task takes then depends on other nodes: no planning ahead
            passes = times(nodes.summary(catalog)) > 0
        else:
            passes = nodes.takes_another(catalog, times)
        if len(nodes) == 1 and not passes[0]:
            nodes.tally(_Holders(), None)  # shows an eviction search whom to try first
        return passes

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        catalog = Catalog.of(nodes)
        return [catalog.allocators(self.wanted).layouts, *nodes.summary(catalog)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        catalog = Catalog.of(nodes)
        alone = not (catalog.network_rows or any(fellow.device_claims for fellow, _ in fellows))
        question = Allocator.times if alone else Allocator.at_most
        return catalog.allocators(self.wanted).ask(question, nodes, nodes.summary(catalog))

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        return int(np.minimum(slots, _most_when_empty(self.wanted, nodes)).sum())


def _most_when_empty(wanted: Wanted, nodes: Nodes) -> Column:
    allocators = Catalog.of(nodes).allocators(wanted)
    most = np.array([allocator.at_most(0) for allocator in allocators.of_layout], dtype=np.int64)
    return most[allocators.layouts]


@attrs.frozen(cache_hash=True)
class ClaimsMet(BoundedFilter):
    """The node reaches the devices that shared claims have, and can serve the other claims."""

    claims: tuple[DeviceClaim, ...]

    reads = Reads.ALL_NODES
    awaits_room = True

    @property
    def reason(self) -> str:
        names = ", ".join(claim.name for claim in self.claims)
        wanted = _described(wanted_by(self.claims))
        return f"without free or already allocated devices for claim {names} ({wanted})"

    @property
    def _own(self) -> Wanted:
        return wanted_by([claim for claim in self.claims if not claim.shared])

    def passes(self, nodes: Nodes) -> Mask:
        catalog, rows = Catalog.of(nodes), nodes.fixed(row_numbers)
        passes, unsettled = np.ones(len(nodes), dtype=bool), []
        for claim in self.claims:
            if claim.shared and (settled := _settled(claim, catalog, nodes)):
                passes &= settled[1][rows]
            else:
                unsettled.append(claim)
        if unsettled:
            taken = _held_network_devices(catalog, nodes) if catalog.network_rows else set()

            def serves(allocator: Allocator, held: int) -> bool:
                elsewhere = allocator.network_devices(taken) if taken else 0
                return allocator.picks(held | elsewhere) is not None

            allocators = catalog.allocators(wanted_by(unsettled))
            passes &= allocators.ask(serves, nodes, nodes.summary(catalog)) > 0
        return passes

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [self.passes(nodes), *DevicesFree(wanted_by(self.claims)).traits(nodes)]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        catalog = Catalog.of(nodes)
        most = catalog.allocators(self._own).ask(Allocator.at_most, nodes, nodes.summary(catalog))
        return most * self.passes(nodes)

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        most = np.minimum(slots, _most_when_empty(self._own, nodes))
        # A shared claim on a node's own devices keeps all of its tasks on that node.
        together = any(claim.shared and claim.requests for claim in self.claims)
        local = not Catalog.of(nodes).network_rows
        return int(most.max(initial=0) if together and local else most.sum())
