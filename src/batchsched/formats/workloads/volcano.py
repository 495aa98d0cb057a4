"""Volcano's Job."""

import re
from collections.abc import Iterator, Mapping

from batchsched.formats.amounts import peak, quota_charges, read_containers
from batchsched.formats.context import ReadContext, misspellings
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.groups import EVICTION_KEYS
from batchsched.formats.pods import NUMA_KEY, ROLE_KEY
from batchsched.formats.workloads.description import (
    Gang,
    Labels,
    Replicas,
    Workload,
    by_priority,
    stated_requests,
    sum_of,
)
from batchsched.model.info import DEFAULT_QUEUE

NAME_KEY = "volcano.sh/job-name"

_PARTITION_KEY = "volcano.sh/partition-id"
_JOB_KEYS = frozenset(
    {"tasks", "minAvailable", "queue", "priorityClassName", "schedulerName", "networkTopology"}
)
_TASK_KEYS = frozenset({"replicas", "minAvailable", "template", "dependsOn", "partitionPolicy"})
_RAY_PORTS = {"port": 6379, "dashboardPort": 8265, "clientPort": 10001}


def job(workload: Workload) -> Iterator[Gang]:
    spec, context = workload.spec, workload.context
    context.warn(*misspellings(spec, _JOB_KEYS))
    tasks: dict[str, Fields] = {}
    for position, task in enumerate(spec.children("tasks")):
        context.warn(*misspellings(task, _TASK_KEYS))
        if tasks.setdefault(task.text("name", f"default{position}"), task) is not task:
            raise task.error("name", "two tasks have this name")
    if not tasks:
        raise spec.error("tasks", "is missing")
    minimums = {role: _task_minimum(task) for role, task in tasks.items()}
    size = spec.integer("minAvailable") or sum(minimums.values())
    if size > (most := sum(task.integer("replicas") for task in tasks.values())):
        raise spec.error("minAvailable", f"is {size}, but the tasks have {most} replicas in all")
    group = {
        "minMember": size,
        "minTaskMember": minimums,
        "minResources": _min_resources(size, tasks, minimums, context),
        "queue": spec.text("queue"),
        "priorityClassName": spec.text("priorityClassName"),
        "networkTopology": spec.raw.get("networkTopology"),
        "subGroupPolicy": [
            _partitions(role, task.child("partitionPolicy"))
            for role, task in tasks.items()
            if task.has("partitionPolicy")
        ],
    }
    yield Gang(
        "-".join(filter(None, (workload.name, workload.metadata.text("uid")))),
        [_pods(workload, role, tasks) for role in tasks],
        group=group,
        labels=workload.labels,
        annotations=workload.annotations,
    )


def _task_minimum(task: Fields) -> int:
    replicas, partitions = task.integer("replicas"), task.child("partitionPolicy")
    default = partitions.integer("minPartitions") * partitions.integer("partitionSize") or replicas
    if (minimum := task.integer("minAvailable", default)) > replicas:
        raise task.error("minAvailable", f"is {minimum}, but the task has {replicas} replicas")
    return minimum


def _min_resources(
    size: int, tasks: Mapping[str, Fields], minimums: Mapping[str, int], context: ReadContext
) -> Raw:
    needed, spare = [], []
    by_minimums = sum(minimums.values()) <= size
    for role in by_priority(tasks, context):
        template, replicas = tasks[role].child("template"), tasks[role].integer("replicas")
        limits = peak(read_containers(template.child("spec")), lambda container: container.limits)
        each = quota_charges(stated_requests(template), limits)
        first = minimums[role] if by_minimums else replicas
        needed.append((each, first))
        spare.append((each, replicas - first))
    return sum_of(needed + spare, size)


def _partitions(role: str, policy: Fields) -> Raw:
    return {
        "name": role,
        "labelSelector": {"matchLabels": {ROLE_KEY: role}},
        "matchLabelKeys": [_PARTITION_KEY],
        "subGroupSize": policy.integer("partitionSize", 1, low=1),
        "minSubGroups": policy.integer("minPartitions"),
        "networkTopology": policy.raw.get("networkTopology"),
    }


def _pods(workload: Workload, role: str, tasks: Mapping[str, Fields]) -> Replicas:
    spec, task = workload.spec, tasks[role]
    labels, annotations = (
        {key: value for key, value in table.items() if key in EVICTION_KEYS}
        for table in (workload.labels, workload.annotations)
    )
    labels |= {
        NAME_KEY: workload.name,
        "volcano.sh/job-namespace": workload.namespace,
        "volcano.sh/queue-name": spec.text("queue", DEFAULT_QUEUE),
        ROLE_KEY: role,
    }
    if policy := task.text("topologyPolicy"):
        annotations[NUMA_KEY] = policy
    size = task.child("partitionPolicy").integer("partitionSize", int(task.has("partitionPolicy")))

    def index_labels(index: int) -> Labels:
        partition = {_PARTITION_KEY: str(index // size)} if size else {}
        return {"volcano.sh/task-index": str(index), **partition}

    awaited = task.child("dependsOn").texts("name")
    return Replicas(
        f"{workload.name}-{role}",
        task.integer("replicas"),
        task.child("template"),
        labels=labels,
        annotations=annotations | {ROLE_KEY: role},
        index_labels=index_labels,
        defaults={
            "schedulerName": spec.text("schedulerName", "volcano"),
            "priorityClassName": spec.text("priorityClassName"),
        },
        additions={"volumes": list(_volumes(workload))},
        ports=_plugin_ports(spec.child("plugins"), role, tasks),
        waits_for=f"dependsOn {', '.join(awaited)}" if awaited else "",
    )


def _volumes(workload: Workload) -> Iterator[Raw]:
    """All pods of the job share each claim. One that it makes itself is not in the input yet."""
    for position, volume in enumerate(workload.spec.children("volumes")):
        claim = volume.text("volumeClaimName")
        if claim and (
            not volume.has("volumeClaim")
            or workload.find("PersistentVolumeClaim", f"{workload.namespace}/{claim}")
        ):
            yield {"name": f"job-volume-{position}", "persistentVolumeClaim": {"claimName": claim}}
        elif volume.has("volumeClaim"):
            workload.context.warn("A volume that the job's controller has yet to claim is ignored")


def _plugin_ports(plugins: Fields, role: str, tasks: Mapping[str, Fields]) -> dict[str, int]:
    ports = {}
    if "mpi" in plugins.raw:
        ports["mpijob-port"] = _flags(plugins, "mpi").integer("port", 22, high=65535)
    if "pytorch" in plugins.raw:
        flags = _flags(plugins, "pytorch")
        if flags.text("master", "master") in tasks:
            ports["pytorchjob-port"] = flags.integer("port", 23456, high=65535)
    if "ray" in plugins.raw:
        flags = _flags(plugins, "ray")
        if role == flags.text("head", "head"):
            ports |= {key: flags.integer(key, n, high=65535) for key, n in _RAY_PORTS.items()}
    return ports


def _flags(plugins: Fields, name: str) -> Fields:
    """A job plugin's arguments, which are written as on a command line."""
    found = re.findall(r"(?:^| )--?([\w-]+)[= ]([^\s-]\S*)", " ".join(plugins.texts(name)))
    return Fields(dict(found), plugins.place(name))
