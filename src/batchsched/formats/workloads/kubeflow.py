"""The jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from batchsched.formats.amounts import read_units, written
from batchsched.formats.context import misspellings
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.groups import QUEUE_KEY
from batchsched.formats.pods import ROLE_KEY
from batchsched.formats.workloads.description import (
    Gang,
    Labels,
    Replicas,
    Workload,
    by_priority,
    main_containers,
    numbered_as,
    sidecar,
    sum_of,
)
from batchsched.model.frozen import EMPTY

NAME_KEY = "training.kubeflow.org/job-name"

_INDEX_KEY = "training.kubeflow.org/replica-index"
_JOB_ROLE_KEY = "training.kubeflow.org/job-role"
_OPERATOR_KEY = "training.kubeflow.org/operator-name"
_POLICY_KEYS = frozenset({"minAvailable", "minResources", "queue", "priorityClass"})
# Its 5Gi of ephemeral storage are left out, since nodes written by hand seldom list any.
_KUBECTL = sidecar("kubectl-delivery", {"cpu": "100m", "memory": "512Mi"})


@attrs.frozen
class TrainingJob:
    """Describes a kind of the training operator.

    Attributes:
        key: The field that lists its roles.
        masters: The roles whose pods are labelled as its master.
        worker_leads: Whether the first worker is the master of a job without such a role.
    """

    kind: str
    key: str
    ports: Mapping[str, int] = EMPTY
    masters: Sequence[str] = ("master",)
    worker_leads: bool = False

    def __call__(self, workload: Workload) -> Iterator[Gang]:
        roles = _roles(workload, self.key)
        replicas = [
            self.pods(workload, role, roles) for role in by_priority(roles, workload.context)
        ]
        offers = [
            (main_containers(pods.template, lambda main: main.requests or main.limits), pods.number)
            for pods in replicas
        ]
        size = _size(workload, replicas)
        yield from _gang(
            workload, replicas, {"minMember": size, "minResources": sum_of(offers, size)}
        )

    def pods(self, workload: Workload, role: str, roles: Mapping[str, Fields]) -> Replicas:
        leads = self.worker_leads and role == "worker" and roles.keys().isdisjoint(self.masters)

        def index_labels(index: int) -> Labels:
            is_master = role in self.masters or (leads and index == 0)
            return {_INDEX_KEY: str(index)} | ({_JOB_ROLE_KEY: "master"} if is_master else {})

        return Replicas(
            f"{workload.name}-{role}",
            roles[role].integer("replicas", 1),
            roles[role].child("template"),
            labels={
                NAME_KEY: workload.name,
                _OPERATOR_KEY: f"{self.kind.lower()}-controller",
                "training.kubeflow.org/replica-type": role,
            },
            annotations={ROLE_KEY: role},
            index_labels=index_labels,
            defaults={"schedulerName": workload.context.scheduler_name},
            ports=self.ports,
        )


class _FirstMpiJob(TrainingJob):
    """`kubeflow.org/v1`, which the training operator runs."""

    def pods(self, workload: Workload, role: str, roles: Mapping[str, Fields]) -> Replicas:
        pods = super().pods(workload, role, roles)
        if role == "worker":
            return attrs.evolve(pods, number=roles[role].integer("replicas"))
        return attrs.evolve(
            pods, number=1, numbered=False, additions={"initContainers": [_KUBECTL]}
        )


def mpi_job(workload: Workload) -> Iterator[Gang]:
    spec, name = workload.spec, workload.name
    roles = _roles(workload, "mpiReplicaSpecs")
    if "launcher" not in roles or roles.keys() - {"launcher", "worker"}:
        raise spec.error("mpiReplicaSpecs", "must have a Launcher, and besides only a Worker")
    if workload.version == "v1":
        yield from _FirstMpiJob("MPIJob", "mpiReplicaSpecs", masters=["launcher"])(workload)
        return
    waits = spec.text("launcherCreationPolicy") == "WaitForWorkersReady"
    shift = int(spec.flag("runLauncherAsWorker"))
    replicas = []
    for role in sorted(roles):
        pods = Replicas(
            f"{name}-{role}",
            roles[role].integer("replicas"),
            roles[role].child("template"),
            labels={NAME_KEY: name, _OPERATOR_KEY: "mpi-operator", _JOB_ROLE_KEY: role},
            index_labels=lambda index: {_INDEX_KEY: str(index + shift)},
            overrides={"schedulerName": workload.context.scheduler_name},
        )
        if role == "launcher":
            pods = attrs.evolve(
                pods,
                number=1,
                numbered=False,
                index_labels=numbered_as(_INDEX_KEY) if shift else None,
                waits_for="WaitForWorkersReady" if waits else "",
            )
        replicas.append(pods)
    offers = [
        (main_containers(pods.template, lambda main: main.filled), pods.number) for pods in replicas
    ]
    classes = [pods.template.child("spec").text("priorityClassName") for pods in replicas]
    size = _size(workload, replicas)
    group = {
        "minMember": size,
        "minResources": sum_of(offers, size),
        "queue": workload.metadata.child("annotations").text(QUEUE_KEY),
        "priorityClassName": next(filter(None, classes), ""),
    }
    yield from _gang(workload, replicas, group)


def _roles(workload: Workload, key: str) -> dict[str, Fields]:
    listed = workload.spec.child(key)
    if not listed.raw:
        raise workload.spec.error(key, "is missing")
    names = Fields({key: list(listed.raw)}, workload.spec.path).texts(key)
    return {role.lower(): listed.child(role) for role in sorted(names) if listed.has(role)}


def _policy(workload: Workload) -> Fields:
    return workload.spec.child("runPolicy").child("schedulingPolicy")


def _size(workload: Workload, replicas: Sequence[Replicas]) -> int:
    return _policy(workload).integer("minAvailable", sum(pods.number for pods in replicas))


def _gang(workload: Workload, replicas: Sequence[Replicas], group: Raw) -> Iterator[Gang]:
    """Apply the run policy, whose fields override the `group`'s."""
    policy = _policy(workload)
    workload.context.warn(*misspellings(policy, _POLICY_KEYS))
    overrides = {
        "queue": policy.text("queue"),
        "priorityClassName": policy.text("priorityClass"),
        "minResources": written(read_units(policy, "minResources")),
    }
    if workload.unless_suspended(workload.spec.child("runPolicy")):
        group = {**group, **{key: value for key, value in overrides.items() if value}}
        labels, annotations = workload.labels, workload.annotations
        yield Gang(workload.name, replicas, group=group, labels=labels, annotations=annotations)
