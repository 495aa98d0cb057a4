"""Devices that tasks claim by class and attributes, as under Dynamic Resource Allocation."""

from collections.abc import Mapping, Sequence

import attrs

from batchsched.model.checked import Checked
from batchsched.model.frozen import EMPTY
from batchsched.model.selector import Selector


@attrs.frozen(repr=False)
class Device(Checked):
    """A device that a node can use. One claim holds it at a time.

    Attributes:
        classes: The classes that it belongs to.
        attributes: What a request's selectors and a `DeviceMatch` look at.
        network: Whether all nodes that list a device of this name mean the same one.
        reserved_for: The shared claim that it is already allocated to, while no task holds it.
    """

    name: str
    classes: Sequence[str] = ()
    attributes: Mapping[str, str] = attrs.field(default=EMPTY, kw_only=True)
    network: bool = attrs.field(default=False, kw_only=True)
    reserved_for: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(repr=False, cache_hash=True)
class DeviceRequest(Checked):
    """`count` devices of a class. None asks for all that the node has, and at least one.

    Attributes:
        name: What a `DeviceMatch` and an `AssignedDevice` call it.
        selectors: If any are given, a device's attributes must match one of them.
        admin: It takes devices even if they are in use, and keeps nobody from them.
        fallbacks: Requests to try in its place, in this order, on a node that cannot serve it.
    """

    device_class: str
    count: int | None = 1
    name: str = attrs.field(default="", kw_only=True)
    selectors: Sequence[Selector] = attrs.field(default=(), kw_only=True)
    admin: bool = attrs.field(default=False, kw_only=True)
    fallbacks: Sequence["DeviceRequest"] = attrs.field(default=(), kw_only=True)

    def _validate(self) -> None:
        self._at_least(1, "count")
        if any(fallback.fallbacks for fallback in self.fallbacks):
            raise self._error("fallbacks", "have no fallbacks of their own; list them all here")

    def __str__(self) -> str:
        own = f"{self.count or 'all'} of {'selected ' * bool(self.selectors)}{self.device_class}"
        return " or ".join([own, *map(str, self.fallbacks)])


@attrs.frozen(repr=False)
class DeviceMatch(Checked):
    """The devices of the named `requests`, or else of all, have one value of this `attribute`."""

    attribute: str
    requests: Sequence[str] = ()


@attrs.frozen(repr=False)
class DeviceClaim(Checked):
    """Devices that a task needs together, on its node.

    Attributes:
        shared: All tasks with a shared claim of this name use the same devices, which the first
            to be placed picks. Otherwise each task gets its own.
        problem: Why it cannot be met on any node, if that is known. The task then waits.
    """

    name: str
    requests: Sequence[DeviceRequest] = ()
    matches: Sequence[DeviceMatch] = attrs.field(default=(), kw_only=True)
    shared: bool = attrs.field(default=False, kw_only=True)
    problem: str = attrs.field(default="", kw_only=True)

    def _validate(self) -> None:
        known = {each.name for first in self.requests for each in (first, *first.fallbacks)}
        for match in self.matches:
            if unknown := set(match.requests) - known:
                raise self._error("matches", f"no request is named {min(unknown)!r}")


@attrs.frozen(repr=False)
class AssignedDevice(Checked):
    """The `device` that a placed task holds for a `request` of its `claim`, perhaps as `admin`."""

    device: str
    claim: str = attrs.field(kw_only=True)
    request: str = attrs.field(default="", kw_only=True)
    admin: bool = attrs.field(default=False, kw_only=True)
