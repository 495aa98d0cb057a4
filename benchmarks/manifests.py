"""A workload as the JSON that kubectl prints, as far as `mixed` needs."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from batchsched.model import Info, JobInfo, NodeAffinity, NodeInfo, QueueInfo, Resource, TaskInfo

Manifest = dict[str, Any]
VOLCANO = "scheduling.volcano.sh/v1beta1"


def to_json(objects: Sequence[Info]) -> str:
    """A Kubernetes List of `objects` and the priority classes that they use."""
    priorities = sorted({info.priority for info in objects if isinstance(info, JobInfo)})
    items = [
        _manifest("scheduling.k8s.io/v1", "PriorityClass", f"level-{priority}", value=priority)
        for priority in priorities
    ]
    items += map(_translate, objects)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def _translate(info: Info) -> Manifest:
    match info:
        case NodeInfo():
            amounts = _quantities(info.allocatable)
            ready = {"type": "Ready", "status": "True"}
            status = {"capacity": amounts, "allocatable": amounts, "conditions": [ready]}
            return _manifest("v1", "Node", info.name, {"labels": dict(info.labels)}, status=status)
        case QueueInfo():
            return _manifest(VOLCANO, "Queue", info.name, spec={"weight": info.weight})
        case JobInfo():
            spec = {
                "queue": info.queue,
                "minMember": info.min_available,
                "priorityClassName": f"level-{info.priority}",
            }
            status = {"phase": info.phase}
            return _manifest(VOLCANO, "PodGroup", info.name, _born(info), spec=spec, status=status)
        case TaskInfo():
            return _pod(info)
    raise TypeError(f"cannot write a {type(info).__name__}")


def _pod(task: TaskInfo) -> Manifest:
    resources = {"requests": _quantities(task.requests)}
    spec: Manifest = {
        "schedulerName": "volcano",
        "priority": task.priority,
        "containers": [{"name": "worker", "image": "trainer:1", "resources": resources}],
    }
    if task.node:
        spec["nodeName"] = task.node
    for constraint in task.constraints:
        if not isinstance(constraint, NodeAffinity):
            raise TypeError(f"cannot write a {type(constraint).__name__}")
        spec["nodeSelector"] = dict(constraint.selector.labels)
    metadata = _born(task) | {"annotations": {"scheduling.k8s.io/group-name": task.job}}
    status = {"phase": "Running" if task.node else "Pending"}
    return _manifest("v1", "Pod", task.name, metadata, spec=spec, status=status)


def _manifest(
    version: str, kind: str, name: str, metadata: Manifest | None = None, **body: Any
) -> Manifest:
    metadata = {"name": name, "uid": f"{kind}-{name}", **(metadata or {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _born(info: JobInfo | TaskInfo) -> Manifest:
    created = datetime.fromtimestamp(info.created or 0, UTC)
    return {"namespace": info.namespace, "creationTimestamp": f"{created:%Y-%m-%dT%H:%M:%SZ}"}


def _quantities(amounts: Resource) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items()}
