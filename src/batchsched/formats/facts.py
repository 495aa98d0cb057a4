"""What a dump says beyond the model. No decision rests on it, but an answer to an operator does."""

from collections.abc import Iterator

import attrs

from batchsched.formats.context import SYSTEM_CLASSES, ReadContext
from batchsched.formats.fields import Fields
from batchsched.formats.inventory import Inventory, Manifest
from batchsched.formats.kinds import ONLY_OWNERS, VOLCANO_JOB, looks_like_workload
from batchsched.formats.ownership import workloads_of
from batchsched.formats.pods import owner_of, read_pod
from batchsched.formats.workloads import WORKLOADS
from batchsched.model import Info, NodeInfo, TaskInfo
from batchsched.model.duration import parse_duration

KUEUE = "kueue.x-k8s.io/"
KUEUE_QUEUE = f"{KUEUE}queue-name"

_KAI = "KAI Scheduler or Run:ai manages these; its queues, gangs and GPU fractions are not modelled"
_KUEUE = "Kueue manages these; its quotas and admission are not modelled, and it may hold them"
_HAMI = "HAMi manages these; its shares of GPU memory and cores are not modelled"
_KEY_SIGNS = (
    (_KAI, ("kai.scheduler/", "runai/", "gpu-fraction", "gpu-memory")),
    (_KUEUE, (KUEUE,)),
    (_HAMI, ("hami.io/", "nvidia.com/gpumem", "nvidia.com/gpucores")),
)
_KIND_SIGNS = {
    **dict.fromkeys(("Queue.scheduling.run.ai", "PodGroup.scheduling.run.ai"), _KAI),
    **dict.fromkeys(("ClusterQueue", "LocalQueue", "Workload.kueue.x-k8s.io"), _KUEUE),
}
_SCHEDULER_SIGNS = {"kai-scheduler": _KAI, "runai-scheduler": _KAI, "hami-scheduler": _HAMI}


@attrs.define
class Facts:
    """Each is by the full name of its object.

    Attributes:
        pod_verdicts: Why the cluster's own scheduler did not place a pod, by its condition.
        group_verdicts: The same for a PodGroup.
        group_owners: The name of the workload that made a PodGroup.
        start_times: A pod's `status.startTime`, where that is not when it was scheduled.
        estimates: The seconds that a job is stated to run for, by its workload.
        suspended: The kind of each suspended workload, and its queue in Kueue if it has one.
        workloads: The namespace and `Kind/name` of each workload that is understood.
        unread_workloads: Those that are not, or that are never expanded.
        daemon_sets: A task for the template of each DaemonSet.
        nodes: Those that the input states. A dump read beside another may also change that one's.
        not_ready: The nodes whose condition Ready is not true.
        scoped_quotas: The quotas that cover only some of their namespace's pods.
        warnings: The dump's, with every object named.
    """

    pod_verdicts: dict[str, str] = attrs.Factory(dict)
    group_verdicts: dict[str, str] = attrs.Factory(dict)
    group_owners: dict[str, str] = attrs.Factory(dict)
    start_times: dict[str, float] = attrs.Factory(dict)
    estimates: dict[str, float] = attrs.Factory(dict)
    suspended: dict[str, tuple[str, str]] = attrs.Factory(dict)
    workloads: list[tuple[str, str]] = attrs.Factory(list)
    unread_workloads: list[str] = attrs.Factory(list)
    daemon_sets: list[TaskInfo] = attrs.Factory(list)
    priority_classes: dict[str, int] = attrs.Factory(dict)
    nodes: set[str] = attrs.Factory(set)
    not_ready: set[str] = attrs.Factory(set)
    scoped_quotas: set[str] = attrs.Factory(set)
    warnings: tuple[str, ...] = ()

    def note_pod(self, pod: Fields, task: TaskInfo, context: ReadContext) -> None:
        name = task.name
        if pod.raw.get("status"):
            status = pod.child("status")
            if not task.node and (verdict := _condition(status, "PodScheduled", "false")):
                self.pod_verdicts[name] = verdict
            if (started := status.time("startTime")) not in (None, task.started):
                self.start_times[name] = started or 0
        if sign := _SCHEDULER_SIGNS.get(pod.child("spec").text("schedulerName")):
            context.warn(sign)

    def gather(self, inventory: Inventory, objects: list[Info]) -> None:
        """Note the facts of all but pods, and warn of the other systems that are at work."""
        classes = inventory.context.classes.items()
        self.priority_classes = {n: known.value for n, known in classes if n not in SYSTEM_CLASSES}
        for name, group in _each(inventory, "PodGroup"):
            if verdict := _group_verdict(group.child("status")):
                self.group_verdicts[name] = verdict
            if owner := owner_of(group.child("metadata")):
                self.group_owners[name] = owner.partition("/")[2]
        for name, node in _each(inventory, "Node"):
            self.nodes.add(name)
            if any(_condition(node.child("status"), "Ready", no) for no in ("false", "unknown")):
                self.not_ready.add(name)
        for name, quota in _each(inventory, "ResourceQuota"):
            if quota.child("spec").has("scopes") or quota.child("spec").has("scopeSelector"):
                self.scoped_quotas.add(name)
        self._gather_workloads(inventory, [one for one in objects if isinstance(one, TaskInfo)])
        self.daemon_sets = list(_daemon_sets(inventory))
        _warn_of_other_systems(inventory, objects)

    def _gather_workloads(self, inventory: Inventory, tasks: list[TaskInfo]) -> None:
        seconds = {}
        for kind in dict.fromkeys((*WORKLOADS, *inventory.unread_workloads)):
            for name, item in _each(inventory, kind):
                namespace, _, short = name.partition("/")
                if kind in WORKLOADS:
                    self.workloads.append((namespace, f"{kind}/{short}"))
                elif kind in ONLY_OWNERS or looks_like_workload(kind, item):
                    self.unread_workloads.append(f"{kind} {name}")
                spec, labels = item.child("spec"), item.child("metadata").child("labels")
                run_policy = spec.child("runPolicy") if kind in WORKLOADS else Fields({})
                if "true" in (str(part.raw.get("suspend")).lower() for part in (spec, run_policy)):
                    self.suspended[name] = kind, labels.text(KUEUE_QUEUE)
                if labels.has(KUEUE_QUEUE):
                    inventory.context.warn(_KUEUE)
                if kind in WORKLOADS and (stated := _run_time(kind, spec, inventory.context)):
                    seconds[namespace, f"{kind}/{short}"] = stated
        for task in tasks if seconds else ():
            for owner in workloads_of(task):
                if task.job and (stated := seconds.get((task.namespace, owner))):
                    self.estimates[task.job] = stated


