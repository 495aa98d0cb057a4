"""PodGroups, written or implied, as jobs."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from batchsched.formats.amounts import demand, quota_charges, read_units
from batchsched.formats.context import ReadContext, misspellings
from batchsched.formats.fields import INT32, Fields, as_integer
from batchsched.formats.placement import read_selector
from batchsched.formats.pods import COOLDOWN_KEY, PREEMPTABLE_KEY, is_preemptable
from batchsched.model import JobInfo, JobPhase, Resource, SubgroupPolicy, TaskInfo, Topology
from batchsched.model.duration import parse_duration
from batchsched.model.frozen import EMPTY, FrozenMap
from batchsched.model.info import DEFAULT_NAMESPACE, DEFAULT_QUEUE

QUEUE_KEY = "scheduling.volcano.sh/queue-name"
MIN_MEMBER_KEY = "scheduling.volcano.sh/group-min-member"
_BUDGET_KEYS = ("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable")
EVICTION_KEYS = (
    *(PREEMPTABLE_KEY, COOLDOWN_KEY, "volcano.sh/revocable-zone"),
    *_BUDGET_KEYS,
)

_SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")
_SPEC_KEYS = frozenset(
    {"minMember", "minTaskMember", "minResources", "queue", "priorityClassName"}
    | {"networkTopology", "subGroupPolicy", "scheduleTimeoutSeconds"}
)
_UNMODELLED_KEYS = (
    *("schedulingConstraints", "resourceClaims", "disruptionMode", "preemptionPolicy"),
    "parentCompositePodGroupName",
)
_PHASES = {phase.value: phase for phase in JobPhase} | {
    # Those of the coscheduling plugin's PodGroup.
    "PreScheduling": JobPhase.PENDING,
    "Scheduling": JobPhase.INQUEUE,
    "Scheduled": JobPhase.RUNNING,
    "Finished": JobPhase.COMPLETED,
    "Failed": JobPhase.COMPLETED,
}


class PodGroup(NamedTuple):
    """A job, and the names that its priority and queue were looked up by."""

    job: JobInfo
    class_name: str
    queue: str | None  # None once the API server has stored the group, and so fixed its queue

    def refreshed(self, context: ReadContext) -> "PodGroup":
        """The same, after a PriorityClass or Namespace has changed."""
        priority = context.classes.get(self.class_name, context.default_class).value
        queue = _queue(self.queue, self.job.namespace, context) if self.queue else self.job.queue
        if (priority, queue) == (self.job.priority, self.job.queue):
            return self
        return self._replace(job=attrs.evolve(self.job, priority=priority, queue=queue))


def _queue(stated: str, namespace: str, context: ReadContext) -> str:
    """The queue of a group that is yet to be created."""
    if stated == DEFAULT_QUEUE and namespace in context.namespace_queues:
        context.warn(
            "A Namespace's queue applies, as if Volcano's /podgroups/mutate webhook were on"
        )
        return context.namespace_queues[namespace]
    return context.share(stated)


def read_group(group: Fields, name: str, context: ReadContext) -> PodGroup:
    metadata, spec = group.child("metadata"), group.child("spec")
    if spec.has("schedulingPolicy"):
        spec = Fields(kubernetes_group_spec(spec, 1, context), spec.path)
    context.warn(*misspellings(spec, _SPEC_KEYS))
    uid = metadata.text("uid") or None
    namespace = context.share(metadata.text("namespace", DEFAULT_NAMESPACE))
    labels, annotations = context.labels(metadata), context.annotations(metadata)
    class_name, queue = spec.text("priorityClassName"), spec.text("queue", DEFAULT_QUEUE)
    minimum = quota_demand = None
    if spec.has("minResources"):
        content = (spec.raw["minResources"],)
        minimum, quota_demand = context.cached(content, _minimum, spec, context)
    job = JobInfo(
        context.share(name),
        queue=context.share(queue) if uid else _queue(queue, namespace, context),
        min_available=spec.integer("minMember"),
        role_minimums=_role_minimums(spec, context),
        min_resources=minimum,
        priority=context.priority_class(class_name).value,
        uid=uid,
        created=metadata.time("creationTimestamp"),
        phase=_PHASES[group.child("status").choice("phase", _PHASES, "Pending")],
        namespace=namespace,
        labels=labels,
        annotations=annotations,
        preemptable=is_preemptable(labels, annotations),
        topology=_topology(spec),
        subgroups=tuple(map(_subgroups, spec.children("subGroupPolicy"))),
        max_wait=_max_wait(annotations, context),
        quota_demand=quota_demand,
    )
    _check_budget(annotations, context)
    return PodGroup(job, class_name, None if uid else queue)


def kubernetes_group_spec(spec: Fields, default: int, context: ReadContext) -> dict[str, Any]:
    """A gang of Kubernetes' own, as the spec of Volcano's PodGroup. `default` is its size."""
    for key in _UNMODELLED_KEYS:
        if spec.raw.get(key):
            context.warn(f"{spec.place(key)} of Kubernetes' own gang is ignored")
    policy = spec.child("schedulingPolicy")
    size = policy.child("gang").integer("minCount", default) if policy.has("gang") else 1
    return {"minMember": size, "priorityClassName": spec.text("priorityClassName")}


def _check_budget(annotations: Mapping[str, str], context: ReadContext) -> None:
    for key in _BUDGET_KEYS:
        if annotations.get(key) and not re.fullmatch(r"[0-9]{1,18}%?", annotations[key]):
            context.warn(f"{key} is not a number or a percentage, so tdm evicts none of the job")


def _role_minimums(spec: Fields, context: ReadContext) -> Mapping[str, int]:
    if not spec.has("minTaskMember"):
        return EMPTY
    roles = Fields(spec.table("minTaskMember"), spec.place("minTaskMember"))
    return context.share(FrozenMap((role, roles.integer(role)) for role in roles.raw))


def _minimum(spec: Fields, context: ReadContext) -> tuple[Resource, Resource | None]:
    listed = read_units(spec, "minResources", fractions=True)
    minimum = context.share(demand(listed))
    return minimum, None if listed == minimum.units else context.share(Resource.from_units(listed))


def _max_wait(annotations: Mapping[str, str], context: ReadContext) -> float | None:
    for key in _SLA_KEYS:
        if key in annotations:
            if seconds := parse_duration(annotations[key]):
                return seconds
            context.warn(f"{key} is not a positive duration such as '1h30m', and is ignored")
    return None


def _topology(parent: Fields) -> Topology | None:
    if not parent.has("networkTopology"):
        return None
    rule = parent.child("networkTopology")
    tier: int | str | None = rule.text("highestTierName") or None
    if rule.has("highestTierAllowed"):
        if tier is not None:
            raise rule.error("highestTierName", "give either this or highestTierAllowed, not both")
        tier = rule.integer("highestTierAllowed")
    return Topology(tier, required=rule.choice("mode", ("hard", "soft"), "hard") == "hard")


def _subgroups(policy: Fields) -> SubgroupPolicy:
    return SubgroupPolicy(
        policy.required("name"),
        keys=policy.texts("matchLabelKeys"),
        selector=read_selector(policy, "labelSelector"),
        size=policy.integer("subGroupSize", 1, low=1),
        min_subgroups=policy.integer("minSubGroups"),
        topology=_topology(policy),
    )


def implied_pod_group(
    task: TaskInfo, pod: Fields, owner: Mapping[str, str], placed: bool, context: ReadContext
) -> PodGroup:
    """The group that Volcano's controller makes for a pod that names none.

    `owner` holds the annotations of the pod's controller, and `placed` says if a member has a node.
    """
    if pod.child("spec").has("workloadRef") and not (context.is_volcano or MIN_MEMBER_KEY in owner):
        context.warn("The Workload that workloadRef names was not read, so the pods are no gang")
    size = as_integer(owner.get(MIN_MEMBER_KEY))
    size = size if size is not None and 0 <= size <= INT32 else 1
    inherited = {key: value for key, value in owner.items() if "volcano.sh/" in key}
    inherited |= {key: task.annotations[key] for key in EVICTION_KEYS if key in task.annotations}
    annotations = context.share(FrozenMap(inherited))
    labels = context.share(
        FrozenMap(label for label in task.labels.items() if label[0] in EVICTION_KEYS)
    )
    _check_budget(annotations, context)
    queue = pod.child("metadata").child("annotations").text(QUEUE_KEY, DEFAULT_QUEUE)
    if QUEUE_KEY in owner and owner[QUEUE_KEY] != queue:
        context.warn(f"{QUEUE_KEY} chooses a queue only on the pod template, not on the owner")
    class_name = pod.child("spec").text("priorityClassName")
    charged = quota_charges(task.requests.units, task.limits.units)
    job = JobInfo(
        task.job or task.name,
        queue=_queue(queue, task.namespace, context),
        min_available=size,
        min_resources=context.share(task.requests * size),
        priority=context.priority_class(class_name).value,
        created=task.created,
        phase=JobPhase.RUNNING if placed else JobPhase.PENDING,
        namespace=task.namespace,
        labels=labels,
        annotations=annotations,
        preemptable=is_preemptable(labels, annotations),
        topology=_annotated_topology(task.annotations, context),
        max_wait=_max_wait(annotations, context),
        quota_demand=context.share(Resource.from_units(charged) * size),
    )
    return PodGroup(job, class_name, queue)


def _annotated_topology(annotations: Mapping[str, str], context: ReadContext) -> Topology | None:
    mode = annotations.get("volcano.sh/network-topology-mode")
    tier = annotations.get("volcano.sh/network-topology-highest-tier")
    if mode is None and tier is None:
        return None
    if tier is not None and as_integer(tier) is None:
        context.warn("volcano.sh/network-topology-highest-tier is not a number, and is ignored")
    return Topology(as_integer(tier), required=(mode or "").lower() != "soft")
