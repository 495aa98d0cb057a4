"""PodGroups, written or implied, as jobs."""

from collections.abc import Mapping
from typing import NamedTuple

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
EVICTION_KEYS = (
    *(PREEMPTABLE_KEY, COOLDOWN_KEY, "volcano.sh/revocable-zone"),
    *("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"),
)

_SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")
_SPEC_KEYS = frozenset(
    {"minMember", "minTaskMember", "minResources", "queue", "priorityClassName"}
    | {"networkTopology", "subGroupPolicy", "scheduleTimeoutSeconds"}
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
    queue: str

    def refreshed(self, context: ReadContext) -> "PodGroup":
        """The same, after a PriorityClass or Namespace has changed."""
        priority = context.classes.get(self.class_name, context.default_class).value
        queue = _queue(self.queue, self.job.namespace, context)
        if (priority, queue) == (self.job.priority, self.job.queue):
            return self
        return self._replace(job=attrs.evolve(self.job, priority=priority, queue=queue))


def _queue(stated: str, namespace: str, context: ReadContext) -> str:
    if stated == DEFAULT_QUEUE:
        return context.namespace_queues.get(namespace, DEFAULT_QUEUE)
    return context.share(stated)


def read_group(group: Fields, name: str, context: ReadContext) -> PodGroup:
    metadata, spec = group.child("metadata"), group.child("spec")
    context.warn(*misspellings(spec, _SPEC_KEYS))
    namespace = context.share(metadata.text("namespace", DEFAULT_NAMESPACE))
    labels, annotations = context.labels(metadata), context.annotations(metadata)
    class_name, queue = spec.text("priorityClassName"), spec.text("queue", DEFAULT_QUEUE)
    minimum = quota_demand = None
    if spec.has("minResources"):
        content = (spec.raw["minResources"],)
        minimum, quota_demand = context.cached(content, _minimum, spec, context)
    job = JobInfo(
        context.share(name),
        queue=_queue(queue, namespace, context),
        min_available=spec.integer("minMember"),
        role_minimums=_role_minimums(spec, context),
        min_resources=minimum,
        priority=context.priority_class(class_name).value,
        uid=metadata.text("uid") or None,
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
    return PodGroup(job, class_name, queue)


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
    size = as_integer(owner.get("scheduling.volcano.sh/group-min-member"))
    size = size if size is not None and 0 <= size <= INT32 else 1
    inherited = {key: value for key, value in owner.items() if "volcano.sh/" in key}
    inherited |= {key: task.annotations[key] for key in EVICTION_KEYS if key in task.annotations}
    annotations = context.share(FrozenMap(inherited))
    labels = context.share(
        FrozenMap(label for label in task.labels.items() if label[0] in EVICTION_KEYS)
    )
    marks = pod.child("metadata").child("annotations")
    queue = marks.text(QUEUE_KEY) or Fields(owner).text(QUEUE_KEY, DEFAULT_QUEUE)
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
