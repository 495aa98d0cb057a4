"""Giving nodes their devices and volumes, and pods their claims."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from batchsched.formats.claims import devices, quotas, volumes
from batchsched.formats.claims.store import Store
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.model import Info, NodeInfo, QueueInfo, TaskInfo, TaskPhase
from batchsched.model.frozen import EMPTY


class References(NamedTuple):
    """What a pod names."""

    devices: Sequence[devices.DeviceReference]
    volumes: Sequence[volumes.VolumeReference]


def read_references(pod: Fields, name: str, context: ReadContext) -> References | None:
    spec = pod.child("spec")
    if "volumes" not in spec.raw and "resourceClaims" not in spec.raw:
        return None
    namespace = name.partition("/")[0]
    claimed = tuple(devices.device_references(spec, pod.child("status"), namespace))
    mounted = tuple(volumes.volume_references(spec, name, context))
    return References(claimed, mounted) if claimed or mounted else None


def with_claims(task: TaskInfo, references: References, context: ReadContext) -> TaskInfo:
    if task.phase in (TaskPhase.SUCCEEDED, TaskPhase.FAILED):
        return task
    notes: list[str] = []
    placed = task.node is not None
    claims, held = (
        devices.device_claims(references.devices, placed, notes, context)
        if references.devices
        else ((), ())
    )
    mounts = volumes.volume_claims(references.volumes, placed, notes, context)
    if task.managed and task.phase is TaskPhase.ACTIVE:
        context.warn(*notes)
    return attrs.evolve(task, device_claims=claims, devices=held, volume_claims=mounts)


def note_task(name: str, task: TaskInfo | None, store: Store) -> None:
    """File what nodes and other tasks must know of this one. None stands for a deleted task."""
    held = [taken.device for taken in task.devices if not taken.admin] if task else []
    store.put(devices.HOLDER, name, held or None, held)
    quotas.note_user(name, task, store)


def equipped(node: NodeInfo, context: ReadContext) -> NodeInfo:
    store = context.store
    parts = (
        devices.node_devices(node, context),
        volumes.node_volumes(node, store),
        store.get("CSINode", node.name) or EMPTY,
    )
    if parts != (node.devices, node.volumes, node.volume_limits):
        node = attrs.evolve(node, devices=parts[0], volumes=parts[1], volume_limits=parts[2])
    allocatable = quotas.offered(node, store)
    if allocatable is node.allocatable:
        return node
    return attrs.evolve(node, allocatable=context.share(allocatable))


def completed(objects: Sequence[Info], earlier: Sequence[Info], context: ReadContext) -> list[Info]:
    """The objects of a dump once all have been read, and those `earlier` nodes that they change."""
    store = context.store
    for info in (*earlier, *objects):
        if isinstance(info, QueueInfo):
            quotas.note_queue(info.name, info, store)
        elif isinstance(info, TaskInfo) and info.device_claims:
            note_task(info.name, info, store)
    done: list[Info] = []
    for info in objects:
        if isinstance(info, NodeInfo):
            context.subject = f"Node {info.name}"
            info = equipped(info, context)
        elif isinstance(info, TaskInfo) and info.device_claims:
            context.subject = f"Pod {info.name}"
            info = quotas.charged(info, context)
        done.append(info)
    restated = {info.name for info in objects if isinstance(info, NodeInfo)}
    for info in earlier:
        if isinstance(info, NodeInfo) and info.name not in restated:
            context.subject = f"Node {info.name}"
            if (node := equipped(info, context)) != info:
                done.append(node)
    return done
