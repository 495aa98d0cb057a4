"""Which kinds of object are read, what each is called, and where it came from."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from batchsched.errors import InputError
from batchsched.formats import limits, objects
from batchsched.formats.claims.kinds import CLAIM_KINDS
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields, Raw, describe, printable
from batchsched.formats.groups import QUEUE_KEY
from batchsched.formats.packed import Packed
from batchsched.model import Info
from batchsched.model.info import DEFAULT_NAMESPACE

VOLCANO_JOB = "Volcano Job"
VOLCANO_CRON_JOB = "Volcano CronJob"
VOLCANO_KINDS = {VOLCANO_JOB: "Job", VOLCANO_CRON_JOB: "CronJob"}
"""Our names for those of Volcano's kinds that share their word with one of Kubernetes'."""

ONLY_OWNERS = ("ReplicaSet", "DaemonSet")
"""Not expanded: only their annotations are read, for the groups of their pods."""

BACKGROUND = (
    *("PriorityClass", "Namespace", "LimitRange", "RuntimeClass"),
    *("ClusterTrainingRuntime", "TrainingRuntime", "Workload"),
    *CLAIM_KINDS,
)
"""The kinds that also apply to objects that are read beside a dump."""

_VOLCANO = ("scheduling.volcano.sh", "scheduling.incubator.k8s.io", "scheduling.sigs.dev")
_KUBEFLOW = ("MPIJob", "PyTorchJob", "TFJob", "XGBoostJob", "JAXJob", "PaddleJob")
API_GROUPS = {
    **dict.fromkeys(("Pod", "Node", "Namespace", "ConfigMap", "ResourceQuota"), ("",)),
    "LimitRange": ("",),
    "RuntimeClass": ("node.k8s.io",),
    "PodGroup": (*_VOLCANO, "scheduling.x-k8s.io", "scheduling.sigs.k8s.io", "scheduling.k8s.io"),
    "Queue": _VOLCANO,
    "HyperNode": ("topology.volcano.sh",),
    "NodeShard": ("shard.volcano.sh",),
    **dict.fromkeys(("PriorityClass", "Workload"), ("scheduling.k8s.io",)),
    "PodDisruptionBudget": ("policy",),
    **dict.fromkeys(("Deployment", "StatefulSet", *ONLY_OWNERS), ("apps", "extensions")),
    **dict.fromkeys(("Job", "CronJob"), ("batch", "batch.volcano.sh")),
    **dict.fromkeys(_KUBEFLOW, ("kubeflow.org",)),
    **dict.fromkeys(
        ("TrainJob", "TrainingRuntime", "ClusterTrainingRuntime"), ("trainer.kubeflow.org",)
    ),
    **dict.fromkeys(("RayCluster", "RayJob", "RayService", "RayCronJob"), ("ray.io",)),
    "JobSet": ("jobset.x-k8s.io",),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io",),
    **dict.fromkeys(("SparkApplication", "ScheduledSparkApplication"), ("sparkoperator.k8s.io",)),
    **{kind: (known.group,) for kind, known in CLAIM_KINDS.items()},
}
"""Each kind that is read, with the API groups in which it is."""

_SPELLINGS = {kind.lower(): kind for kind in API_GROUPS}
_NAME = re.compile(r"[A-Za-z0-9_.:-]+")
_VARIABLE = re.compile(r"\$[{(]?[A-Za-z_]")
_CLUSTER_WIDE = frozenset(
    {"Node", "Namespace", "Queue", "HyperNode", "PriorityClass"}
    | {"RuntimeClass", "ClusterTrainingRuntime", "NodeShard"}
    | {kind for kind, known in CLAIM_KINDS.items() if not known.namespaced}
)
_WORKLOAD_WORD = re.compile(r"(?:Job|JobSet|JobFlow|Workflow|Deployment|SparkApplication)(?:\.|$)")
_POD_KEYS = frozenset({"containers", "container", "image", "podSpec", "podTemplate"})
_NOT_WORKLOADS = ("CustomResourceDefinition", "Template", "Runtime", "Policy", "Config")

READERS: dict[str, Callable[[Fields, str, ReadContext], Info]] = {
    "Namespace": objects.read_namespace,
    "Node": objects.read_node,
    "HyperNode": objects.read_hypernode,
    "Queue": objects.read_queue,
    "ResourceQuota": objects.read_quota,
    "PodDisruptionBudget": objects.read_budget,
}
"""The kinds that become one value each, whatever else the cluster holds."""


class Origin(NamedTuple):
    """A file; for something that a workload expanded to, also that workload and the place in it."""

    source: str = ""
    subject: str = ""
    path: str = ""

    def locate(self, error: InputError, subject: str) -> InputError:
        """`error`, saying where it arose."""
        advice = "; if this is a template, fill it in first" * bool(_VARIABLE.search(error.problem))
        return type(error)(
            printable(error.problem if advice in error.problem else error.problem + advice),
            source=printable(self.source),
            subject=printable(self.subject or subject),
            field=printable(error.field),
        )


def kind_of(item: Fields, implied: str = "", *, for_volcano: bool = False) -> tuple[str, bool]:
    """An object's kind, and whether it is read: other projects use the same words for theirs."""
    kind, version = item.text("kind", implied), item.text("apiVersion")
    if not kind:
        if "tiers" in item.raw or "actions" in item.raw:
            raise InputError("this is a scheduler configuration, not a Kubernetes object")
        raise item.error("kind", "is missing, so this is not a Kubernetes object")
    group = version.rpartition("/")[0]
    if kind not in API_GROUPS:
        if meant := _SPELLINGS.get(kind.lower()):
            raise item.error("kind", f"unknown kind {kind!r}; did you mean {meant!r}?")
        if not (kind.isascii() and kind.isalnum()):
            raise item.error("kind", f"{kind!r:.60} is not a word of ASCII letters and digits")
        if kind.lower().endswith("list") and isinstance(item.raw.get("items"), list | tuple):
            raise item.error("kind", f"unknown kind {kind!r}; a list's kind ends in 'List'")
        return kind, False
    if group and group not in (
        _VOLCANO if for_volcano and kind == "PodGroup" else API_GROUPS[kind]
    ):
        return f"{kind}.{group}", False
    if kind == "Job" and (group == "batch.volcano.sh" or item.child("spec").has("tasks")):
        return VOLCANO_JOB, True
    if kind == "CronJob" and group == "batch.volcano.sh":
        return VOLCANO_CRON_JOB, True
    return kind, True


