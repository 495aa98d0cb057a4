"""From the objects that describe volumes to a node's free volumes and a pod's claims."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs

from batchsched.formats.claims.reach import any_of, one_of, reaches, tags_of_node
from batchsched.formats.claims.storage_objects import (
    IN_TREE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    read_claim,
)
from batchsched.formats.claims.store import Store
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.model import NodeAffinity, NodeInfo, Volume, VolumeClaim, VolumeRequest
from batchsched.model.selector import NODE_NAME

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
IN_TREE_NOTE = "Attach limits and conflicts of volumes without a CSI driver are ignored"


class VolumeReference(NamedTuple):
    """A volume of a pod. An ephemeral one has the `template` that its `claim` is made from."""

    name: str
    claim: str
    template: PersistentVolumeClaim | None


def volume_references(spec: Fields, pod: str, context: ReadContext) -> Iterator[VolumeReference]:
    namespace = pod.partition("/")[0]
    for volume in spec.children("volumes"):
        if volume.has("persistentVolumeClaim"):
            claim = volume.child("persistentVolumeClaim").required("claimName")
            yield VolumeReference(claim, f"{namespace}/{claim}", None)
        elif volume.has("ephemeral"):
            name = volume.required("name")
            template = read_claim(
                volume.child("ephemeral").child("volumeClaimTemplate"), "", context
            )
            yield VolumeReference(name, f"{pod}-{name}", template._replace(is_new=True))


def has_in_tree_volumes(spec: Fields) -> bool:
    return any(not IN_TREE.isdisjoint(volume.raw) for volume in spec.children("volumes"))


def node_volumes(node: NodeInfo, store: Store) -> tuple[Volume, ...]:
    """The volumes that a node reaches, and that wait for a consumer."""
    return tuple(
        found.volume
        for found in store.under("PersistentVolume", *tags_of_node(node)).values()
        if reaches(node, found.reach)
        and (kind := store.get("StorageClass", found.volume.storage_class))
        and kind.waits
    )


def volume_claims(
    references: Iterable[VolumeReference], placed: bool, notes: list[str], context: ReadContext
) -> tuple[VolumeClaim, ...]:
    """A pod's claims. Adds any warnings to `notes`."""
    store, claims = context.store, {}
    for reference in references:
        found = store.get("PersistentVolumeClaim", reference.claim)
        if reference.template and (found is None or placed):
            # A pod that replaces this one gets a new volume, so the old one ties it to nothing.
            claim = _unbound(reference.name, reference.template, notes, store)
            claim = claim and attrs.evolve(claim, shared=False, exclusive=False)
        elif found is not None:
            claim = _existing(reference.claim, found, notes, store)
        else:
            covered = store.covers("PersistentVolumeClaim", "PersistentVolume", "StorageClass")
            claim = _lacking(
                reference.claim, "PersistentVolumeClaim", reference.claim, covered, notes
            )
        if claim is not None:
            claims[claim.name] = claim
    return context.share(tuple(claims.values()))


def _lacking(
    claim: str, kind: str, name: str, covered: bool, notes: list[str]
) -> VolumeClaim | None:
    """An object that is absent keeps the pod waiting, unless the input leaves out all its kind."""
    if not covered:
        notes.append(f"Volumes are ignored, as the input has no {kind}")
        return None
    notes.append(f"{kind} {name} is not in the input")
    return VolumeClaim(claim, problem=notes[-1])


def _existing(
    name: str, claim: PersistentVolumeClaim, notes: list[str], store: Store
) -> VolumeClaim | None:
    exclusive = "ReadWriteOncePod" in claim.modes
    set_aside = store.under("PersistentVolume", ("claim", name))
    volume = claim.volume or next(iter(set_aside), "")
    if not volume:
        resolved = _unbound(name, claim, notes, store)
    elif (found := store.get("PersistentVolume", volume)) is not None:
        resolved = _bound(name, found, notes)
    else:
        covered = store.covers("PersistentVolume")
        resolved = _lacking(name, "PersistentVolume", volume, covered, notes)
    resolved = resolved or VolumeClaim(name)
    problem = f"volume claim {name} {claim.problem}" if claim.problem else resolved.problem
    return attrs.evolve(resolved, exclusive=exclusive, problem=problem)


def _bound(name: str, found: PersistentVolume, notes: list[str]) -> VolumeClaim:
    notes += [IN_TREE_NOTE] * found.in_tree
    reach = [found.reach] if found.reach else []
    return VolumeClaim(name, reach=reach, zone=found.zone, driver=found.driver)


def _unbound(
    name: str, claim: PersistentVolumeClaim, notes: list[str], store: Store
) -> VolumeClaim | None:
    class_name = claim.storage_class
    if class_name is None:
        class_name = store.derived(_default_class)
    kind: StorageClass | None = store.get("StorageClass", class_name)
    if kind is None and (class_name or claim.storage_class is None):
        covered = store.covers("StorageClass")
        if class_name or not covered:
            return _lacking(name, "StorageClass", class_name, covered, notes)
    provisions = kind is not None and kind.provisioner != _NO_PROVISIONER
    if kind is None or not (kind.waits or (claim.is_new and provisions)):
        problem = f"volume claim {name} is unbound, and its class does not wait for a consumer"
        return VolumeClaim(name, problem=problem)
    reach = [kind.topologies] if kind.topologies else []
    if kind.waits and claim.size and store.get("CSIDriver", kind.provisioner):
        reach.append(store.derived(_with_capacity, class_name, claim.size))
        if not store.covers("CSIStorageCapacity"):
            notes.append("No CSIStorageCapacity is in the input, though a driver reports its own")
    driver = kind.provisioner * provisions
    if claim.selected_node:  # its volume is being made
        reach.append(NodeAffinity(one_of(NODE_NAME, [claim.selected_node])))
        return VolumeClaim(name, reach=reach, driver=driver)
    request = VolumeRequest(
        class_name,
        size=claim.size,
        modes=claim.modes,
        selector=claim.selector,
        provision=provisions,
        one_node=_MANY_NODES.isdisjoint(claim.modes),
    )
    return VolumeClaim(name, request=request, reach=reach, driver=driver)


def _default_class(store: Store) -> str:
    """The newest of the classes that say that they are the default, as admission picks it."""
    classes = store.every("StorageClass").items()
    defaults = [
        (-kind.default_since, name) for name, kind in classes if kind.default_since is not None
    ]
    return min(defaults)[1] if defaults else ""


def _with_capacity(store: Store, storage_class: str, size: int) -> NodeAffinity:
    reports = store.under("CSIStorageCapacity", storage_class).values()
    large = [report for report in reports if (report.largest or 0) >= size]
    return any_of(report.nodes for report in large if report.nodes is not None)
