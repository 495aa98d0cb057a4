"""A whole set of objects, read at once."""

import contextlib
import gc
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import attrs

from batchsched.formats.claims import folding
from batchsched.formats.claims.kinds import CLAIM_KINDS, keep
from batchsched.formats.config import CONFIG_KEY, ConfigText, choose_config
from batchsched.formats.context import ReadContext
from batchsched.formats.expansion import expand
from batchsched.formats.facts import Facts
from batchsched.formats.fields import Fields
from batchsched.formats.files import Source, documents, open_sources
from batchsched.formats.groups import MIN_MEMBER_KEY, implied_pod_group, read_group
from batchsched.formats.inventory import Inventory, Manifest
from batchsched.formats.kinds import BACKGROUND, READERS, owner_kind, update_context
from batchsched.formats.objects import read_priority_class
from batchsched.formats.pods import controller, read_pod
from batchsched.model import Info, JobInfo, TaskInfo
from batchsched.model.constraints import TaskTerm
from batchsched.model.frozen import FrozenMap
from batchsched.model.growing import Growing

_OWNERS_THAT_VOLCANO_READS = ("ReplicaSet", "DaemonSet", "StatefulSet", "Job")


@attrs.frozen(repr=False)
class Dump(Growing):
    """What was read from files or dicts.

    Attributes:
        objects: The values to build a `Cluster` from.
        skipped: How many objects there were of each kind that is not read.
        warnings: What could not be taken into account, each with the objects that it affects.
    """

    objects: tuple[Info, ...]
    skipped: Mapping[str, int]
    warnings: tuple[str, ...]
    _configs: tuple[ConfigText, ...]
    _background: tuple[Manifest, ...] = attrs.field(eq=False)
    _facts: Facts = attrs.field(eq=False, factory=Facts)

    @property
    def config(self) -> dict[str, Any] | None:
        """The configuration in the scheduler's ConfigMap, for `Config.from_dict`, if there is one.

        It is parsed when asked for, so a broken one stops only those who use it.
        """
        return choose_config(self._configs)

    def __repr__(self) -> str:
        counts = Counter(type(info).__name__ for info in self.objects)
        return f"<Dump of {', '.join(f'{n} {kind}' for kind, n in counts.items()) or 'nothing'}>"


def read(*sources: Source, scheduler_name: str = "volcano", beside: Dump | None = None) -> Dump:
    """Read Kubernetes objects in JSON or YAML from paths, folders, open files or `"-"` (stdin).

    Pods that name `scheduler_name` are ours to place. Objects to be added to an earlier dump are
    read `beside` it, so that its classes, Namespaces, LimitRanges, runtimes and claims apply.
    Raises `InputError`.
    """
    with _collector_paused():
        return _finish(_load(sources, scheduler_name, beside), beside)


def _load(sources: Iterable[Source], scheduler_name: str, beside: Dump | None) -> Inventory:
    inventory = Inventory(ReadContext(scheduler_name))
    for source in sources:
        in_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        for name, text in open_sources([source]):
            found = documents(text, name)
            del text  # a large file should not stay in memory beside all that is made of it
            if in_folder and found and not any(map(_holds_objects, found)):
                inventory.context.subject = name
                inventory.context.warn("A file that holds no Kubernetes object is passed over")
            else:
                inventory.add(found, name)
    for manifest in beside._background if beside else ():
        inventory.manifests[manifest.kind].setdefault(manifest.name, manifest)
    return inventory


def _holds_objects(document: object) -> bool:
    """A support bundle has versions, settings and reports beside its lists of objects."""
    if isinstance(document, list):
        return not document or any(map(_holds_objects, document))
    if not isinstance(document, dict):
        return not isinstance(document, str | int | float)
    if "items" in document and "kind" not in document:
        return isinstance(document["items"], list) and _holds_objects(document["items"])
    return "metadata" in document or (
        "kind" in document and bool({"items", "spec"} & set(document))
    )


