"""Pods, as tasks.

A dump holds many pods and few kinds of pod. Each part of a pod is therefore looked up by its raw
content before it is parsed, which also makes equal parts of different tasks the same object.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchsched.formats.amounts import pod_amounts, read_containers, resize_is_infeasible
from batchsched.formats.claims.volumes import IN_TREE_NOTE, has_in_tree_volumes
from batchsched.formats.context import SYSTEM_CLASSES, ReadContext, misspellings
from batchsched.formats.devices import card_requests, held_cards
from batchsched.formats.fields import INT32, Fields, Raw, as_integer
from batchsched.formats.placement import read_constraints
from batchsched.model import CardRequest, Constraint, Resource, TaskInfo, TaskPhase
from batchsched.model.duration import parse_duration
from batchsched.model.info import DEFAULT_NAMESPACE

GROUP_KEY = "scheduling.k8s.io/group-name"
GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
ROLE_KEY = "volcano.sh/task-spec"
PREEMPTABLE_KEY = "volcano.sh/preemptable"
COOLDOWN_KEY = "volcano.sh/cooldown-time"
NUMA_KEY = "volcano.sh/numa-topology-policy"
DEFAULT_SCHEDULER = "default-scheduler"

_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})
_ACTIVE = TaskPhase.ACTIVE
_PHASES = {
    "Pending": _ACTIVE,
    "Running": _ACTIVE,
    "Succeeded": TaskPhase.SUCCEEDED,
    "Failed": TaskPhase.FAILED,
}
_CACHED_SPEC_KEYS = (
    *("affinity", "hostNetwork", "nodeSelector", "overhead", "preemptionPolicy", "priority"),
    *("priorityClassName", "resources", "schedulerName", "schedulingGates", "tolerations"),
    "topologySpreadConstraints",
)
_SPEC_KEYS = frozenset({*_CACHED_SPEC_KEYS, "containers", "initContainers", "nodeName"})
_SPEC_KEYS |= {"dnsPolicy", "enableServiceLinks", "restartPolicy", "securityContext", "volumes"}
_SPEC_KEYS |= {"serviceAccount", "serviceAccountName", "terminationGracePeriodSeconds"}
_SPEC_KEYS |= {"runtimeClassName", "schedulingGroup", "workloadRef"}
_CONTAINER_KEYS = ("name", "image", "ports", "resources", "restartPolicy")
_CONTAINER_WORDS = frozenset({"name", "image", "ports", "resources"})
_REPORT_KEYS = ("name", "resources", "allocatedResources")
_RESOURCES_KEYS = frozenset({"requests", "limits", "claims"})
_SPREAD_OWNERS = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


class _PodMetadata(NamedTuple):
    """What a pod's labels and annotations say."""

    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    role: str
    priority: int | None
    preemptable: bool
    cooldown: float
    notes: list[str]


class _PodSpec(NamedTuple):
    """What a pod's spec says, but for its node."""

    requests: Resource
    limits: Resource
    nominal: Resource | None
    constraints: tuple[Constraint, ...]
    reads_labels: bool
    card_requests: tuple[CardRequest, ...]
    images: tuple[str, ...]
    gates: tuple[str, ...]
    managed: bool
    priority: int | None
    class_name: str
    policy: str
    notes: list[str]


