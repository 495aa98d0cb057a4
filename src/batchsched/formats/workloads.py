"""Workloads as people write them, as the PodGroups and pods that controllers would make."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from batchsched.formats.amounts import (
    Container,
    Units,
    peak,
    quota_charges,
    read_containers,
    read_units,
    total,
)
from batchsched.formats.context import ReadContext, misspellings
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.groups import EVICTION_KEYS, QUEUE_KEY
from batchsched.formats.kinds import VOLCANO_JOB
from batchsched.formats.pods import GROUP_KEY, ROLE_KEY
from batchsched.model.info import DEFAULT_NAMESPACE, DEFAULT_QUEUE
from batchsched.model.quantity import format_units

PARTITION_KEY = "volcano.sh/partition-id"
KUBEFLOW_NAME_KEY = "training.kubeflow.org/job-name"
VOLCANO_NAME_KEY = "volcano.sh/job-name"

_FINISHED = frozenset(
    {"Complete", "Completed", "Completing", "Succeeded", "Failed"}
    | {"Aborted", "Aborting", "Terminated", "Terminating"}
)
_JOB_KEYS = frozenset(
    {"tasks", "minAvailable", "queue", "priorityClassName", "schedulerName", "networkTopology"}
)
_TASK_KEYS = frozenset({"replicas", "minAvailable", "template", "dependsOn", "partitionPolicy"})
_POLICY_KEYS = frozenset({"minAvailable", "minResources", "queue", "priorityClass"})


class Replicas(NamedTuple):
    """Pods like `pod`, named `prefix-0` and so on. The template is at `path` in the workload."""

    prefix: str
    number: int
    pod: Raw
    path: str
    numbered: bool = True
    partition_size: int = 0


class Workload(NamedTuple):
    """A workload's pods, and the PodGroup that it makes for them, if it makes one."""

    replicas: list[Replicas]
    group: Raw | None = None


def is_over(workload: Fields) -> bool:
    """Whether it will make no more pods."""
    status = workload.child("status")
    states = [status.child("state").text("phase")]
    for condition in status.children("conditions"):
        if condition.text("status").lower() == "true":
            states.append(condition.text("type"))
    return not _FINISHED.isdisjoint(states) or workload.child("metadata").has("deletionTimestamp")


def _pod(
    workload: Fields,
    template: Fields,
    *,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    defaults: Mapping[str, str],
    gate: str = "",
) -> dict[str, Any]:
    """A pod from `template`. The `labels` and `annotations` override its own; `defaults` yield."""
    owner, metadata, spec = (
        workload.child("metadata"),
        template.child("metadata"),
        template.child("spec"),
    )
    if not spec.children("containers"):
        raise spec.error("containers", "is missing")
    filled: dict[str, Any] = {key: spec.text(key, value) for key, value in defaults.items()}
    if gate:
        filled["schedulingGates"] = [*spec.sequence("schedulingGates"), {"name": gate}]
    owner.time("creationTimestamp")
    return {
        "metadata": {
            "namespace": owner.text("namespace", DEFAULT_NAMESPACE),
            "creationTimestamp": owner.raw.get("creationTimestamp"),
            "labels": {**metadata.table("labels"), **labels},
            "annotations": {**metadata.table("annotations", free=True), **annotations},
        },
        "spec": {**spec.raw, **filled},
    }


def _group(workload: Fields, name: str, spec: Raw) -> Raw:
    kept = ("namespace", "creationTimestamp", "labels", "annotations")
    metadata = workload.child("metadata").raw
    return {"metadata": {"name": name} | {key: metadata.get(key) for key in kept}, "spec": spec}


def _written(units: Units) -> dict[str, str]:
    return {name: format_units(name, amount) for name, amount in units.items()}


def _first(wanted: int, offers: Iterable[tuple[Units, int]]) -> Units:
    """What the first `wanted` pods ask for, of so many of each size."""
    parts = []
    for each, available in offers:
        taken = min(wanted, available)
        wanted -= taken
        if taken > 0:
            parts.append({name: amount * taken for name, amount in each.items()})
    return total(parts)


def _rank(template: Fields, context: ReadContext) -> int:
    known = context.classes.get(template.child("spec").text("priorityClassName"))
    return -known.value if known else 0


def _short(name: str) -> str:
    return name.partition("/")[2]


def _volcano_job(job: Fields, name: str, context: ReadContext) -> Workload:
    metadata, spec, name = job.child("metadata"), job.child("spec"), _short(name)
    context.warn(*misspellings(spec, _JOB_KEYS))
    group_name = "-".join(filter(None, (name, metadata.text("uid"))))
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
        "minResources": _written(_volcano_minimum(size, tasks, minimums, context)),
        "queue": spec.text("queue"),
        "priorityClassName": spec.text("priorityClassName"),
        "networkTopology": spec.raw.get("networkTopology"),
        "subGroupPolicy": [
            _partitions(role, task.child("partitionPolicy"))
            for role, task in tasks.items()
            if task.has("partitionPolicy")
        ],
    }
    replicas = [_volcano_task(job, name, role, task, context) for role, task in tasks.items()]
    return Workload(replicas, _group(job, group_name, group))