def from_objects(objects: Iterable[Mapping[str, Any]], scheduler_name: str = "volcano") -> Dump:
    """Read Kubernetes objects, or lists of them, that are already plain dicts. See `read`."""
    single = isinstance(objects, Mapping | str | bytes) or not isinstance(objects, Iterable)
    with _collector_paused():
        inventory = Inventory(ReadContext(scheduler_name))
        inventory.add([objects if single else list(objects)], "")
        return _finish(inventory)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed documents hold no cycles, so searching them is wasted. Drop them before the end."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _finish(inventory: Inventory, beside: Dump | None = None) -> Dump:
    context = inventory.context
    list(inventory.each("PriorityClass", _remember_class))
    list(inventory.each("Namespace", _remember_namespace))
    objects = [info for kind, read in READERS.items() for _, info in inventory.each(kind, read)]
    for kind, known in CLAIM_KINDS.items():
        for manifest, value in inventory.each(kind, known.read):
            keep(kind, manifest.name, value, context.store)
    list(inventory.each("NodeShard", _warn_of_shard))
    inherited = expand(inventory, additions=beside is not None)
    jobs = {group.job.name: group.job for _, group in inventory.each("PodGroup", read_group)}
    tasks, facts = [], Facts()
    ungrouped = defaultdict(list)
    for manifest, (task, is_implied) in inventory.each("Pod", partial(_read_pod, facts)):
        tasks.append(task)
        if is_implied and task.job not in jobs:
            ungrouped[task.job].append((task, manifest))
    objects += jobs.values()
    objects += [_implied_job(members, inherited, inventory) for members in ungrouped.values()]
    objects += tasks
    if context.store.covers(*CLAIM_KINDS):
        objects = folding.completed(objects, beside.objects if beside else (), context)
    _check_namespaces(tasks, inventory)
    configs = tuple(
        ConfigText(text, manifest.origin.source, manifest.name)
        for manifest, text in inventory.each("ConfigMap", _config_text)
    )
    skipped = FrozenMap(sorted(inventory.skipped.items()))
    background = tuple(one for kind in BACKGROUND for one in inventory.manifests[kind].values())
    facts.gather(inventory, objects)
    facts.warnings = context.warnings()
    return Dump(tuple(objects), skipped, context.take_warnings(), configs, background, facts)


def _read_pod(facts: Facts, pod: Fields, name: str, context: ReadContext) -> tuple[TaskInfo, bool]:
    task, is_implied = read_pod(pod, name, context)
    facts.note_pod(pod, task, context)
    references = folding.read_references(pod, name, context)
    return folding.with_claims(task, references, context) if references else task, is_implied


def _implied_job(
    members: list[tuple[TaskInfo, Manifest]],
    inherited: Mapping[str, Mapping[str, str]],
    inventory: Inventory,
) -> JobInfo:
    first, manifest = min(
        members, key=lambda pair: (pair[0].created is None, pair[0].created, pair[0].name)
    )
    placed = any(task.node for task, _ in members)

    def job(pod: Fields, name: str, context: ReadContext) -> JobInfo:
        annotations = inherited.get(first.job or "")
        if pod.child("spec").has("workloadRef") and not context.is_volcano:
            annotations = _workload_minimum(pod, first.namespace, inventory)
        elif annotations is None:
            annotations = _owner_annotations(pod, first.namespace, inventory)
        return implied_pod_group(first, pod, annotations, placed, context).job

    return inventory.read(manifest, job)


def _owner_annotations(pod: Fields, namespace: str, inventory: Inventory) -> Mapping[str, str]:
    reference = controller(pod.child("metadata"))
    if reference is None or (kind := owner_kind(reference)) not in _OWNERS_THAT_VOLCANO_READS:
        return {}
    owner = inventory.find(kind, f"{namespace}/{reference.text('name')}")
    return inventory.context.annotations(owner.child("metadata")) if owner else {}


def _workload_minimum(pod: Fields, namespace: str, inventory: Inventory) -> Mapping[str, str]:
    """The size of a gang of Kubernetes 1.35, as the annotation in which Volcano would have it."""
    reference = pod.child("spec").child("workloadRef")
    workload = inventory.find("Workload", f"{namespace}/{reference.text('name')}")
    for group in workload.child("spec").children("podGroups") if workload else ():
        if group.text("name") == reference.text("podGroup"):
            return {MIN_MEMBER_KEY: str(group.child("policy").child("gang").integer("minCount", 1))}
    return {}


def _warn_of_shard(item: Fields, name: str, context: ReadContext) -> None:
    context.warn("Node shards are ignored: pods may be placed on any node, not only on their shard")


def _check_namespaces(tasks: list[TaskInfo], inventory: Inventory) -> None:
    if {task.namespace for task in tasks} <= inventory.manifests["Namespace"].keys():
        return
    for task in tasks:
        for rule in task.constraints:
            chosen = rule.namespace_selector if isinstance(rule, TaskTerm) else None
            if chosen and (chosen.labels or chosen.requirements):
                inventory.context.subject = f"Pod {task.name}"
                inventory.context.warn("A namespaceSelector sees only the Namespaces in the input")


def _remember_class(item: Fields, name: str, context: ReadContext) -> object:
    update_context("PriorityClass", name, item, context)
    return read_priority_class(item)


def _remember_namespace(item: Fields, name: str, context: ReadContext) -> object:
    update_context("Namespace", name, item, context)
    return context.namespace_queues.get(name)


def _config_text(item: Fields, name: str, context: ReadContext) -> str:
    return item.table("data", free=True)[CONFIG_KEY]
