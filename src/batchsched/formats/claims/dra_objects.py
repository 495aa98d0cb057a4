"""The objects of Dynamic Resource Allocation, each read on its own.

The beta versions of `resource.k8s.io` differ from v1 only in how fields nest, and are read too.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from batchsched.errors import InputError
from batchsched.formats.claims import cel
from batchsched.formats.claims.reach import one_of, tags_of_affinity
from batchsched.formats.context import ReadContext, misspellings
from batchsched.formats.fields import Fields
from batchsched.formats.placement import read_node_selector
from batchsched.model import DeviceMatch, NodeAffinity
from batchsched.model.frozen import FrozenMap
from batchsched.model.selector import NODE_NAME

_MOST_DEVICES = 32
"""What one claim can be allocated."""
_REQUEST_KEYS = frozenset(
    {"name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess"}
    | {"tolerations", "capacity", "exactly", "firstAvailable"}
)
_UNMODELLED = {
    "consumesCounters": "Counters that devices share are ignored: partitions count as independent",
    "taints": "Taints on devices are ignored",
    "allowMultipleAllocations": "Devices that allow several allocations get one claim at a time",
    "bindingConditions": "The binding conditions of devices are taken to be met",
}


class Published(NamedTuple):
    """A device as its slice lists it. `reach` is None where every node reaches it."""

    name: str
    values: Mapping[str, cel.Value]
    attributes: Mapping[str, str]
    reach: NodeAffinity | None
    network: bool


class Slice(NamedTuple):
    pool: str
    generation: int
    slices_in_pool: int
    devices: tuple[Published, ...]

    def tags(self) -> Iterator[Hashable]:
        yield "pool", self.pool
        for reach in {id(device.reach): device.reach for device in self.devices}.values():
            yield from tags_of_affinity(reach)


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]


class Request(NamedTuple):
    name: str
    device_class: str
    number: int | None
    selectors: tuple[str, ...]
    admin: bool


class ClaimSpec(NamedTuple):
    """Each request is a tuple of alternatives."""

    requests: tuple[tuple[Request, ...], ...]
    matches: tuple[DeviceMatch, ...]
    notes: tuple[str, ...]


class Allocated(NamedTuple):
    device: str
    request: str
    admin: bool


class Claim(NamedTuple):
    spec: ClaimSpec
    allocated: tuple[Allocated, ...]
    reach: NodeAffinity | None
    deleted: bool

    def tags(self) -> Iterator[Hashable]:
        yield from (("device", result.device) for result in self.allocated if not result.admin)
        if self.allocated and self.reach:
            yield from tags_of_affinity(self.reach)


def read_slice(item: Fields, name: str, context: ReadContext) -> Slice:
    spec = item.child("spec")
    driver, pool = spec.required("driver"), spec.child("pool")
    pool_name = f"{driver}/{pool.required('name')}"
    per_device = spec.flag("perDeviceNodeSelection")
    place = (None, False) if per_device else _place(spec)
    devices = []
    for listed in spec.children("devices"):
        device = listed.child("basic") if listed.has("basic") else listed
        context.warn(*[note for key, note in _UNMODELLED.items() if device.raw.get(key)])
        content = (driver, device.raw.get("attributes"), device.raw.get("capacity"))
        values, attributes = context.cached(content, _values, device, driver)
        full_name = f"{pool_name}/{listed.required('name')}"
        where = _place(device) if per_device else place
        devices.append(Published(full_name, values, attributes, *where))
    generation, count = (
        pool.integer(key, high=2**63) for key in ("generation", "resourceSliceCount")
    )
    return Slice(pool_name, generation, count, tuple(devices))


def _place(parent: Fields) -> tuple[NodeAffinity | None, bool]:
    if node := parent.text("nodeName"):
        return NodeAffinity(one_of(NODE_NAME, [node])), False
    if parent.has("nodeSelector"):
        return read_node_selector(parent.child("nodeSelector")), True
    if parent.flag("allNodes"):
        return None, True
    raise parent.error("nodeName", "is missing, and so are nodeSelector and allNodes")


def _values(device: Fields, driver: str) -> tuple[Mapping[str, cel.Value], Mapping[str, str]]:
    values: dict[str, cel.Value] = {cel.DRIVER: driver}
    for table, prefix in (("attributes", ""), ("capacity", cel.CAPACITY)):
        listed = device.child(table)
        for key in listed.raw:
            qualified = key if "/" in str(key) else f"{driver}/{key}"
            values[prefix + qualified] = _value(listed, key, is_capacity=bool(prefix))
    return values, FrozenMap({key: cel.as_attribute(value) for key, value in values.items()})


def _value(table: Fields, key: str, *, is_capacity: bool) -> cel.Value:
    typed = table.child(key)
    if typed.has("int"):
        return typed.integer("int", low=-(2**63), high=2**63 - 1)
    if typed.has("bool"):
        return typed.flag("bool")
    if typed.has("string"):
        return typed.text("string")
    field, parse = ("value", cel.quantity) if is_capacity else ("version", cel.version)
    if not typed.has(field):
        raise table.error(
            key, f"needs {'a value' if is_capacity else 'an int, bool, string or version'}"
        )
    text = typed.text(field)
    try:
        return parse(text)
    except InputError as error:
        raise typed.error(field, error.problem) from None


def read_class(item: Fields, name: str, context: ReadContext) -> DeviceClass:
    spec = item.child("spec")
    if resource := spec.text("extendedResourceName"):
        context.warn(f"Requests for {resource!r} are not served from the devices of a class")
    selectors = _selectors(spec)
    context.warn(*filter(None, [cel.expression(text).unusable for text in selectors]))
    return DeviceClass(selectors)


def _selectors(parent: Fields) -> tuple[str, ...]:
    texts = []
    for selector in parent.children("selectors"):
        text = selector.child("cel").raw.get("expression")  # it may span lines
        if not (isinstance(text, str) and text.strip()):
            raise selector.error("cel.expression", "must be the text of an expression")
        texts.append(text.strip())
    return tuple(texts)


def read_template(item: Fields, name: str, context: ReadContext) -> ClaimSpec:
    return _spec(item.child("spec").child("spec"))


def read_claim(item: Fields, name: str, context: ReadContext) -> Claim:
    allocation = item.child("status").child("allocation")
    results = [
        Allocated(
            "/".join(result.required(key) for key in ("driver", "pool", "device")),
            result.text("request"),
            result.flag("adminAccess"),
        )
        for result in allocation.child("devices").children("results")
    ]
    pinned = allocation.has("nodeSelector")
    return Claim(
        context.cached((item.raw.get("spec"),), _spec, item.child("spec")),
        tuple(results),
        read_node_selector(allocation.child("nodeSelector")) if pinned else None,
        item.child("metadata").has("deletionTimestamp"),
    )


def _spec(spec: Fields) -> ClaimSpec:
    devices = spec.child("devices")
    notes = misspellings(spec, frozenset({"devices"}))
    notes += misspellings(devices, frozenset({"requests", "constraints", "config"}))
    requests = []
    names: dict[str, list[str]] = {}
    for listed in devices.children("requests"):
        name = listed.required("name")
        ways = [
            (f"{name}/{way.required('name')}", way) for way in listed.children("firstAvailable")
        ]
        ways = ways or [(name, listed.child("exactly") if listed.has("exactly") else listed)]
        requests.append(tuple(_request(*way, notes) for way in ways))
        names |= {full: [full] for full, _ in ways} | {name: [full for full, _ in ways]}
    matches = []
    for constraint in devices.children("constraints"):
        if constraint.has("distinctAttribute"):
            notes.append("The constraint distinctAttribute is ignored")
            continue
        named = constraint.texts("requests")
        if unknown := set(named) - names.keys():
            raise constraint.error("requests", f"no request is named {min(unknown)!r}")
        bound = [full for name in named for full in names[name]]
        matches.append(DeviceMatch(constraint.required("matchAttribute"), bound))
    return ClaimSpec(tuple(requests), tuple(matches), tuple(notes))


def _request(name: str, request: Fields, notes: list[str]) -> Request:
    notes += misspellings(request, _REQUEST_KEYS)
    if request.has("capacity"):
        notes.append("Requests for a part of a device's capacity take the whole device")
    mode = request.choice("allocationMode", ("ExactCount", "All"), "ExactCount")
    count = None if mode == "All" else request.integer("count", high=2**63) or 1
    device_class = request.required("deviceClassName")
    return Request(name, device_class, count, _selectors(request), request.flag("adminAccess"))


def is_too_large(spec: ClaimSpec) -> bool:
    return sum(min(way.number or 1 for way in ways) for ways in spec.requests) > _MOST_DEVICES
