"""Which workloads of a dump still need their pods, and the tasks for those."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from batchsched.errors import InputError
from batchsched.formats import limits
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.inventory import Inventory, Manifest
from batchsched.formats.kinds import VOLCANO_JOB, Origin, name_of
from batchsched.formats.pods import controller, read_pod
from batchsched.formats.workloads import (
    EXPANDERS,
    KUBEFLOW_NAME_KEY,
    PARTITION_KEY,
    VOLCANO_NAME_KEY,
    Replicas,
    Workload,
    in_group,
    is_over,
)
from batchsched.model import TaskInfo
from batchsched.model.frozen import FrozenMap

_Key = tuple[str, str]  # a kind, and namespace/name
_KUBEFLOW = ("MPIJob", "PyTorchJob", "TFJob")


class Batch(NamedTuple):
    """Pods to make, and a manifest for a pod like them."""

    replicas: Replicas
    sample: Manifest


def plan(inventory: Inventory) -> list[Batch]:
    """The pods of workloads that have none in the inventory. Their PodGroups are added to it."""
    if not any(inventory.manifests[kind] for kind in EXPANDERS):
        return []
    served = {key for _, keys in inventory.each("Pod", _owners) for key in keys}
    groups = {
        key: group.name for group, keys in inventory.each("PodGroup", _owners) for key in keys
    }
    for manifest, keys in inventory.each("ReplicaSet", _owners):
        if ("ReplicaSet", manifest.name) in served:
            served.update(keys)

    def expand(item: Fields, name: str, context: ReadContext) -> Workload | None:
        # An MPIJob's launcher is a Job of its own.
        parents = [key for key in _owners(item, name, context) if key[0] in EXPANDERS]
        has_parent = any(key[1] in inventory.manifests[key[0]] for key in parents if key[0] != kind)
        if (kind, name) in served or has_parent or is_over(item):
            return None
        return EXPANDERS[kind](item, name, context)

    batches: list[Batch] = []
    room = limits.MAX_REPLICAS
    for kind in EXPANDERS:
        for manifest, workload in inventory.each(kind, expand):
            if workload is None or _has_pods_by_name(manifest, workload, inventory):
                continue
            room -= sum(replicas.number for replicas in workload.replicas)
            if room < 0:
                problem = f"workloads expand to more than the limit of {limits.MAX_REPLICAS:,} pods"
                raise manifest.origin.locate(InputError(problem), f"{kind} {manifest.name}")
            batches += _batches(manifest, workload, groups.get((kind, manifest.name)), inventory)
    return batches


def _owners(item: Fields, name: str, context: ReadContext) -> list[_Key]:
    """The workloads that an object may have come from."""
    metadata, namespace = item.child("metadata"), name.partition("/")[0]
    labels = metadata.child("labels")
    owners = []
    if owner := controller(metadata):
        kind, called = owner.text("kind"), owner.text("name")
        is_volcano = owner.text("apiVersion").startswith("batch.volcano.sh/")
        owners.append((VOLCANO_JOB if is_volcano else kind, called))
        if kind == "ReplicaSet":
            owners.append(("Deployment", called.rpartition("-")[0]))
    if called := labels.text(VOLCANO_NAME_KEY):
        owners.append((VOLCANO_JOB, called))
    if called := labels.text(KUBEFLOW_NAME_KEY):
        owners += [(kind, called) for kind in _KUBEFLOW if not owner or owner.text("kind") == "Job"]
    return [(kind, f"{namespace}/{called}") for kind, called in owners]


def _has_pods_by_name(manifest: Manifest, workload: Workload, inventory: Inventory) -> bool:
    """Pods that were stripped of their owner still bear the names that it gave them."""
    namespace = manifest.name.partition("/")[0]
    return workload.group is not None and any(
        f"{namespace}/{replicas.prefix}{'-0' * replicas.numbered}" in inventory.manifests["Pod"]
        for replicas in workload.replicas
    )


def _batches(
    manifest: Manifest, workload: Workload, group: str | None, inventory: Inventory
) -> Iterator[Batch]:
    namespace = manifest.name.partition("/")[0]
    origin = Origin(manifest.origin.source, f"{manifest.kind} {manifest.name}")
    if not workload.replicas:
        inventory.context.warn("A suspended workload has no pods")
    if workload.group is not None and group is None:
        group = name_of("PodGroup", Fields(workload.group))
        made = Manifest("PodGroup", group, workload.group, origin)
        known = inventory.manifests["PodGroup"].setdefault(group, made)
        if known is not made and known.origin.subject:
            problem = f"makes the PodGroup {group}, as {known.origin.subject} does; rename one"
            raise origin.locate(InputError(problem), "")
    for replicas in workload.replicas:
        pod = in_group(replicas.pod, group.partition("/")[2]) if group else replicas.pod
        name = f"{namespace}/{replicas.prefix}"
        yield Batch(replicas, Manifest("Pod", name, pod, origin._replace(path=replicas.path)))


def tasks_of(batch: Batch, taken: set[str], inventory: Inventory) -> tuple[list[TaskInfo], bool]:
    """The batch's tasks, under names not yet `taken`, and whether their job is implied."""
    replicas, context = batch.replicas, inventory.context
    sample, is_implied = inventory.read(batch.sample, read_pod)
    if replicas.number and not sample.managed:
        context.warn(f"Pods whose schedulerName is not {context.scheduler_name!r} are not placed")
    # A Deployment and a Job may share a name, since their real pods end in random letters.
    for attempt in itertools.count(1):
        prefix = sample.name + f".{attempt}" * (attempt > 1)
        names = [f"{prefix}-{i}" for i in range(replicas.number)] if replicas.numbered else [prefix]
        if taken.isdisjoint(names):
            break
    taken.update(names)
    tasks, labels = [], sample.labels
    for index, name in enumerate(names):
        if replicas.partition_size and index % replicas.partition_size == 0:
            labels = FrozenMap({**labels, PARTITION_KEY: str(index // replicas.partition_size)})
        tasks.append(attrs.evolve(sample, name=name, labels=labels))
    return tasks, is_implied
