"""JobSet: batch Jobs, each of which Volcano treats as a job of its own."""

from collections.abc import Iterator

import attrs

from batchsched.formats.fields import Fields
from batchsched.formats.workloads import builtin
from batchsched.formats.workloads.description import Exclusive, Gang, Replicas, Workload

_PREFIX = "jobset.sigs.k8s.io/"
_ALPHA = f"alpha.{_PREFIX}"
NAME_KEY = f"{_PREFIX}jobset-name"


def job_set(workload: Workload) -> Iterator[Gang]:
    spec = workload.spec
    stages = spec.children("replicatedJobs")
    if not stages:
        raise spec.error("replicatedJobs", "is missing")
    if not workload.unless_suspended():
        return
    if spec.has("volumeClaimPolicies"):
        workload.context.warn("A volume that the job's controller has yet to claim is ignored")
    in_order = spec.child("startupPolicy").text("startupPolicyOrder") == "InOrder"
    position = 0
    for stage in stages:
        role, template = stage.required("name"), stage.child("template")
        awaited = ", ".join(other.required("name") for other in stage.children("dependsOn"))
        waits_for = f"dependsOn {awaited}" if awaited else "InOrder" * (in_order and position > 0)
        # The JobSet's own switch replaces that of its Jobs.
        job_spec = Fields({**template.child("spec").raw, "suspend": None}, template.place("spec"))
        for index in range(stage.integer("replicas", 1)):
            name = f"{workload.name}-{role}-{index}"
            labels = {
                NAME_KEY: workload.name,
                f"{_PREFIX}replicatedjob-name": role,
                f"{_PREFIX}group-name": stage.text("groupName", "default"),
                f"{_PREFIX}job-index": str(index),
                f"{_PREFIX}job-global-index": str(position),
                f"{_PREFIX}job-key": f"{workload.namespace}.{name}",
            }
            position += 1
            job = workload.child(job_spec, template.child("metadata"), name)
            for gang in builtin.job(job):
                (pods,) = gang.replicas
                pods = attrs.evolve(pods, labels={**pods.labels, **labels}, waits_for=waits_for)
                yield attrs.evolve(gang, replicas=[_exclusively(pods, workload, job)])


def _exclusively(pods: Replicas, owner: Workload, job: Workload) -> Replicas:
    """Give the Job a domain of its own, if it or its JobSet asks for that."""
    key = f"{_ALPHA}exclusive-topology"
    annotations = job.annotations if key in job.annotations else owner.annotations
    if key not in annotations:
        return pods
    if f"{_ALPHA}node-selector" not in annotations:
        exclusive = Exclusive(f"{_PREFIX}job-key", annotations[key], across_namespaces=True)
        return attrs.evolve(pods, exclusive=[exclusive])
    selector = pods.template.child("spec").table("nodeSelector")
    own_nodes = {f"{_ALPHA}namespaced-job": f"{job.namespace}_{job.name}"}
    toleration = {"key": f"{_ALPHA}no-schedule", "operator": "Exists", "effect": "NoSchedule"}
    return attrs.evolve(
        pods,
        overrides={"nodeSelector": {**selector, **own_nodes}},
        additions={"tolerations": [toleration]},
    )