def is_preemptable(labels: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
    return annotations.get(PREEMPTABLE_KEY, labels.get(PREEMPTABLE_KEY, "true")) in _TRUE


def controller(metadata: Fields) -> Fields | None:
    """The reference to the object that controls this one."""
    for reference in metadata.children("ownerReferences"):
        if reference.flag("controller"):
            return reference
    return None


def owner_of(metadata: Fields) -> str:
    """The workload that made an object, as `Kind/name`. A Deployment stands for its ReplicaSets."""
    reference = controller(metadata)
    if reference is None:
        return ""
    kind, name = reference.text("kind"), reference.text("name")
    if kind == "Job" and reference.text("apiVersion").startswith("batch.volcano.sh/"):
        return f"Volcano Job/{name}"
    if kind == "ReplicaSet" and (suffix := metadata.child("labels").text("pod-template-hash")):
        return f"Deployment/{name.removesuffix(f'-{suffix}')}"
    return f"{kind}/{name}"


def named_group(metadata: Fields, spec: Fields, context: ReadContext) -> str:
    """The PodGroup that a pod says that it belongs to, if any."""
    named = metadata.child("annotations").text(GROUP_KEY)
    if named or context.is_volcano:
        return named
    named = spec.child("schedulingGroup").text("podGroupName")
    return named or metadata.child("labels").text(GROUP_LABEL)


def implied_group_name(metadata: Fields, spec: Fields, context: ReadContext) -> str:
    """The name of the group of a pod that names no PodGroup: the one that Volcano would make."""
    if spec.has("workloadRef") and not context.is_volcano:  # Kubernetes 1.35 has no PodGroups
        parts = map(spec.child("workloadRef").text, ("name", "podGroup", "podGroupReplicaKey"))
        return ".".join(filter(None, parts))
    owner = controller(metadata) or metadata
    return f"podgroup-{owner.text('uid') or owner.text('name')}"


def read_pod(pod: Fields, name: str, context: ReadContext) -> tuple[TaskInfo, bool]:
    """The task, and whether its job is one that no PodGroup was named for."""
    metadata, spec, status = pod.child("metadata"), pod.child("spec"), pod.child("status")
    share = context.share
    described = context.cached(_metadata_cache_key(metadata.raw), _read_metadata, metadata, context)
    parsed = context.cached(_spec_cache_key(spec, status), _read_spec, spec, status, context)
    namespace = metadata.text("namespace", DEFAULT_NAMESPACE)
    node = spec.text("nodeName")
    stated_phase = status.text("phase", "Pending")
    phase = _PHASES.get(stated_phase, TaskPhase.UNKNOWN)
    if phase is _ACTIVE and metadata.raw.get("deletionTimestamp"):
        phase = TaskPhase.TERMINATING

    job, is_implied = None, False
    if parsed.managed:
        group = named_group(metadata, spec, context)
        job, is_implied = (
            share(f"{namespace}/{group or implied_group_name(metadata, spec, context)}"),
            not group,
        )
    priority, may_preempt = _priority(parsed, context)
    created = metadata.time("creationTimestamp")
    started, cooldown, cards = None, described.cooldown, None
    if node:
        started = _scheduled_at(status)
        if started is None or stated_phase != "Running":
            cooldown = 0
        if started is None:
            started = status.time("startTime") or created
        if parsed.card_requests and phase not in (TaskPhase.SUCCEEDED, TaskPhase.FAILED):
            cards = share(
                held_cards(parsed.card_requests[-1], described.annotations, node, context)
            )
    elif parsed.managed and phase is _ACTIVE:
        if notes := parsed.notes + _unmodelled_features(metadata, spec, described, context):
            context.warn(*notes)
    elif phase is _ACTIVE and metadata.child("annotations").has(GROUP_KEY):
        context.warn(f"Pods whose schedulerName is not {context.scheduler_name!r} are not placed")
    if described.notes and parsed.managed:
        context.warn(*described.notes)
    constraints = parsed.constraints
    if parsed.reads_labels:
        content = (_spec_cache_key(spec, status), dict(described.labels))
        constraints = context.cached(
            content, _constraints_for_labels, spec, described.labels, context
        )
    images = parsed.images
    if "volumes" in spec.raw:
        images = share(images + _volume_images(spec))

    task = TaskInfo(
        name,
        parsed.requests,
        job=job,
        uid=metadata.text("uid") or None,
        node=share(node) if node else None,
        phase=phase,
        priority=priority if described.priority is None else described.priority,
        role=described.role,
        namespace=share(namespace),
        labels=described.labels,
        annotations=described.annotations,
        constraints=constraints,
        created=created,
        started=started,
        nominated_node=None if node else status.text("nominatedNodeName") or None,
        managed=parsed.managed,
        gates=parsed.gates,
        preemptable=described.preemptable,
        may_preempt=may_preempt,
        critical=namespace == "kube-system" or parsed.class_name in SYSTEM_CLASSES,
        cooldown=cooldown,
        card_requests=parsed.card_requests,
        cards=cards or (),
        images=images,
        limits=parsed.limits,
        nominal=parsed.nominal,
        owner=share(owner_of(metadata)),
        deadline=spec.integer("activeDeadlineSeconds", high=2**63) or None,
    )
    return task, is_implied


def _priority(parsed: _PodSpec, context: ReadContext) -> tuple[int, bool]:
    """A pod's priority and whether it may evict, filled from its class as admission does."""
    if parsed.priority is not None:
        return parsed.priority, parsed.policy != "Never"
    known = context.priority_class(parsed.class_name if parsed.managed else "")
    return known.value, parsed.policy != "Never" if parsed.policy else known.may_preempt


def _scheduled_at(status: Fields) -> float | None:
    for condition in status.children("conditions"):
        if condition.raw.get("type") == "PodScheduled":
            is_true = condition.text("status").lower() == "true"
            return condition.time("lastTransitionTime") if is_true else None
    return None


def _metadata_cache_key(metadata: Raw) -> tuple[object, ...]:
    annotations = metadata.get("annotations")
    if type(annotations) is dict and GROUP_KEY in annotations:
        annotations = annotations.copy()
        del annotations[GROUP_KEY]
    return metadata.get("labels"), annotations


def _read_metadata(metadata: Fields, context: ReadContext) -> _PodMetadata:
    labels, annotations = context.labels(metadata), context.annotations(metadata, GROUP_KEY)
    priority = as_integer(annotations.get("volcano.sh/task-priority"))
    cooldown = parse_duration(labels.get(COOLDOWN_KEY, annotations.get(COOLDOWN_KEY, "0")))
    unreadable = f"{COOLDOWN_KEY} is not a duration such as '10m', and protects nothing"
    return _PodMetadata(
        labels,
        annotations,
        context.share(metadata.child("annotations").text(ROLE_KEY) or labels.get(ROLE_KEY, "")),
        priority if priority is not None and -INT32 - 1 <= priority <= INT32 else None,
        is_preemptable(labels, annotations),
        cooldown or 0,
        [unreadable] if cooldown is None else [],
    )


def _spec_cache_key(spec: Fields, status: Fields) -> tuple[object, ...]:
    """All that `_read_spec` looks at, without what differs from replica to replica."""
    raw = spec.raw
    content = [*map(raw.get, _CACHED_SPEC_KEYS), _only(raw.get("containers"), _CONTAINER_KEYS)]
    if "initContainers" in raw:
        content.append(_only(raw["initContainers"], _CONTAINER_KEYS))
    if "containerStatuses" in status.raw or "initContainerStatuses" in status.raw:
        for key in ("containerStatuses", "initContainerStatuses"):
            content.append(_only(status.raw.get(key), _REPORT_KEYS))
        content.append(resize_is_infeasible(status))
    return tuple(content)


def _only(items: Any, keys: tuple[str, ...]) -> object:
    try:
        return {0: [[*map(item.get, keys)] for item in items]} if type(items) is list else items
    except AttributeError:  # not a list of mappings: the parser will say so
        return items


def _read_spec(spec: Fields, status: Fields, context: ReadContext) -> _PodSpec:
    share = context.share
    containers = read_containers(spec)
    amounts = pod_amounts(spec, containers, status)
    notes = [f"The resource {name!r} has no domain, and is ignored" for name in amounts.uncounted]
    if not containers:
        notes.append("A pod without containers asks for nothing")
    if any(name.startswith("huawei.com/Ascend") for name in amounts.requests):
        notes.append("Ascend NPUs need vendor configuration, and are counted as plain resources")
    listed = spec.children("initContainers") + spec.children("containers")
    for container in listed:
        notes += misspellings(container.child("resources"), _RESOURCES_KEYS)
    gates = tuple(gate.required("name") for gate in spec.children("schedulingGates"))
    if "scheduling.volcano.sh/queue-allocation-gate" in gates:
        notes.append("Lifting the queue allocation gate needs a live cluster; the pod stays gated")
    rules = (spec.raw.get("affinity"), spec.raw.get("topologySpreadConstraints"))
    return _PodSpec(
        requests=share(amounts.requests),
        limits=share(amounts.limits),
        nominal=None if amounts.nominal is None else share(amounts.nominal),
        constraints=share(read_constraints(spec, {}, notes)),
        reads_labels="atchLabelKeys" in repr(rules),
        card_requests=share(card_requests(containers, notes)),
        images=share(
            tuple(
                image_name(container.text("image"))
                for container in listed
                if container.text("image")
            )
        ),
        gates=share(gates),
        managed=spec.text("schedulerName", DEFAULT_SCHEDULER) == context.scheduler_name,
        priority=spec.integer("priority", low=-INT32 - 1) if spec.has("priority") else None,
        class_name=spec.text("priorityClassName"),
        policy=spec.choice("preemptionPolicy", ("Never", "PreemptLowerPriority")),
        notes=notes,
    )


def _constraints_for_labels(
    spec: Fields, labels: Mapping[str, str], context: ReadContext
) -> tuple[Constraint, ...]:
    return context.share(read_constraints(spec, labels, []))


def image_name(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _volume_images(spec: Fields) -> tuple[str, ...]:
    volumes = [volume.child("image") for volume in spec.children("volumes") if volume.has("image")]
    return tuple(image_name(volume.required("reference")) for volume in volumes)


def _unmodelled_features(
    metadata: Fields, spec: Fields, described: _PodMetadata, context: ReadContext
) -> list[str]:
    """What could keep a waiting pod off a node in a real cluster, and cannot be seen here."""
    found = misspellings(spec, _SPEC_KEYS)
    for index, container in enumerate(spec.raw.get("containers") or ()):
        if container and not container.keys() <= _CONTAINER_WORDS:
            place = spec.place(f"containers[{index}]")
            found += misspellings(Fields(container, place), _CONTAINER_WORDS)
    found += [IN_TREE_NOTE] * has_in_tree_volumes(spec)
    if described.annotations.get(NUMA_KEY, "none") != "none":
        found.append("NUMA policies need a live cluster, and are ignored")
    if context.is_volcano and not named_group(metadata, spec, context):
        others = [key for key in ("schedulingGroup", "workloadRef") if spec.has(key)]
        others += [GROUP_LABEL] * (GROUP_LABEL in described.labels)
        found += [f"Volcano does not read the gang that {key} names" for key in others]
    owner = controller(metadata)
    if owner and owner.text("kind") in _SPREAD_OWNERS and not spec.has("topologySpreadConstraints"):
        found.append("The default spreading of replicas needs a live cluster, and is not scored")
    return found