def _task_minimum(task: Fields) -> int:
    replicas, partitions = task.integer("replicas"), task.child("partitionPolicy")
    default = partitions.integer("minPartitions") * partitions.integer("partitionSize") or replicas
    if (minimum := task.integer("minAvailable", default)) > replicas:
        raise task.error("minAvailable", f"is {minimum}, but the task has {replicas} replicas")
    return minimum


def _volcano_minimum(
    size: int, tasks: dict[str, Fields], minimums: dict[str, int], context: ReadContext
) -> Units:
    needed, spare = [], []
    by_minimums = sum(minimums.values()) <= size
    for role in sorted(tasks, key=lambda role: _rank(tasks[role].child("template"), context)):
        spec, replicas = (
            tasks[role].child("template").child("spec"),
            tasks[role].integer("replicas"),
        )
        containers = read_containers(spec)
        requests = peak(containers, lambda container: container.requests)
        requests |= read_units(spec.child("resources"), "requests")
        requests = total((requests, read_units(spec, "overhead")))
        each = quota_charges(requests, peak(containers, lambda container: container.limits))
        first = minimums[role] if by_minimums else replicas
        needed.append((each, first))
        spare.append((each, replicas - first))
    return _first(size, needed + spare)


def _partitions(role: str, policy: Fields) -> Raw:
    return {
        "name": role,
        "labelSelector": {"matchLabels": {ROLE_KEY: role}},
        "matchLabelKeys": [PARTITION_KEY],
        "subGroupSize": policy.integer("partitionSize", 1, low=1),
        "minSubGroups": policy.integer("minPartitions"),
        "networkTopology": policy.raw.get("networkTopology"),
    }


def _volcano_task(
    job: Fields, name: str, role: str, task: Fields, context: ReadContext
) -> Replicas:
    metadata, spec, template = job.child("metadata"), job.child("spec"), task.child("template")
    labels, annotations = (
        {key: value for key, value in table.items() if key in EVICTION_KEYS}
        for table in (metadata.table("labels"), metadata.table("annotations", free=True))
    )
    labels |= {
        VOLCANO_NAME_KEY: name,
        "volcano.sh/job-namespace": metadata.text("namespace", DEFAULT_NAMESPACE),
        "volcano.sh/queue-name": spec.text("queue", DEFAULT_QUEUE),
        ROLE_KEY: role,
    }
    if awaited := task.child("dependsOn").texts("name"):
        context.warn("A task with dependsOn starts only in a live cluster; its pods stay gated")
    pod = _pod(
        job,
        template,
        labels=labels,
        annotations=annotations | {ROLE_KEY: role},
        defaults={
            "schedulerName": spec.text("schedulerName", "volcano"),
            "priorityClassName": spec.text("priorityClassName"),
        },
        gate=f"dependsOn {', '.join(awaited)}" if awaited else "",
    )
    size = task.child("partitionPolicy").integer("partitionSize", int(task.has("partitionPolicy")))
    return Replicas(f"{name}-{role}", task.integer("replicas"), pod, template.path, True, size)


def _kubeflow_roles(job: Fields, key: str) -> dict[str, Fields]:
    listed = job.child("spec").child(key)
    if not listed.raw:
        raise job.child("spec").error(key, "is missing")
    names = Fields({key: list(listed.raw)}, "spec").texts(key)
    return {role.lower(): listed.child(role) for role in sorted(names) if listed.has(role)}


def _kubeflow_workload(job: Fields, name: str, replicas: list[Replicas], group: Raw) -> Workload:
    """Apply the run policy, whose fields override the `group`'s."""
    run_policy = job.child("spec").child("runPolicy")
    policy = run_policy.child("schedulingPolicy")
    overrides = {
        "queue": policy.text("queue"),
        "priorityClassName": policy.text("priorityClass"),
        "minResources": _written(read_units(policy, "minResources")),
    }
    if run_policy.flag("suspend"):
        return Workload([])
    spec = {**group, **{key: value for key, value in overrides.items() if value}}
    return Workload(replicas, _group(job, name, spec))


def _kubeflow_size(job: Fields, default: int, context: ReadContext) -> int:
    policy = job.child("spec").child("runPolicy").child("schedulingPolicy")
    context.warn(*misspellings(policy, _POLICY_KEYS))
    return policy.integer("minAvailable", default)


