"""LeaderWorkerSet: each replica is a gang of a leader and its workers."""

from collections.abc import Iterator

import attrs

from batchsched.formats.fields import Fields
from batchsched.formats.groups import QUEUE_KEY
from batchsched.formats.workloads.description import (
    Exclusive,
    Gang,
    Labels,
    Replicas,
    Workload,
    stated_requests,
    sum_of,
)

_PREFIX = "leaderworkerset.sigs.k8s.io/"
NAME_KEY = f"{_PREFIX}name"


def leader_worker_set(workload: Workload) -> Iterator[Gang]:
    spec, annotations = workload.spec, workload.annotations
    shape = spec.required_child("leaderWorkerTemplate")
    size, worker = shape.integer("size", 1, low=1), shape.child("workerTemplate")
    leader = shape.child("leaderTemplate") if shape.has("leaderTemplate") else worker
    waits = spec.choice("startupPolicy", ("LeaderCreated", "LeaderReady")) == "LeaderReady"
    group = {
        "minMember": 1 if waits else size,
        "minResources": sum_of([(stated_requests(leader), 1), (stated_requests(worker), size - 1)]),
        "queue": workload.metadata.child("annotations").text(QUEUE_KEY),
    }
    inherited = {key: value for key, value in annotations.items() if key.startswith("volcano.sh/")}
    exclusive = [
        Exclusive(f"{_PREFIX}{label}", annotations[f"{_PREFIX}{key}"])
        for label, key in (
            ("group-key", "exclusive-topology"),
            ("subgroup-key", "subgroup-exclusive-topology"),
        )
        if annotations.get(f"{_PREFIX}{key}")
    ]
    for replica in range(spec.integer("replicas", 1)):
        name = f"{workload.name}-{replica}"
        workers = Replicas(
            name,
            size - 1,
            worker,
            first=1,
            labels={
                NAME_KEY: workload.name,
                f"{_PREFIX}group-index": str(replica),
                f"{_PREFIX}group-key": name,
            },
            index_labels=_IndexLabels(name, size, shape.child("subGroupPolicy")),
            claims=shape.children("volumeClaimTemplates"),
            exclusive=exclusive,
        )
        replicas = [
            attrs.evolve(workers, number=1, template=leader, first=0, numbered=False),
            attrs.evolve(workers, waits_for="LeaderReady" * waits),
        ]
        yield Gang(name, replicas, group=group, annotations=inherited)


@attrs.frozen
class _IndexLabels:
    """The labels of each member of a group. The leader has the index 0."""

    group: str
    size: int
    policy: Fields

    def __call__(self, index: int) -> Labels:
        labels = {f"{_PREFIX}worker-index": str(index)}
        part = self.policy.integer("subGroupSize")
        if part and (index or self.policy.text("subGroupPolicyType") != "LeaderExcluded"):
            # If the workers alone divide evenly, the leader is an extra in the first subgroup.
            extra = (self.size - 1) % part == 0 and self.size % part != 0
            subgroup = max(index - extra, 0) // part
            labels[f"{_PREFIX}subgroup-index"] = str(subgroup)
            labels[f"{_PREFIX}subgroup-key"] = f"{self.group}-{subgroup}"
        return labels
