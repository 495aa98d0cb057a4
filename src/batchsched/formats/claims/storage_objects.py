"""The objects that describe volumes, each read on its own."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from batchsched.errors import InputError, suggestion
from batchsched.formats.amounts import read_units
from batchsched.formats.claims.reach import any_of, tags_of_affinity
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.placement import read_node_selector, read_selector
from batchsched.model import NodeAffinity, Operator, Requirement, Selector, Volume
from batchsched.model.frozen import FrozenMap
from batchsched.model.info import DEFAULT_NAMESPACE
from batchsched.model.quantity import to_units

IN_TREE = frozenset(
    {"awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "azureFile", "cinder"}
    | {"portworxVolume", "vsphereVolume", "iscsi", "rbd"}
)
"""Sources of volumes whose limits and conflicts are not modelled."""

_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
_CLASS_KEY = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_KEYS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": None,
    "topology.kubernetes.io/region": None,
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
"""Each with the label that stands in for it on a node that lacks it."""


class PersistentVolume(NamedTuple):
    volume: Volume
    reach: NodeAffinity | None
    zone: NodeAffinity | None
    driver: str
    in_tree: bool
    claim: str
    available: bool

    def tags(self) -> Iterator[Hashable]:
        if self.available:
            yield from [("claim", self.claim)] if self.claim else tags_of_affinity(self.reach)


class PersistentVolumeClaim(NamedTuple):
    """A claim that `is_new` has not been submitted yet, so nothing has tried to bind it."""

    storage_class: str | None
    size: int
    modes: tuple[str, ...]
    selector: Selector | None
    volume: str
    selected_node: str
    is_new: bool
    problem: str


class StorageClass(NamedTuple):
    provisioner: str
    waits: bool
    topologies: NodeAffinity | None
    default_since: float | None


class StorageCapacity(NamedTuple):
    storage_class: str
    nodes: Selector | None
    largest: int | None

    def tags(self) -> Iterator[Hashable]:
        yield self.storage_class


def read_volume(item: Fields, name: str, context: ReadContext) -> PersistentVolume:
    metadata, spec = item.child("metadata"), item.child("spec")
    labels, affinity, owner = (
        context.labels(metadata),
        spec.child("nodeAffinity"),
        spec.child("claimRef"),
    )
    volume = Volume(
        name,
        metadata.child("annotations").text(_CLASS_KEY) or spec.text("storageClassName"),
        size=read_units(spec, "capacity").get("storage", 0),
        modes=context.share(_modes(spec)),
        labels=labels,
    )
    pinned = affinity.has("required")
    phase = item.child("status").text("phase", "Available")
    return PersistentVolume(
        volume,
        context.share(read_node_selector(affinity.child("required"))) if pinned else None,
        context.share(_zone(labels)),
        spec.child("csi").text("driver"),
        not IN_TREE.isdisjoint(spec.raw),
        f"{owner.text('namespace', DEFAULT_NAMESPACE)}/{owner.text('name')}" * bool(owner.raw),
        phase == "Available" and not metadata.has("deletionTimestamp"),
    )


def _modes(spec: Fields) -> tuple[str, ...]:
    """Access modes, and what a volume and a claim must agree in, in one list."""
    access = spec.texts("accessModes")
    if unknown := set(access).difference(_ACCESS_MODES):
        hint = suggestion(min(unknown)[:60], _ACCESS_MODES)
        raise spec.error("accessModes", f"unknown value {min(unknown)!r:.60}{hint}")
    mode = spec.choice("volumeMode", ("Filesystem", "Block"), "Filesystem")
    return (*access, mode, f"attributes:{spec.text('volumeAttributesClassName')}")


def _zone(labels: Mapping[str, str]) -> NodeAffinity | None:
    """A node must agree with each of these labels, unless it has no such label at all."""
    ways = []
    for key, successor in _ZONE_LABELS.items():
        values = [value.strip() for value in labels.get(key, "").split("__")]
        if all(values):
            ways.append([[Requirement(key, Operator.IN, values)]])
            if successor:
                lacks = Requirement(key, Operator.DOES_NOT_EXIST)
                ways[-1].append([lacks, Requirement(successor, Operator.IN, values)])
    if not ways:
        return None
    zoned = [[test for way in chosen for test in way] for chosen in itertools.product(*ways)]
    bare = [Requirement(key, Operator.DOES_NOT_EXIST) for key in _ZONE_LABELS]
    return any_of(Selector(requirements=tests) for tests in (*zoned, bare))


def read_claim(item: Fields, name: str, context: ReadContext) -> PersistentVolumeClaim:
    """A claim, or the template of one."""
    metadata, spec = item.child("metadata"), item.child("spec")
    annotations, phase = metadata.child("annotations"), item.child("status").text("phase")
    named = spec.text("storageClassName") if spec.has("storageClassName") else None
    volume, problem = spec.text("volumeName"), ""
    if metadata.has("deletionTimestamp"):
        problem = "is being deleted"
    elif phase == "Lost":
        problem = "has lost its volume"
    elif volume and phase == "Pending" and not annotations.has("pv.kubernetes.io/bind-completed"):
        problem = f"is not bound to {volume} yet"
    return PersistentVolumeClaim(
        annotations.text(_CLASS_KEY) or named,
        read_units(spec.child("resources"), "requests").get("storage", 0),
        context.share(_modes(spec)),
        read_selector(spec, "selector"),
        volume,
        annotations.text("volume.kubernetes.io/selected-node"),
        not phase,
        problem,
    )


def read_class(item: Fields, name: str, context: ReadContext) -> StorageClass:
    metadata = item.child("metadata")
    terms = [
        [
            Requirement(test.required("key"), Operator.IN, test.texts("values"))
            for test in term.children("matchLabelExpressions")
        ]
        for term in item.children("allowedTopologies")
    ]
    is_default = any(metadata.child("annotations").text(key) == "true" for key in _DEFAULT_KEYS)
    mode = item.choice("volumeBindingMode", ("Immediate", "WaitForFirstConsumer"), "Immediate")
    return StorageClass(
        item.required("provisioner"),
        mode != "Immediate",
        any_of(Selector(requirements=tests) for tests in terms if tests) if terms else None,
        (metadata.time("creationTimestamp") or 0) if is_default else None,
    )


def read_driver(item: Fields, name: str, context: ReadContext) -> bool:
    """Whether the driver reports its capacity."""
    return item.child("spec").flag("storageCapacity")


def read_limits(item: Fields, name: str, context: ReadContext) -> Mapping[str, int]:
    """How many volumes of each driver a node can attach."""
    limits = {
        driver.required("name"): driver.child("allocatable").integer("count")
        for driver in item.child("spec").children("drivers")
        if driver.child("allocatable").has("count")
    }
    return context.share(FrozenMap(limits))


def read_capacity(item: Fields, name: str, context: ReadContext) -> StorageCapacity:
    key = "maximumVolumeSize" if item.has("maximumVolumeSize") else "capacity"
    try:
        largest = to_units("storage", item.raw[key]) if item.has(key) else None
    except InputError as error:
        raise item.error(key, error.problem) from None
    nodes = read_selector(item, "nodeTopology")
    return StorageCapacity(item.required("storageClassName"), nodes, largest)
