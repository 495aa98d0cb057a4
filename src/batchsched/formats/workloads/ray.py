"""KubeRay's clusters, and the jobs and services that each make one."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.formats.amounts import Units, read_units
from batchsched.formats.fields import INT32, Fields, Raw
from batchsched.formats.pods import ROLE_KEY
from batchsched.formats.workloads.description import (
    Gang,
    Labels,
    Replicas,
    Workload,
    main_containers,
    sidecar,
    sum_of,
)

CLUSTER_KEY = "ray.io/cluster"

_QUEUE_KEY = "volcano.sh/queue-name"
_CLASS_KEY = "ray.io/priority-class-name"
_MODE_KEY = "volcano.sh/network-topology-mode"
_TIER_KEY = "volcano.sh/network-topology-highest-tier-allowed"
_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
_AUTOSCALER = sidecar("autoscaler", {"cpu": "500m", "memory": "512Mi"})
_WAIT_FOR_HEAD = sidecar("wait-gcs-ready", {"cpu": "200m", "memory": "256Mi"})
_SUBMITTER = sidecar(
    "ray-job-submitter", {"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"}
)


def cluster(workload: Workload) -> Iterator[Gang]:
    if workload.unless_suspended():
        yield _gang(workload, workload.spec)


def service(workload: Workload) -> Iterator[Gang]:
    spec = workload.spec.required_child("rayClusterConfig")
    if workload.unless_suspended(spec):
        yield _gang(workload, spec)


def job(workload: Workload) -> Iterator[Gang]:
    """The submitter counts for admission, but not for the gang: it comes once that is ready."""
    spec = workload.spec
    if spec.table("clusterSelector"):
        workload.context.warn("A RayJob with a clusterSelector runs in that RayCluster's pods")
        return
    if not workload.unless_suspended():
        return
    cluster_spec = spec.required_child("rayClusterSpec")
    template = Fields({"spec": {"containers": [_SUBMITTER]}})
    match spec.choice("submissionMode", _MODES, "K8sJobMode"):
        case "SidecarMode":
            yield _gang(workload, cluster_spec, _requests(template), [_SUBMITTER])
        case "K8sJobMode":
            if spec.has("submitterPodTemplate"):
                template = spec.child("submitterPodTemplate")
            gang = _gang(workload, cluster_spec, _requests(template))
            submitter = Replicas(
                f"{workload.name}-submitter",
                1,
                template,
                numbered=False,
                annotations={ROLE_KEY: "submittergroup"},
                overrides={"schedulerName": workload.context.scheduler_name},
                waits_for="the RayCluster",
            )
            yield attrs.evolve(gang, replicas=[*gang.replicas, submitter])
        case _:
            yield _gang(workload, cluster_spec)


def _gang(
    workload: Workload, spec: Fields, submitter: Units | None = None, sidecars: Sequence[Raw] = ()
) -> Gang:
    scales = spec.flag("enableInTreeAutoscaling")
    if scales:
        sidecars = [*sidecars, _autoscaler(spec.child("autoscalerOptions"))]
    head = _pods(workload, spec.required_child("headGroupSpec"), "head", "headgroup")
    replicas = [attrs.evolve(head, numbered=False, additions={"containers": sidecars})]
    size, offers = 1, [(_requests(head.template), 1), (submitter or {}, 1)]
    for group in spec.children("workerGroupSpecs"):
        if group.flag("suspend"):
            continue
        hosts = group.integer("numOfHosts", 1)
        stated, least = group.integer("replicas"), group.integer("minReplicas")
        if least > (most := group.integer("maxReplicas", INT32)):
            raise group.error("minReplicas", f"is {least}, but maxReplicas is {most}")
        number = min(max(stated, least), most)
        size += hosts * (least if scales else number)
        # For admission, KubeRay takes `replicas` as written, even if that is out of bounds.
        offers.append((_requests(group.child("template")), hosts * (least if scales else stated)))
        replicas.append(_workers(workload, group, number, hosts))
    labels = workload.metadata.child("labels")
    group_spec = {
        "minMember": size,
        "minResources": sum_of(offers),
        "queue": labels.text(_QUEUE_KEY),
        "priorityClassName": labels.text(_CLASS_KEY),
        "networkTopology": _topology(labels),
    }
    name = f"ray-{workload.name}-pg"
    return Gang(name, replicas, group=group_spec, annotations=workload.annotations)


def _pods(workload: Workload, group: Fields, node_type: str, group_name: str) -> Replicas:
    name, template = workload.name, group.child("template")
    labels = {
        "app.kubernetes.io/name": "kuberay",
        "app.kubernetes.io/created-by": "kuberay-operator",
        "ray.io/identifier": f"{name}-{node_type}",
        "ray.io/is-ray-node": "yes",
        **template.child("metadata").table("labels"),
        **group.table("labels"),
        **{key: value for key, value in workload.labels.items() if key in (_QUEUE_KEY, _CLASS_KEY)},
        CLUSTER_KEY: name,
        "ray.io/node-type": node_type,
        "ray.io/group": group_name,
    }
    return Replicas(
        f"{name}-head" if node_type == "head" else f"{name}-{group_name}-worker",
        1,
        template,
        labels=labels,
        annotations={ROLE_KEY: group_name},
        overrides={"schedulerName": workload.context.scheduler_name},
        ports={"metrics": 8080},
    )


def _workers(workload: Workload, group: Fields, number: int, hosts: int) -> Replicas:
    name = group.required("groupName")

    def index_labels(index: int) -> Labels:
        replica, host = divmod(index, hosts)
        labels = {"ray.io/worker-group-replica-index": str(replica)}
        if hosts > 1:
            labels["ray.io/worker-group-replica-name"] = f"{name}-{replica}"
            labels["ray.io/replica-host-index"] = str(host)
        return labels

    return attrs.evolve(
        _pods(workload, group, "worker", name),
        number=number * hosts,
        index_labels=index_labels,
        additions={"initContainers": [_WAIT_FOR_HEAD]},
    )


def _autoscaler(options: Fields) -> Raw:
    if not options.has("resources"):
        return _AUTOSCALER
    for key in ("requests", "limits"):
        read_units(options.child("resources"), key)  # so that an error names this place
    return {**_AUTOSCALER, "resources": options.raw["resources"]}


def _requests(template: Fields) -> Units:
    return main_containers(template, lambda container: container.filled)


def _topology(labels: Fields) -> Raw | None:
    if not labels.has(_MODE_KEY):
        return None
    tier = labels.integer(_TIER_KEY) if labels.has(_TIER_KEY) else None
    return {"mode": labels.choice(_MODE_KEY, ("hard", "soft")), "highestTierAllowed": tier}
