"""Adds to a dump the pods and PodGroups that the controllers of its workloads would make.

Each kind describes its gangs (see `workloads`). This module decides which workloads still need
pods, writes those as manifests and passes them through admission. From there on they are read like
any other pods, so an expanded workload and the same one in a live cluster cannot be read
differently.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from batchsched.errors import InputError
from batchsched.formats import limits
from batchsched.formats.admission import Admission
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.inventory import Inventory, Manifest
from batchsched.formats.kinds import API_GROUPS, VOLCANO_KINDS, Origin, looks_like_workload, name_of
from batchsched.formats.ownership import Ownership
from batchsched.formats.pods import DEFAULT_SCHEDULER, GROUP_KEY, named_group
from batchsched.formats.workloads import SCHEDULED, WORKLOADS
from batchsched.formats.workloads.description import Gang, Replicas, Workload
from batchsched.formats.workloads.templates import own_parts, shared_spec

_FINISHED = frozenset(
    {"complete", "completed", "completing", "succeeded", "failed", "validationfailed"}
    | {"aborted", "aborting", "terminated", "terminating", "submission_failed"}
)


def expand(inventory: Inventory, *, additions: bool) -> dict[str, Mapping[str, str]]:
    """Expand all workloads. They are `additions` if they are read beside the dump of a cluster.

    Returns the annotations that groups inherit from owners that are not in the input themselves.
    """
    if not (inventory.unread_workloads or any(inventory.manifests[kind] for kind in WORKLOADS)):
        return {}
    expander = _Expander(inventory, additions)
    for kind in WORKLOADS:
        expander.expand(kind)
    expander.name_the_rest()
    return expander.inherited


class _Expander:
    def __init__(self, inventory: Inventory, additions: bool):
        self.inherited: dict[str, Mapping[str, str]] = {}
        self._inventory = inventory
        self._context = inventory.context
        self._additions = additions
        self._ownership = Ownership(inventory)
        self._admission = Admission(inventory)
        self._real_pods = set(inventory.manifests["Pod"])
        self._room = limits.MAX_REPLICAS

    def expand(self, kind: str) -> None:
        def content(item: Fields, name: str, context: ReadContext) -> object:
            """What two copies of a workload must agree in, or None if it is left alone."""
            if not self._needs_pods(kind, name, item):
                return None
            metadata = item.child("metadata")
            return item.raw.get("spec"), metadata.table("labels"), context.annotations(metadata)

        def expand_one(item: Fields, name: str, context: ReadContext) -> None:
            workload = Workload.of(item, name.partition("/")[2], context, self._inventory.find)
            self._add(manifest, workload, list(self._counted(WORKLOADS[kind](workload))))

        for manifest, found in self._inventory.each(kind, content):
            if found is not None:
                self._inventory.read(manifest, expand_one)

    def name_the_rest(self) -> None:
        """Warn of the workloads that cannot be expanded, unless their pods speak for them."""
        for kind in self._inventory.unread_workloads:
            for name, manifest in self._inventory.manifests[kind].items():
                if (kind, name) in self._ownership.with_pods or self._ownership.is_owned(
                    kind, name
                ):
                    continue
                if looks_like_workload(kind, Fields(manifest.raw)):
                    self._context.subject = f"{kind} {name}"
                    self._context.warn(
                        "This kind of workload is not understood, so its pods are left out"
                    )

    def _needs_pods(self, kind: str, name: str, item: Fields) -> bool:
        if (kind, name) in self._ownership.with_pods or _is_over(item):
            return False
        if any(
            parent in WORKLOADS and parent not in SCHEDULED and parent != kind
            for parent, _ in self._ownership.parents(kind, name)
        ):
            return False  # they are made once, from the parent
        if kind in SCHEDULED and (kind, name) in self._ownership.with_children:
            return False  # its runs are in the input
        is_stored = item.child("metadata").has("resourceVersion") or item.child("status").raw
        if kind in SCHEDULED and is_stored and not self._additions:
            self._context.warn("A schedule that is already in the cluster adds no run of its own")
            return False
        return True

    def _counted(self, gangs: Iterable[Gang]) -> Iterator[Gang]:
        for gang in gangs:
            self._room -= max(1, sum(pods.number for pods in gang.replicas))
            if self._room < 0:
                problem = f"workloads expand to more than the limit of {limits.MAX_REPLICAS:,} pods"
                raise InputError(problem)
            yield gang

    def _add(self, manifest: Manifest, workload: Workload, gangs: list[Gang]) -> None:
        namespace = workload.namespace
        # Pods that were stripped of their owner still bear the names that it gave them.
        if any(
            (gang.group is not None or manifest.kind == "StatefulSet")
            and not self._real_pods.isdisjoint(itertools.islice(_names(namespace, pods), 1))
            for gang in gangs
            for pods in gang.replicas
        ):
            return
        existing = self._ownership.groups.get((manifest.kind, manifest.name))
        if len({gang.name for gang in gangs}) > 1 or manifest.kind in SCHEDULED:
            existing = None
        for gang in gangs:
            group = existing or self._add_group(manifest, workload, gang)
            owner = _owner_reference(manifest.kind, workload, gang)
            if gang.group is None:
                self.inherited[f"{namespace}/podgroup-{owner['uid']}"] = gang.annotations
            for pods in gang.replicas:
                self._add_pods(manifest, workload, pods, owner, group, gang.group is not None)

    def _add_group(self, manifest: Manifest, workload: Workload, gang: Gang) -> str:
        if gang.group is None:
            return ""
        metadata = _metadata(workload, gang.labels, gang.annotations) | {"name": gang.name}
        raw = {"metadata": metadata, "spec": gang.group}
        name, origin = name_of("PodGroup", Fields(raw)), _origin(manifest)
        made = Manifest("PodGroup", name, raw, origin)
        known = self._inventory.manifests["PodGroup"].setdefault(name, made).origin
        if known.subject not in ("", origin.subject):
            raise InputError(f"makes the PodGroup {name}, as {known.subject} does; rename one")
        return name

    def _add_pods(
        self,
        manifest: Manifest,
        workload: Workload,
        pods: Replicas,
        owner: Raw,
        group: str,
        must_join: bool,
    ) -> None:
        context, known = self._context, self._inventory.manifests["Pod"]
        if not pods.number:
            return
        spec = self._admission.admit(shared_spec(pods), workload.namespace)
        if spec.text("schedulerName", DEFAULT_SCHEDULER) != context.scheduler_name:
            context.warn(
                f"Pods whose schedulerName is not {context.scheduler_name!r} are not placed"
            )
        elif pods.waits_for:
            context.warn(
                "Pods that wait for others to be ready need a live cluster; they stay gated"
            )
        stated = pods.template.child("metadata")
        labels = {**stated.table("labels"), **pods.labels}
        annotations = {**stated.table("annotations", free=True), **pods.annotations}
        if group and (must_join or not named_group(stated, spec, context)):
            annotations[GROUP_KEY] = group.partition("/")[2]
        shared = _metadata(workload, labels, annotations) | {"ownerReferences": [owner]}
        # A Deployment and a Job may share a name, since their real pods end in random letters.
        for attempt in itertools.count(1):
            names = list(_names(workload.namespace, pods, f".{attempt}" * (attempt > 1)))
            if known.keys().isdisjoint(names):
                break
        origin = _origin(manifest, pods.template.path)
        for index, name in enumerate(names, pods.first):
            own = labels | dict(pods.index_labels(index)) if pods.index_labels else labels
            metadata = shared | {"name": name.partition("/")[2], "labels": own}
            changes = own_parts(pods, spec, name, own, self._inventory.find)
            raw = {"metadata": metadata, "spec": {**spec.raw, **changes} if changes else spec.raw}
            known[name] = Manifest("Pod", name, raw, origin)


def _is_over(workload: Fields) -> bool:
    """Whether it will make no more pods. Each controller reports that in its own place."""
    status = workload.child("status")
    state = status.raw.get("state")  # a mapping for Volcano, a word for Ray
    states = [
        status.child("state").text("phase") if isinstance(state, Mapping) else "",
        status.child("applicationState").text("state"),
        status.text("jobDeploymentStatus"),
    ]
    for condition in status.children("conditions"):
        if condition.text("status").lower() == "true":
            states.append(condition.text("type"))
    is_deleted = workload.child("metadata").has("deletionTimestamp")
    return is_deleted or not _FINISHED.isdisjoint(map(str.lower, states))


def _names(namespace: str, pods: Replicas, mark: str = "") -> Iterator[str]:
    for index in range(pods.first, pods.first + pods.number):
        yield f"{namespace}/{pods.prefix}{mark}{f'-{index}' * pods.numbered}"


def _metadata(workload: Workload, labels: Raw, annotations: Raw) -> dict[str, object]:
    workload.metadata.time("creationTimestamp")  # so that an error names this place
    return {
        "namespace": workload.namespace,
        "creationTimestamp": workload.metadata.raw.get("creationTimestamp"),
        "labels": labels,
        "annotations": annotations,
    }


def _owner_reference(kind: str, workload: Workload, gang: Gang) -> Raw:
    """It names the workload in the input. Its uid tells apart the Jobs that that would make."""
    word = VOLCANO_KINDS.get(kind, kind)
    api_group = "batch.volcano.sh" if kind in VOLCANO_KINDS else API_GROUPS[kind][0]
    uid = workload.metadata.text("uid") if gang.name == workload.name else ""
    return {
        "apiVersion": f"{api_group}/{workload.version or 'v1'}",
        "kind": word,
        "name": workload.name,
        "uid": uid or f"{word.lower()}-{gang.name}",
        "controller": True,
    }


def _origin(manifest: Manifest, path: str = "") -> Origin:
    return Origin(manifest.origin.source, f"{manifest.kind} {manifest.name}", path)