def owner_kind(reference: Fields) -> str:
    """The kind in an owner reference, as `kind_of` would name it."""
    kind, group = reference.text("kind"), reference.text("apiVersion").rpartition("/")[0]
    if group == "batch.volcano.sh" and kind in VOLCANO_KINDS.values():
        return f"Volcano {kind}"
    return f"{kind}.{group}" if group and group not in API_GROUPS.get(kind, (group,)) else kind


def looks_like_workload(kind: str, item: Fields) -> bool:
    """Whether an object that is not expanded would make pods, to judge by its kind or its spec."""
    spec = item.raw.get("spec")
    if not isinstance(spec, Mapping) or kind.partition(".")[0].endswith(_NOT_WORKLOADS):
        return False
    if spec.get("replicas") in (0, "0"):
        return False
    pending: list[object] = [spec]
    for _ in range(limits.MAX_SEARCHED):
        if not pending:
            break
        if isinstance(value := pending.pop(), Mapping):
            if not _POD_KEYS.isdisjoint(value):
                return True
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
    return _WORKLOAD_WORD.search(kind) is not None


def name_of(kind: str, item: Fields) -> str:
    metadata = item.child("metadata")
    name = metadata.text("name") or metadata.text("generateName").rstrip("-")
    if not name:
        raise metadata.error("name", "is missing")
    namespace = metadata.text("namespace", DEFAULT_NAMESPACE)
    if not _NAME.fullmatch(name + namespace):
        key, text = ("namespace", namespace) if _NAME.fullmatch(name) else ("name", name)
        raise metadata.error(key, f"{text!r:.60} may hold only ASCII letters, digits and -._:")
    return name if kind in _CLUSTER_WIDE else f"{namespace}/{name}"


def unwrap(document: object) -> Iterator[tuple[Raw, str, str]]:
    """The objects in a document or its lists, each with the kind that they imply and its place."""
    pending = [(document, "", "")]
    while pending:
        value, implied, place = pending.pop()
        if isinstance(value, list | tuple):
            items = value
        elif type(value) is Packed:
            yield value, implied, place
            continue
        elif value is None or value == {}:
            continue
        elif not isinstance(value, dict) and not hasattr(value, "keys"):
            problem = f"expected a Kubernetes object, got {describe(value)}"
            raise InputError(problem, field=place)
        elif (listed := Fields(value, place)).text("kind").endswith("List") or (
            "items" in listed.raw and not listed.has("kind")
        ):
            items, place = listed.sequence("items"), listed.place("items")
            implied = listed.text("kind").removesuffix("List")
        else:
            yield listed.raw, implied, place
            continue
        if len(place) > 1000:
            raise InputError("lists are nested too deeply")
        for index, item in enumerate(items):
            if type(item) is Packed or (
                type(item) is dict and "metadata" in item and "items" not in item
            ):
                yield item, implied, f"{place}[{index}]"
            else:
                pending.append((item, implied, f"{place}[{index}]"))


def update_context(kind: str, name: str, item: Fields | None, context: ReadContext) -> None:
    """Keep what a PriorityClass or Namespace means for other objects; for None, drop it."""
    if kind == "PriorityClass":
        context.set_class(name, objects.read_priority_class(item) if item else None)
    elif item and (queue := item.child("metadata").child("annotations").text(QUEUE_KEY)):
        context.namespace_queues[name] = queue
    else:
        context.namespace_queues.pop(name, None)
