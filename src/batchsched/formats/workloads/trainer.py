"""Kubeflow's TrainJob: the JobSet in a runtime, with the job's changes."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchsched.formats.amounts import read_units
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.groups import QUEUE_KEY
from batchsched.formats.workloads.description import Gang, Workload, stated_requests, sum_of
from batchsched.formats.workloads.jobset import job_set

_STEP_KEY = "trainer.kubeflow.org/trainjob-ancestor-step"
_MERGED_BY_NAME = ("replicatedJobs", "containers", "initContainers", "volumes", "schedulingGates")


def train_job(workload: Workload) -> Iterator[Gang]:
    spec, context = workload.spec, workload.context
    if not workload.unless_suspended() or (runtime := _runtime(workload)) is None:
        return
    template = runtime.child("template")
    merged = template.raw
    for patch in _patches(spec):
        merged = _merge(merged, patch)
    stages = Fields(merged, template.path).child("spec").children("replicatedJobs")
    sized = [_sized(stage, runtime, spec.child("trainer")) for stage in stages]
    template = Fields(_merge(merged, {"spec": {"replicatedJobs": sized}}), template.path)
    owner = workload.child(template.child("spec"), template.child("metadata"))
    policy = runtime.child("podGroupPolicy")
    if policy.has("coscheduling") and context.is_volcano:
        context.warn("Volcano does not read the gang of a runtime's coscheduling policy")
    if not (policy.has("volcano") or (policy.has("coscheduling") and not context.is_volcano)):
        yield from job_set(owner)
        return
    jobs = [
        stage.child("template").child("spec") for stage in owner.spec.children("replicatedJobs")
    ]
    offers = [(stated_requests(job.child("template")), job.integer("parallelism")) for job in jobs]
    classes = [job.child("template").child("spec").text("priorityClassName") for job in jobs]
    group = {
        "minMember": sum(number for _, number in offers),
        "minResources": sum_of(offers),
        "queue": owner.metadata.child("annotations").text(QUEUE_KEY),
        "priorityClassName": next(filter(None, reversed(classes)), ""),
        "networkTopology": policy.child("volcano").raw.get("networkTopology"),
    }
    for gang in job_set(owner):
        yield Gang(workload.name, gang.replicas, group=group)


def _runtime(workload: Workload) -> Fields | None:
    """The spec of the job's runtime. Its fields' paths name it, as it is another object."""
    reference = workload.spec.child("runtimeRef")
    kinds = ("ClusterTrainingRuntime", "TrainingRuntime")
    kind, name = reference.choice("kind", kinds, kinds[0]), reference.required("name")
    if kind == "TrainingRuntime":
        name = f"{workload.namespace}/{name}"
    if (runtime := workload.find(kind, name)) is None:
        workload.context.warn(f"The {kind} {name} is not in the input, so no pods can be made")
        return None
    return Fields(runtime.raw, f"({kind} {name})").child("spec")


def _patches(spec: Fields) -> Iterator[Raw]:
    """The job's changes to the runtime's template. Each release has spelt them differently."""
    yield {"metadata": {key: spec.table(key, free=True) for key in ("labels", "annotations")}}
    for key in ("podSpecOverrides", "podTemplateOverrides"):
        for override in spec.children(key):
            pod = {name: value for name, value in override.raw.items() if name != "targetJobs"}
            job = {"spec": {"template": {"spec": pod} if key == "podSpecOverrides" else pod}}
            targets = [target.required("name") for target in override.children("targetJobs")]
            yield {
                "spec": {"replicatedJobs": [{"name": name, "template": job} for name in targets]}
            }
    for patch in spec.children("runtimePatches"):
        yield patch.child("trainingRuntimeSpec").child("template").raw


def _sized(stage: Fields, runtime: Fields, trainer: Fields) -> Raw:
    """A patch that gives one of the runtime's replicated jobs its number and size of pods."""
    policy, template = runtime.child("mlPolicy"), stage.child("template")
    name, job = stage.required("name"), template.child("spec")
    step = template.child("metadata").child("labels").text(_STEP_KEY)
    is_trainer, is_mpi = step == "trainer", policy.has("mpi")
    launcher_works = policy.child("mpi").flag("runLauncherAsNode")
    number = job.integer("parallelism", 1)
    if is_trainer and runtime.has("mlPolicy"):
        number = policy.integer("numNodes", 1)
    if trainer.has("numNodes") and (name == "node" if is_mpi else is_trainer):
        number = trainer.integer("numNodes") - launcher_works
    patch: dict[str, Any] = {"parallelism": max(number, 1), "completions": max(number, 1)}
    has_main = any(
        container.text("name") == "node"
        for container in job.child("template").child("spec").children("containers")
    )
    if has_main and (is_trainer or (launcher_works and name == "node")):
        resources = trainer.child("resourcesPerNode")
        for key in ("requests", "limits"):
            read_units(resources, key)  # so that an error names this place
        main = {"name": "node", "image": trainer.raw.get("image"), "resources": resources.raw}
        patch["template"] = {"spec": {"containers": [main]}}
    return {"name": name, "replicas": 1 if step else None, "template": {"spec": patch}}


def _merge(base: Any, patch: Any, key: str = "") -> Any:
    """A strategic merge, as far as these patches need it. Neither argument is changed."""
    if isinstance(base, Mapping) and isinstance(patch, Mapping):
        return {**base, **{name: _merge(base.get(name), patch[name], name) for name in patch}}
    if key in _MERGED_BY_NAME and base and patch is not None:
        merged: dict[str, Raw] = {}
        for items in (base, patch):
            for item in Fields({key: items}).children(key):
                merged[item.text("name")] = _merge(merged.get(item.text("name")), item.raw)
        return list(merged.values())
    return base if patch is None else patch