def _each(inventory: Inventory, kind: str) -> Iterator[tuple[str, Fields]]:
    for name, manifest in inventory.manifests[kind].items():
        inventory.context.subject = f"{kind} {name}"
        yield name, Fields(manifest.raw)


def _condition(status: Fields, kind: str, state: str) -> str:
    """The message of the condition, or else its reason, if it is in that state."""
    for condition in status.children("conditions"):
        if condition.raw.get("type") == kind and condition.text("status").lower() == state:
            return " ".join(
                str(condition.raw.get("message") or condition.text("reason", kind)).split()
            )
    return ""


def _group_verdict(status: Fields) -> str:
    """Volcano leaves the condition on a group that has since started."""
    waits = status.text("phase", "Pending") in ("Pending", "Inqueue", "Unknown")
    return _condition(status, "Unschedulable", "true") if waits else ""


def _run_time(kind: str, spec: Fields, context: ReadContext) -> float | None:
    if kind == VOLCANO_JOB and (text := spec.text("runningEstimate")):
        if not (seconds := parse_duration(text)):
            context.warn("runningEstimate is not a positive duration such as '2h', and is ignored")
        return seconds
    deadlines = (
        part.integer("activeDeadlineSeconds", high=2**63)
        for part in (spec, spec.child("runPolicy"))
    )
    return next(filter(None, deadlines), None)


def _daemon_sets(inventory: Inventory) -> Iterator[TaskInfo]:
    for name, item in _each(inventory, "DaemonSet"):
        namespace, _, short = name.partition("/")
        template = item.child("spec").child("template")
        owner = {"kind": "DaemonSet", "name": short, "controller": True}
        metadata = {
            **template.child("metadata").raw,
            "namespace": namespace,
            "ownerReferences": [owner],
        }
        raw = {"metadata": metadata, "spec": {**template.child("spec").raw, "schedulerName": "-"}}
        origin = inventory.manifests["DaemonSet"][name].origin
        origin = origin._replace(subject=f"DaemonSet {name}", path=template.path)
        if template.child("spec").raw:
            yield inventory.read(Manifest("Pod", f"{name}:template", raw, origin), read_pod)[0]


def _warn_of_other_systems(inventory: Inventory, objects: list[Info]) -> None:
    context = inventory.context
    for kind, warning in _KIND_SIGNS.items():
        if count := inventory.skipped.get(kind):
            context.subject = f"{count} {kind}"
            context.warn(warning)
    signs: dict[int, list[str]] = {}  # pods of one kind share their tables
    for info in objects:
        if isinstance(info, TaskInfo | NodeInfo):
            is_pod = isinstance(info, TaskInfo)
            for keys in (info.labels, info.annotations, getattr(info, "requests", ())):
                if (found := signs.get(id(keys))) is None:
                    found = signs[id(keys)] = [
                        warning
                        for warning, starts in _KEY_SIGNS
                        if any(key.startswith(starts) for key in keys)
                    ]
                if found:
                    context.subject = f"{'Pod' if is_pod else 'Node'} {info.name}"
                    context.warn(*found)
