"""What Kubernetes would do with a task: keep it on its node, replace it, or create it later."""

import attrs

from batchsched.cluster import Cluster, Job, Task
from batchsched.formats.facts import KUEUE
from batchsched.inspect.taints import is_fault
from batchsched.model import JobPhase, Resource, TaskInfo, TaskPhase, Toleration
from batchsched.model.resource import SLOTS


def is_daemon(task: TaskInfo) -> bool:
    """Whether it lives as long as its node: a DaemonSet's pod, or the mirror of a static one."""
    return (task.owner or "").startswith(("DaemonSet/", "Node/"))


def is_held_by_kueue(task: TaskInfo) -> bool:
    return any(gate.startswith(KUEUE) for gate in task.gates)


def replacement(task: TaskInfo) -> TaskInfo:
    """The new task that a controller makes for one that was deleted."""
    unplaced = attrs.evolve(task, node=None, nominated_node=None, cards=(), devices=(), volumes=())
    return attrs.evolve(unplaced, started=None, phase=TaskPhase.ACTIVE)


def as_placed(info: TaskInfo, task: Task) -> TaskInfo:
    """The host's report of `info`, once it runs where the books show `task`."""
    return attrs.evolve(
        info,
        node=task.node,
        nominated_node=None,
        cards=task.cards,
        devices=task.devices,
        volumes=task.volumes,
    )


def awaits_pods(job: Job) -> bool:
    """Volcano creates a job's pods only once it is admitted."""
    return not job.tasks and job.phase in (JobPhase.PENDING, JobPhase.INQUEUE)


def stand_ins(cluster: Cluster, job: Job) -> list[TaskInfo]:
    """A guess at pods that do not exist yet: equal parts of the job's minimum resources."""
    info = job.info
    if not awaits_pods(job) or not info.min_resources:
        return []
    count = max(info.min_available, 1)
    taints = {taint for node in cluster.nodes.values() for taint in node.info.taints}
    tolerations = [Toleration(key) for key in sorted({t.key for t in taints if not is_fault(t)})]
    roles = [role for role, minimum in job.role_minimums.items() for _ in range(minimum)]
    units = {name: amount for name, amount in info.min_resources.units.items() if name != SLOTS}
    return [
        TaskInfo(
            f"{job.name}-future-pod-{i}",
            Resource.from_units({name: (amount + i) // count for name, amount in units.items()}),
            job=job.name,
            role=roles[i] if i < len(roles) else "",
            namespace=info.namespace,
            constraints=tolerations,
        )
        for i in range(count)
    ]


def create_missing_pods(cluster: Cluster) -> None:
    for job in list(cluster.jobs.values()):
        for task in stand_ins(cluster, job):
            cluster.apply(task)
