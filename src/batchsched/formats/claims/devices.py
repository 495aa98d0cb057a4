"""From the objects of Dynamic Resource Allocation to a node's devices and a pod's claims."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from batchsched.formats.claims import cel
from batchsched.formats.claims.dra_objects import (
    Claim,
    ClaimSpec,
    Published,
    Slice,
    is_too_large,
)
from batchsched.formats.claims.reach import reaches, tags_of_node
from batchsched.formats.claims.store import Store
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.placement import NO_MATCH
from batchsched.model import (
    AssignedDevice,
    Device,
    DeviceClaim,
    DeviceRequest,
    NodeInfo,
    Operator,
    Requirement,
    Selector,
)

HOLDER = "holder"
"""The store files each placed task under the devices that it holds."""


class DeviceReference(NamedTuple):
    """An entry of a pod's `resourceClaims`. One from a `template` gets its `claim` later."""

    name: str
    claim: str
    template: str


def device_references(spec: Fields, status: Fields, namespace: str) -> Iterator[DeviceReference]:
    made = {
        entry.text("name"): entry.text("resourceClaimName")
        for entry in status.children("resourceClaimStatuses")
    }
    for entry in spec.children("resourceClaims"):
        name = entry.required("name")
        source = entry.child("source") if entry.has("source") else entry  # before Kubernetes 1.31
        claim, template = source.text("resourceClaimName"), source.text("resourceClaimTemplateName")
        if bool(claim) == bool(template):
            problem = "give either this or resourceClaimTemplateName"
            raise entry.error("resourceClaimName", problem)
        if made.get(name) != "":  # a status without a claim says that none is needed
            names = (claim or made.get(name), template)
            yield DeviceReference(name, *(f"{namespace}/{each}" if each else "" for each in names))


def node_devices(node: NodeInfo, context: ReadContext) -> tuple[Device, ...]:
    """The devices that a node reaches, those that are its own first."""
    store, tags = context.store, tags_of_node(node)
    slices = store.under("ResourceSlice", *tags).values()
    published = {
        device.name: device
        for pool in sorted({each.pool for each in slices})
        for device in _current(pool, store, context)
        if reaches(node, device.reach)
    }
    classes = store.every("DeviceClass") if published else {}
    devices = []
    for name, device in sorted(published.items(), key=lambda pair: pair[1].network):
        notes: set[str] = set()
        member = [key for key, kind in classes.items() if _accepts(kind.selectors, device, notes)]
        context.warn(*notes)
        devices.append(
            Device(
                name,
                context.share(tuple(member)),
                attributes=device.attributes,
                network=device.network,
                reserved_for=_reserved_for(name, store),
            )
        )
    # An allocation stands even if its driver no longer publishes the device.
    for claim in store.under("ResourceClaim", *tags[:2]).values():
        for name in sorted({result.device for result in claim.allocated} - published.keys()):
            if reserved_for := _reserved_for(name, store):
                devices.append(Device(name, reserved_for=reserved_for))
    return tuple({device.name: device for device in devices}.values())


def _current(pool: str, store: Store, context: ReadContext) -> list[Published]:
    slices: list[Slice] = list(store.under("ResourceSlice", ("pool", pool)).values())
    newest = max(each.generation for each in slices)
    slices = [each for each in slices if each.generation == newest]
    if len(slices) < slices[0].slices_in_pool:
        context.warn("Some ResourceSlices of a pool are not in the input; the others are used")
    return [device for each in slices for device in each.devices]


def _reserved_for(device: str, store: Store) -> str | None:
    claims = store.under("ResourceClaim", ("device", device))
    return min(claims) if claims and not store.under(HOLDER, device) else None


def _accepts(selectors: Iterable[str], device: Published, notes: set[str]) -> bool:
    for text in selectors:
        verdict = cel.expression(text).verdict(device.values)
        if isinstance(verdict, str):
            notes.add(f"The selector {text!r:.120} turns away devices that it fails on ({verdict})")
        if verdict is not True:
            return False
    return True