def _main_containers(role: Fields, amounts: Callable[[Container], Units]) -> Units:
    containers = read_containers(role.child("template").child("spec"))
    return total(amounts(container) for container in containers if not container.is_init)


def _mpi_job(job: Fields, name: str, context: ReadContext) -> Workload:
    spec, name = job.child("spec"), _short(name)
    roles = _kubeflow_roles(job, "mpiReplicaSpecs")
    if "launcher" not in roles or roles.keys() - {"launcher", "worker"}:
        raise spec.error("mpiReplicaSpecs", "must have a Launcher, and besides only a Worker")
    counts = {role: 1 if role == "launcher" else roles[role].integer("replicas") for role in roles}
    waits = spec.text("launcherCreationPolicy") == "WaitForWorkersReady"
    if waits:
        context.warn("A launcher that waits for its workers needs a live cluster; it stays gated")
    replicas, offers, class_name = [], [], ""
    for role in sorted(roles):
        template = roles[role].child("template")
        pod = _pod(
            job,
            template,
            labels={KUBEFLOW_NAME_KEY: name, "training.kubeflow.org/job-role": role},
            annotations={},
            defaults={"schedulerName": context.scheduler_name},
            gate="WaitForWorkersReady" if waits and role == "launcher" else "",
        )
        replicas.append(
            Replicas(f"{name}-{role}", counts[role], pod, template.path, role == "worker")
        )
        offers.append(
            (_main_containers(roles[role], lambda container: container.filled), counts[role])
        )
        class_name = class_name or template.child("spec").text("priorityClassName")
    size = _kubeflow_size(job, sum(counts.values()), context)
    group = {
        "minMember": size,
        "minResources": _written(_first(size, offers)),
        "queue": job.child("metadata").child("annotations").text(QUEUE_KEY),
        "priorityClassName": class_name,
    }
    return _kubeflow_workload(job, name, replicas, group)


def _training_job(key: str) -> Callable[[Fields, str, ReadContext], Workload]:
    def expand(job: Fields, name: str, context: ReadContext) -> Workload:
        roles, name = _kubeflow_roles(job, key), _short(name)
        replicas, offers = [], []
        for role in sorted(roles, key=lambda role: _rank(roles[role].child("template"), context)):
            template, number = roles[role].child("template"), roles[role].integer("replicas", 1)
            pod = _pod(
                job,
                template,
                labels={KUBEFLOW_NAME_KEY: name, "training.kubeflow.org/replica-type": role},
                annotations={ROLE_KEY: role},
                defaults={"schedulerName": context.scheduler_name},
            )
            replicas.append(Replicas(f"{name}-{role}", number, pod, template.path))
            offers.append(
                (
                    _main_containers(
                        roles[role], lambda container: container.requests or container.limits
                    ),
                    number,
                )
            )
        size = _kubeflow_size(job, sum(each.number for each in replicas), context)
        group = {"minMember": size, "minResources": _written(_first(size, offers))}
        return _kubeflow_workload(job, name, replicas, group)

    return expand


def _plain(workload: Fields, kind: str, name: str, number: int, labels: Raw) -> Workload:
    """Pods whose group, unless they name one, follows from their owner."""
    template = workload.child("spec").child("template")
    pod = _pod(workload, template, labels=labels, annotations={}, defaults={})
    uid = workload.child("metadata").text("uid", f"{kind.lower()}-{name}")
    pod["metadata"]["ownerReferences"] = [
        {"kind": kind, "name": name, "uid": uid, "controller": True}
    ]
    return Workload([Replicas(name, number, pod, template.path)])


def _deployment(deployment: Fields, name: str, context: ReadContext) -> Workload:
    number = deployment.child("spec").integer("replicas", 1)
    return _plain(deployment, "Deployment", _short(name), number, {})


def _batch_job(job: Fields, name: str, context: ReadContext) -> Workload:
    spec, name = job.child("spec"), _short(name)
    number = spec.integer("parallelism", 1)
    if spec.has("completions"):
        left = spec.integer("completions") - job.child("status").integer("succeeded")
        number = max(0, min(number, left))
    labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
    return Workload([]) if spec.flag("suspend") else _plain(job, "Job", name, number, labels)


def in_group(pod: Raw, group: str) -> Raw:
    """`pod`, naming `group` as its PodGroup."""
    annotations = {**pod["metadata"]["annotations"], GROUP_KEY: group}
    return {**pod, "metadata": {**pod["metadata"], "annotations": annotations}}


EXPANDERS: dict[str, Callable[[Fields, str, ReadContext], Workload]] = {
    VOLCANO_JOB: _volcano_job,
    "MPIJob": _mpi_job,
    "PyTorchJob": _training_job("pytorchReplicaSpecs"),
    "TFJob": _training_job("tfReplicaSpecs"),
    "Deployment": _deployment,
    "Job": _batch_job,
}
