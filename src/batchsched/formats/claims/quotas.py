"""Volcano's quotas on device classes.

A class that any queue names as `deviceclass/NAME` is counted as a resource of that name as well:
nodes offer their devices of the class, and tasks request those that they claim. Limits, shares
and reclaim then work on it as on any other resource.
"""

from collections import Counter

import attrs

from batchsched.formats.claims.store import Store
from batchsched.formats.context import ReadContext
from batchsched.model import NodeInfo, QueueInfo, Resource, TaskInfo, TaskPhase

PREFIX = "deviceclass/"
_QUOTA, _USER = "quota", "user"


def note_queue(name: str, queue: QueueInfo | None, store: Store) -> None:
    listed = (*queue.capability, *queue.deserved, *queue.guarantee) if queue else ()
    classes = sorted({key.removeprefix(PREFIX) for key in listed if key.startswith(PREFIX)})
    store.put(_QUOTA, name, classes or None, classes)


def note_user(name: str, task: TaskInfo | None, store: Store) -> None:
    """A shared claim is charged to one of its tasks: the first that has a node, else the first."""
    claims = [claim.name for claim in task.device_claims if claim.shared] if task else []
    leaving = task is not None and task.phase is not TaskPhase.ACTIVE
    rank = (leaving, task.node is None, name, claims) if task and claims else None
    store.put(_USER, name, rank, claims)


def offered(node: NodeInfo, store: Store) -> Resource:
    """The node's allocatable, with its devices of the classes that have a quota."""
    counts = Counter(name for device in node.devices for name in device.classes)
    units = {PREFIX + name: count for name, count in counts.items() if store.under(_QUOTA, name)}
    return Resource.from_units({**node.allocatable.units, **units}) if units else node.allocatable


def charged(task: TaskInfo, context: ReadContext) -> TaskInfo:
    """The task, requesting the devices that it claims of the classes that have a quota."""
    store = context.store
    counts: Counter[str] = Counter()
    for claim in task.device_claims:
        for request in claim.requests:
            ways = (request, *request.fallbacks)
            if request.admin or not any(store.under(_QUOTA, way.device_class) for way in ways):
                continue
            if request.fallbacks or request.count is None:
                context.warn("Requests for All or firstAvailable devices do not count in a quota")
            elif not claim.shared or min(store.under(_USER, claim.name).values())[2] == task.name:
                counts[PREFIX + request.device_class] += request.count
    if not counts:
        return task
    return attrs.evolve(task, requests=context.share(task.requests + Resource.from_units(counts)))