def _selection(
    store: Store, device_class: str, texts: tuple[str, ...]
) -> tuple[tuple[Selector, ...], frozenset[str]]:
    """Plain selectors that accept the same devices of the class as these expressions do."""
    expressions = [cel.expression(text) for text in texts]
    notes = {each.unusable for each in expressions if each.unusable}
    expressions = [each for each in expressions if not each.unusable]
    if not expressions:
        return (), frozenset(notes)
    known = store.get("DeviceClass", device_class)
    devices = [
        device
        for each in store.every("ResourceSlice").values()
        for device in each.devices
        if known and _accepts(known.selectors, device, set())
    ]
    if any(each.keys is None for each in expressions):
        keys = sorted({key for device in devices for key in device.attributes})
    else:
        keys = sorted({key for each in expressions for key in each.keys or ()})
    kinds = {tuple(map(device.attributes.get, keys)): device for device in devices}
    accepted = [
        _exactly(keys, device) for device in kinds.values() if _accepts(texts, device, notes)
    ]
    return tuple(sorted(accepted, key=str)) or (NO_MATCH,), frozenset(notes)


def _exactly(keys: Sequence[str], device: Published) -> Selector:
    has = device.attributes
    absent = [Requirement(key, Operator.DOES_NOT_EXIST) for key in keys if key not in has]
    return Selector({key: has[key] for key in keys if key in has}, requirements=absent)


def _resolved(store: Store, spec: ClaimSpec) -> tuple[DeviceClaim, frozenset[str]]:
    """A claim without a name, and the warnings that go with it."""
    notes, requests, problem = set(spec.notes), [], ""
    for ways in spec.requests:
        options = []
        for name, device_class, count, texts, admin in ways:
            if store.get("DeviceClass", device_class) is None:
                problem = f"DeviceClass {device_class} is not in the input"
                notes.add(problem)
            selectors, more = _selection(store, device_class, texts)
            notes |= more
            options.append(
                DeviceRequest(device_class, count, name=name, selectors=selectors, admin=admin)
            )
        requests.append(attrs.evolve(options[0], fallbacks=options[1:]))
    if not store.covers("ResourceSlice"):
        notes.add("No ResourceSlice is in the input, so no node has a device to claim")
    if is_too_large(spec):
        problem = "a claim asks for more devices than Kubernetes allocates to one"
    return DeviceClaim("", requests, matches=spec.matches, problem=problem), frozenset(notes)


def device_claims(
    references: Iterable[DeviceReference], placed: bool, notes: list[str], context: ReadContext
) -> tuple[tuple[DeviceClaim, ...], tuple[AssignedDevice, ...]]:
    """A pod's claims, and the devices that it holds. Adds any warnings to `notes`."""
    store = context.store
    if not store.covers("ResourceSlice", "DeviceClass"):
        notes.append("DRA claims are ignored, as the input has no ResourceSlice or DeviceClass")
        return (), ()
    claims: dict[str, DeviceClaim] = {}
    held: list[AssignedDevice] = []
    for reference in references:
        found: Claim | None = store.get("ResourceClaim", reference.claim)
        allocated = found.allocated if found else ()
        # A claim from a template is the pod's own, unless devices already wait for it by name.
        shared = not reference.template or (bool(allocated) and not placed)
        name = reference.claim if shared else reference.name
        spec = found.spec if found else store.get("ResourceClaimTemplate", reference.template)
        if spec is None:
            kind = "ResourceClaimTemplate" if reference.template else "ResourceClaim"
            problem = f"{kind} {reference.template or reference.claim} is not in the input"
            notes.append(problem)
            claims[name] = DeviceClaim(name, shared=shared, problem=problem)
        elif name not in claims:
            claim, more = store.derived(_resolved, spec)
            problem = "" if allocated and not placed else claim.problem
            if found and found.deleted and not placed:
                problem = f"ResourceClaim {reference.claim} is being deleted"
            claims[name] = attrs.evolve(claim, name=name, shared=shared, problem=problem)
            notes += more
            if placed and spec.requests and not allocated:
                notes.append("The input lacks the allocation of a running pod's ResourceClaim")
            for device, request, admin in allocated if placed else ():
                held.append(AssignedDevice(device, claim=name, request=request, admin=admin))
    return context.share(tuple(claims.values())), tuple(held)
