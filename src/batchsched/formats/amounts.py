"""Resource lists, and what a pod asks for in all."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from batchsched.errors import InputError
from batchsched.formats.fields import Fields, describe
from batchsched.formats.limits import MAX_AMOUNT
from batchsched.model import Resource
from batchsched.model.quantity import format_units, scale, to_units
from batchsched.model.resource import CPU, MEMORY, SLOTS

Units = dict[str, int]

VGPU_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_NUMBER = "volcano.sh/vgpu-number"
PER_CARD = {"volcano.sh/vgpu-memory": MAX_AMOUNT, "volcano.sh/vgpu-cores": 100}

_NOMINAL = {CPU: 100, MEMORY: 200 * 2**20}
_BUILT_IN = frozenset({CPU, MEMORY, SLOTS, "ephemeral-storage"})


def is_counted(name: str) -> bool:
    """Whether the scheduler keeps books of this resource. The rest serve only quotas."""
    if name in _BUILT_IN or name.startswith(("hugepages-", "attachable-volumes-")):
        return True
    if name == VGPU_PERCENTAGE:  # of a card: no node lists it
        return False
    return "/" in name and not name.startswith(("count/", "requests.", "limits."))


def read_units(parent: Fields, key: str, *, fractions: bool = False) -> Units:
    """Everything in a resource list. With `fractions`, part of a device rounds up to one."""
    listed = parent.child(key)
    units = {}
    for name, quantity in listed.raw.items():
        if not (name and isinstance(name, str) and name.isprintable()):
            raise parent.error(key, f"{describe(name)} is not a resource name")
        if quantity is None:
            continue
        try:
            units[name] = to_units(MEMORY if fractions and scale(name) == 1 else name, quantity)
        except InputError as error:
            raise listed.error(name, error.problem) from None
        if units[name] < 0:
            raise listed.error(name, f"must not be negative, got {describe(quantity)}")
        if units[name] > MAX_AMOUNT:
            raise listed.error(name, f"is above the limit of {MAX_AMOUNT:.0e}")
    return units


def written(units: Units) -> dict[str, str]:
    """The inverse of `read_units`."""
    return {name: format_units(name, amount) for name, amount in units.items()}


def counted(units: Units) -> Units:
    return {name: amount for name, amount in units.items() if is_counted(name)}


def demand(units: Units) -> Resource:
    """A request as the model wants it. Only cpu and memory tell a zero from nothing."""
    return Resource.from_units(
        {
            name: amount
            for name, amount in sorted(units.items())
            if name != SLOTS and is_counted(name) and (amount or name in _NOMINAL)
        }
    )


def quota_charges(requests: Mapping[str, int], limits: Mapping[str, int]) -> Units:
    """What one pod counts for, under each of the names that a ResourceQuota may use."""
    charges = {SLOTS: 1, "count/pods": 1, **requests}
    for prefix, amounts in (("requests", requests), ("limits", limits)):
        charges |= {f"{prefix}.{name}": amount for name, amount in amounts.items()}
    return charges


def total(parts: Iterable[Units]) -> Units:
    result: Units = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(parts: Iterable[Units]) -> Units:
    result: Units = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


class Container(NamedTuple):
    name: str
    requests: Units
    limits: Units
    is_init: bool
    keeps_running: bool

    @property
    def filled(self) -> Units:
        """Its requests as the API server leaves them: a limit stands in for a missing one."""
        return self.limits | self.requests


def read_containers(spec: Fields) -> list[Container]:
    """A pod's init containers, in order, and then its other containers."""
    containers = []
    for key in ("initContainers", "containers"):
        is_init = key != "containers"
        for container in spec.children(key):
            resources = container.child("resources")
            requests, limits = read_units(resources, "requests"), read_units(resources, "limits")
            stays = not is_init or container.text("restartPolicy") == "Always"
            containers.append(Container(container.text("name"), requests, limits, is_init, stays))
    return containers


def peak(containers: Iterable[Container], amounts: Callable[[Container], Units]) -> Units:
    """The most that the containers hold at any one moment."""
    running: Units = {}
    moments = []
    for container in containers:
        together = total((running, amounts(container)))
        if container.keeps_running:
            running = together
        else:
            moments.append(together)
    return largest((running, *moments))


class PodAmounts(NamedTuple):
    requests: Resource
    limits: Resource
    nominal: Resource | None
    uncounted: list[str]


def pod_amounts(spec: Fields, containers: list[Container], status: Fields) -> PodAmounts:
    """What a pod holds: its containers at their peak, or its own figures, plus overhead."""
    resized = _resized(containers, status)

    def held(container: Container) -> Units:
        return _on_every_card(resized.get(container.name, container.filled))

    own = spec.child("resources")
    own_requests = _pod_level(read_units(own, "requests"))
    own_limits = _pod_level(read_units(own, "limits"))
    overhead = read_units(spec, "overhead")
    summed = peak(containers, held)
    # The API server fills in a missing request. Huge pages cannot be overcommitted.
    overrides = {
        name: amount
        for name, amount in own_limits.items()
        if name not in summed or name.startswith("hugepages-")
    } | own_requests
    requests = total((summed | overrides, overhead))
    limits = peak(containers, lambda container: container.limits) | own_limits
    limits = total((limits, {name: n for name, n in overhead.items() if name in limits}))
    weighed = total(
        (peak(containers, lambda container: _NOMINAL | held(container)) | overrides, overhead)
    )
    nominal = {name: weighed.get(name, default) for name, default in _NOMINAL.items()}
    is_default = all(requests.get(name, _NOMINAL[name]) == n for name, n in nominal.items())
    return PodAmounts(
        demand(requests),
        demand(limits),
        None if is_default else Resource.from_units(nominal),
        [name for name in requests if not is_counted(name) and name != VGPU_PERCENTAGE],
    )


def _on_every_card(units: Units) -> Units:
    """A container states the vGPU memory and cores of one card, and takes that on each."""
    cards = units.get(VGPU_NUMBER)
    if not cards:
        return units
    per_card = {name: min(units[name], most) for name, most in PER_CARD.items() if name in units}
    return units | {name: amount * cards for name, amount in per_card.items()}


def _pod_level(units: Units) -> Units:
    return {n: v for n, v in units.items() if n in _NOMINAL or n.startswith("hugepages-")}


def _resized(containers: list[Container], status: Fields) -> Mapping[str, Units]:
    """While a container is being resized, it holds the larger of its old and new sizes."""
    reports = {
        report.text("name"): report
        for key in ("initContainerStatuses", "containerStatuses")
        for report in status.children(key)
        if report.has("resources")
    }
    infeasible = resize_is_infeasible(status)
    return {
        container.name: largest(
            (
                {} if infeasible else container.filled,
                read_units(report.child("resources"), "requests"),
                read_units(report, "allocatedResources"),
            )
        )
        for container in containers
        if container.keeps_running and (report := reports.get(container.name))
    }


def resize_is_infeasible(status: Fields) -> bool:
    return any(
        condition.text("type") == "PodResizePending" and condition.text("reason") == "Infeasible"
        for condition in status.children("conditions")
    )
