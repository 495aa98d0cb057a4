"""Which devices of one node serve some claims.

A set of a node's devices is an integer, with one bit for each. Two things are a matter of choice:
which of a request's alternatives is used, and which value the devices under a `DeviceMatch` agree
on. These are searched depth first, in order of preference. Once they are chosen, each request
needs so many devices out of a known set, and that is a bipartite matching: a request that finds
its devices taken makes an earlier one move to another. So the answer is exact, and the work does
not grow with the number of ways to pick equal devices.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from operator import and_, or_
from typing import NamedTuple

from batchsched.model import DeviceMatch, DeviceRequest, Selector

_MOST_STEPS = 10_000
"""A search that takes more has found nothing. Only many requests with alternatives get there."""
_ENDLESS = 2**40

Wanted = tuple[tuple[Sequence[DeviceRequest], Sequence[DeviceMatch]], ...]
"""Claims without their names, so that tasks with equal claims share all that is worked out."""


class DeviceKind(NamedTuple):
    """What tells a device from others, for some claims. Only a network device has its name."""

    classes: Sequence[str]
    attributes: tuple[tuple[str, str], ...]
    reserved: bool
    network_name: str | None


Layout = tuple[DeviceKind, ...]


class Pick(NamedTuple):
    """The device at `position` serves a request of the claim at index `claim`."""

    claim: int
    request: DeviceRequest
    position: int


class _Option(NamedTuple):
    """One way to serve a request: so many `needed` of the `devices`, under some matches."""

    claim: int
    request: DeviceRequest
    devices: int
    needed: int
    matches: tuple[int, ...]


class AnyOf:
    """Selectors, filed by the labels that they name, so that thousands cost no more than one."""

    def __init__(self, selectors: Sequence[Selector]):
        self._filed: dict[tuple[tuple[str, ...], Selector], set[tuple[str | None, ...]]] = {}
        for selector in selectors:
            file = tuple(selector.labels), Selector(requirements=selector.requirements)
            self._filed.setdefault(file, set()).add(tuple(selector.labels.values()))

    def accepts(self, attributes: Mapping[str, str]) -> bool:
        return not self._filed or any(
            tuple(map(attributes.get, keys)) in values and rest.matches(attributes)
            for (keys, rest), values in self._filed.items()
        )


class Allocator:
    """Serves the same claims on all nodes of one layout, and remembers its answers."""

    def __init__(self, wanted: Wanted, layout: Layout, selected: Mapping[DeviceRequest, AnyOf]):
        self._layout = layout
        self._reserved = sum(kind.reserved << at for at, kind in enumerate(layout))
        self._attributes = [dict(kind.attributes) for kind in layout]
        self._groups: list[list[int]] = []
        """For each match, the devices that have each value."""
        self._requests: list[list[_Option]] = []
        for claim, (requests, matches) in enumerate(wanted):
            numbered = list(enumerate(matches, len(self._groups)))
            self._groups += [self._by_value(match.attribute) for match in matches]
            for first in requests:
                options = [
                    self._option(claim, request, selected[request], numbered)
                    for request in (first, *first.fallbacks)
                ]
                self._requests.append([option for option in options if option.devices])
        self.exists = self._search(0) is not None
        """Whether the node could serve the claims if all of its devices were free."""
        self._picks: dict[int, Sequence[Pick] | None] = {}
        self._times: dict[int, int] = {}

    def _by_value(self, attribute: str) -> list[int]:
        groups: dict[str, int] = {}
        for at, attributes in enumerate(self._attributes):
            if (value := attributes.get(attribute)) is not None:
                groups[value] = groups.get(value, 0) | 1 << at
        return list(groups.values())

    def _option(
        self,
        claim: int,
        request: DeviceRequest,
        selected: AnyOf,
        matches: Sequence[tuple[int, DeviceMatch]],
    ) -> _Option:
        devices = sum(
            1 << at
            for at, kind in enumerate(self._layout)
            if request.device_class in kind.classes and selected.accepts(self._attributes[at])
        )
        binding = [i for i, match in matches if request.name in (match.requests or [request.name])]
        count = request.count or devices.bit_count()
        return _Option(claim, request, devices, count, tuple(binding))

    def network_devices(self, names: set[str]) -> int:
        return sum((kind.network_name in names) << at for at, kind in enumerate(self._layout))

    def picks(self, held: int) -> Sequence[Pick] | None:
        """The devices to take while others are `held`, or None if the rest do not suffice."""
        if held not in self._picks:
            self._picks[held] = self._search(held | self._reserved) if self.exists else None
        return self._picks[held]

    def times(self, held: int) -> int:
        """How many tasks with these claims could be served, one after another."""
        count = self._times.get(held)
        if count is None:
            count, taken = 0, held
            while (picks := self.picks(taken)) is not None:
                more = sum(1 << pick.position for pick in picks if not pick.request.admin)
                if not more:
                    count = _ENDLESS
                    break
                count, taken = count + 1, taken | more
            self._times[held] = count
        return count

    def at_most(self, held: int) -> int:
        """As `times`, but a bound that holds whichever devices each of the tasks gets."""
        if self.picks(held) is None:
            return 0
        free, most = ~(held | self._reserved), _ENDLESS
        exclusive = [ways for ways in self._requests if not any(way.request.admin for way in ways)]
        for ways in exclusive:
            most = min(most, sum((way.devices & free).bit_count() // way.needed for way in ways))
        usable = functools.reduce(or_, [way.devices for ways in exclusive for way in ways], 0)
        each = sum(min(way.needed for way in ways) for ways in exclusive)
        return min(most, (usable & free).bit_count() // each) if each else most

    def _search(self, held: int) -> Sequence[Pick] | None:
        if not self._requests:
            return ()
        trials = [self._ways(0, held, {}, [])]
        for _ in range(_MOST_STEPS):
            way = next(trials[-1], None)
            if way is None:
                trials.pop()
                if not trials:
                    break
            elif (picks := _matching(way[1])) is not None:
                if len(trials) == len(self._requests):
                    return picks
                trials.append(self._ways(len(trials), held, *way))
        return None

    def _ways(
        self, index: int, held: int, agreed: dict[int, int], chosen: list[_Option]
    ) -> Iterator[tuple[dict[int, int], list[_Option]]]:
        """Each way to add the request at `index`, with the groups that the matches then keep to."""
        for option in self._requests[index]:
            choices = [[agreed[i]] if i in agreed else self._groups[i] for i in option.matches]
            for groups in itertools.product(*choices):
                narrowed = option._replace(devices=functools.reduce(and_, groups, option.devices))
                settled = agreed | dict(zip(option.matches, groups, strict=True))
                for extended in _extended(chosen, narrowed, held):
                    yield settled, extended


def _extended(chosen: list[_Option], option: _Option, held: int) -> Iterator[list[_Option]]:
    """`chosen` with one more option. For admin access, once with each set of devices for it.

    As in Kubernetes, admin access may repeat the devices of the task's earlier claims, but not
    those of its own claim, and no later ordinary request takes the devices that it has.
    """
    admin, devices = option.request.admin, option.devices
    for earlier in chosen:
        if earlier.request.admin and (earlier.claim == option.claim or not admin):
            devices &= ~earlier.devices
    if not admin:
        yield [*chosen, option._replace(devices=devices & ~held)]
        return
    for positions in itertools.combinations(_positions(devices), option.needed):
        taken = sum(1 << at for at in positions)
        others = [
            each._replace(devices=each.devices & ~taken) if each.claim == option.claim else each
            for each in chosen
        ]
        yield [*others, option._replace(devices=taken)]


def _positions(devices: int) -> list[int]:
    return [at for at in range(devices.bit_length()) if devices >> at & 1]


def _matching(options: Sequence[_Option]) -> list[Pick] | None:
    """Devices for each option, such that no two ordinary ones get the same."""
    owners: dict[int, int] = {}

    def find_one(index: int, seen: set[int]) -> bool:
        seen.add(index)
        for at in sorted(_positions(options[index].devices), key=owners.__contains__):
            if at not in owners or (owners[at] not in seen and find_one(owners[at], seen)):
                owners[at] = index
                return True
        return False

    for index, option in enumerate(options):
        if option.devices.bit_count() < option.needed:
            return None
        if not (option.request.admin or all(find_one(index, set()) for _ in range(option.needed))):
            return None
    return [
        Pick(option.claim, option.request, at)
        for index, option in enumerate(options)
        for at in _positions(option.devices)
        if option.request.admin or owners.get(at) == index
    ]
