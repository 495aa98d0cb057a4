"""Kubernetes' own workloads."""

from collections.abc import Iterator

import attrs

from batchsched.formats.groups import kubernetes_group_spec
from batchsched.formats.workloads.description import (
    Description,
    Gang,
    Replicas,
    Workload,
    numbered_as,
)


def deployment(workload: Workload) -> Iterator[Gang]:
    spec = workload.spec
    pods = Replicas(workload.name, spec.integer("replicas", 1), spec.child("template"))
    yield Gang(workload.name, [pods], annotations=workload.annotations)


def stateful_set(workload: Workload) -> Iterator[Gang]:
    name, spec = workload.name, workload.spec
    pods = Replicas(
        name,
        spec.integer("replicas", 1),
        spec.child("template"),
        first=spec.child("ordinals").integer("start"),
        index_labels=lambda index: {
            "apps.kubernetes.io/pod-index": str(index),
            "statefulset.kubernetes.io/pod-name": f"{name}-{index}",
        },
        claims=spec.children("volumeClaimTemplates"),
    )
    replicas = [pods]
    policy = spec.choice("podManagementPolicy", ("OrderedReady", "Parallel"), "OrderedReady")
    if policy == "OrderedReady" and pods.number > 1:
        rest = attrs.evolve(pods, number=pods.number - 1, first=pods.first + 1)
        replicas = [attrs.evolve(pods, number=1), attrs.evolve(rest, waits_for="OrderedReady")]
    yield Gang(name, replicas, annotations=workload.annotations)


def job(workload: Workload) -> Iterator[Gang]:
    name, spec, context = workload.name, workload.spec, workload.context
    if not workload.unless_suspended():
        return
    number = spec.integer("parallelism", 1)
    if spec.has("completions"):
        left = spec.integer("completions") - workload.status.integer("succeeded")
        number = max(0, min(number, left))
    is_indexed = spec.text("completionMode") == "Indexed"
    pods = Replicas(
        name,
        number,
        spec.child("template"),
        labels={"job-name": name, "batch.kubernetes.io/job-name": name},
        index_labels=numbered_as("batch.kubernetes.io/job-completion-index")
        if is_indexed
        else None,
    )
    group = None
    if spec.has("scheduling"):
        if context.is_volcano:
            context.warn("Volcano does not read Kubernetes' own gang in spec.scheduling")
        else:
            class_name = pods.template.child("spec").text("priorityClassName")
            group = kubernetes_group_spec(spec.child("scheduling"), number, context)
            group["priorityClassName"] = class_name
    yield Gang(name, [pods], group=group, annotations=workload.annotations)


def one_run(describe: Description, key: str, *, bare: bool = False) -> Description:
    """A kind that makes a workload on a schedule, from the template or `bare` spec at `key`."""

    def describe_run(workload: Workload) -> Iterator[Gang]:
        template = workload.spec.child(key)
        if not workload.unless_suspended():
            return
        if bare:
            yield from describe(workload.child(template))
        else:
            yield from describe(workload.child(template.child("spec"), template.child("metadata")))

    return describe_run
