"""Changes to try on a fork."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from batchsched.cluster import Cluster, Job
from batchsched.errors import InputError
from batchsched.framework.explanation.abridging import abridged
from batchsched.framework.extension.config import Config
from batchsched.inspect import draining
from batchsched.inspect.pods import replacement
from batchsched.inspect.settings import changed_object
from batchsched.inspect.taints import CORDON
from batchsched.inspect.validation import check_cluster, check_scheduler, check_text
from batchsched.model import Info, JobInfo, NodeInfo, TaskInfo
from batchsched.model.growing import Growing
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
class Change(Growing):
    """Objects to `remove`, as (kind, name); then objects to `apply`; and another `config`.

    `a + b` makes both changes. Where they describe the same object, `b` holds. `drained` names
    the nodes whose tasks are removed by eviction, so that `diff` asks their budgets.
    """

    description: str
    apply: Sequence[Info] = attrs.field(default=(), kw_only=True, converter=_objects, repr=False)
    remove: Sequence[Removal] = attrs.field(
        default=(), kw_only=True, converter=_removals, repr=False
    )
    config: Config | None = attrs.field(default=None, kw_only=True, repr=False)
    drained: tuple[str, ...] = attrs.field(default=(), kw_only=True, repr=False)

    @classmethod
    def drain(cls, cluster: Cluster, node: str) -> "Change":
        """Do as `kubectl drain` does to a node, or to those that a label selector matches.

        Daemons stay, as do tasks whose budget allows no disruption. A task that has an `owner`
        waits for a place again. If none is stated, ours do so, and others' are removed.
        """
        check_cluster(cluster)
        check_text("node", node)
        nodes = draining.nodes_named(cluster, node)
        evictees = (task for one in nodes for task in draining.evictees(one))
        tasks = [task for task in evictees if not draining.is_refused(cluster, task)]
        return cls(
            f"drain {', '.join(one.name for one in nodes)}",
            remove=[(TaskInfo, task.name) for task in tasks],
            apply=[
                *(cordoned(one.info, True) for one in nodes),
                *(replacement(task.info) for task in tasks if draining.comes_back(task)),
            ],
            drained=tuple(one.name for one in nodes),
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
            drained=tuple(dict.fromkeys(self.drained + other.drained)),
        )

    def __str__(self) -> str:
        return abridged(self.description)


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
