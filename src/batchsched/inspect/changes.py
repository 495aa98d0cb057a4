"""Changes to try on a fork."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from batchsched.cluster import Cluster, Job, TaskStatus
from batchsched.errors import InputError
from batchsched.framework.extension.config import Config
from batchsched.inspect.names import resolve
from batchsched.inspect.settings import changed_object
from batchsched.inspect.validation import check_cluster, check_scheduler, check_text
from batchsched.model import Info, JobInfo, NodeInfo, TaskInfo, Toleration
from batchsched.plugins.rules.description import CORDON, tolerated
from batchsched.scheduler import Scheduler

Removal = tuple[type[Info], str]


def _listed(field: str, items: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(f"expected a list, got {items!r:.60}", subject="Change", field=field)
    return tuple(items)


def _objects(items: Iterable[Info]) -> tuple[Info, ...]:
    objects = _listed("apply", items)
    for info in objects:
        if not isinstance(info, Info):
            problem = f"expected a value such as a NodeInfo, got {info!r:.60}"
            raise InputError(problem, subject="Change", field="apply")
    return objects


def _removals(items: Iterable[Removal]) -> tuple[Removal, ...]:
    removals = []
    for item in _listed("remove", items):
        match item:
            case (type() as kind, str() as name) if issubclass(kind, Info):
                removals.append((kind, name))
            case _:
                problem = f"expected a pair such as (NodeInfo, 'n1'), got {item!r:.60}"
                raise InputError(problem, subject="Change", field="remove")
    return tuple(removals)


@attrs.frozen
class Change:
    """Objects to `remove`, as (kind, name); then objects to `apply`; and another `config`.

    `a + b` makes both changes. Where they describe the same object, `b` holds.
    """

    description: str
    apply: Sequence[Info] = attrs.field(default=(), kw_only=True, converter=_objects, repr=False)
    remove: Sequence[Removal] = attrs.field(
        default=(), kw_only=True, converter=_removals, repr=False
    )
    config: Config | None = attrs.field(default=None, kw_only=True, repr=False)

    @classmethod
    def drain(cls, cluster: Cluster, node: str) -> "Change":
        """Cordon a node and stop its tasks. Ours wait for a place again.

        Other schedulers' tasks that tolerate the cordon stay, as a DaemonSet's do.
        """
        check_cluster(cluster)
        check_text("node", node)
        drained = cluster.nodes[resolve("node", node, cluster.nodes)]
        tasks = [task for _, task in sorted(drained.tasks.items()) if not _stays(task.info)]
        returning = [
            attrs.evolve(task.info, node=None, nominated_node=None, started=None, cards=())
            for task in tasks
            if task.job and task.status in (TaskStatus.BOUND, TaskStatus.PIPELINED)
        ]
        return cls(
            f"drain {drained.name}",
            remove=[(TaskInfo, task.name) for task in tasks],
            apply=[cordoned(drained.info, True), *returning],
        )

    @classmethod
    def set(cls, cluster: Cluster, setting: str) -> "Change":
        """Set a field of a queue, job or node, written as `queue/research.weight=4`."""
        check_cluster(cluster)
        check_text("setting", setting)
        info = changed_object(cluster, setting)
        if isinstance(info, NodeInfo):
            info = cordoned(info, info.unschedulable)
        if isinstance(info, JobInfo):
            info = as_reported(cluster.jobs[info.name], info)
        return cls(f"set {setting}", apply=[info])

    def fork(self, scheduler: Scheduler) -> Scheduler:
        """A fork of the scheduler with this change made."""
        check_scheduler(scheduler)
        fork = scheduler.fork(self.config)
        self._make(fork.cluster)
        return fork

    def _make(self, cluster: Cluster) -> None:
        for kind, name in self.remove:
            cluster.remove(kind, name)
        for info in self.apply:
            cluster.apply(info)

    def __add__(self, other: "Change") -> "Change":
        if not isinstance(other, Change):
            return NotImplemented
        removed = {*other.remove}
        kept = [info for info in self.apply if (type(info), info.name) not in removed]
        return Change(
            ", and ".join(filter(None, (self.description, other.description))),
            apply=[*kept, *other.apply],
            remove=[*self.remove, *other.remove],
            config=other.config or self.config,
        )

    def __str__(self) -> str:
        return self.description


def _stays(task: TaskInfo) -> bool:
    tolerations = [rule for rule in task.constraints if isinstance(rule, Toleration)]
    return not task.managed and tolerated(CORDON, tolerations)


def cordoned(node: NodeInfo, unschedulable: bool) -> NodeInfo:
    """Kubernetes also taints a cordoned node, and takes that taint off with the cordon."""
    taints = [taint for taint in node.taints if unschedulable or taint.key != CORDON.key]
    return attrs.evolve(node, unschedulable=unschedulable, taints=taints)


def as_reported(job: Job, info: JobInfo) -> JobInfo | TaskInfo:
    """What the host would report for the job to be `info`: a job of one is only its task."""
    task = job.tasks.get(job.name)
    if task is not None and task.info.job is None:
        return attrs.evolve(task.info, priority=info.priority, queue=info.queue)
    return info
