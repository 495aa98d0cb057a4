"""Who holds what: by queue, and by node."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import Cluster, Job, Node, Queue, Task
from batchsched.cluster.amounts import Units, as_resource
from batchsched.cluster.status import OCCUPYING, REQUESTED
from batchsched.cluster.table import HUGE, Mask, NodeTable
from batchsched.framework import Session
from batchsched.framework.explanation.causes import job_cause
from batchsched.framework.runtime import cycle
from batchsched.inspect.gpus import SIZES, GpuPool, gpu_model, gpu_resource
from batchsched.inspect.pods import awaits_pods
from batchsched.inspect.taints import CORDON, hard_taints, is_fault, is_ready
from batchsched.inspect.validation import check_cluster, check_scheduler
from batchsched.model import Resource
from batchsched.model.frozen import EMPTY
from batchsched.model.growing import Growing
from batchsched.model.resource import SLOTS
from batchsched.scheduler import Scheduler, _time

OUTAGES = ("not ready", "cordoned", "a fault's taint")
"""The causes that strand all of a node."""


@attrs.frozen(kw_only=True)
class QueueUsage:
    """A queue, `depth` levels down the tree. Amounts and counts include the queues below it.

    Attributes:
        deserved: Its share, or None if no plugin gives it one.
        waiting: What its pending and gated tasks request, and its jobs that have no pods yet.
        limit: The most that it may hold whatever others ask for, in the resources listed.
        fault: Why it has no place in the tree, or that it does not exist.
    """

    name: str
    parent: str | None
    depth: int
    open: bool
    weight: int
    jobs: int
    waiting_jobs: int
    deserved: Resource | None
    allocated: Resource
    waiting: Resource
    limit: Resource
    guarantee: Resource
    fault: str | None


@attrs.frozen(kw_only=True)
class NodeUsage(Growing):
    """A node with its `tasks`, and its shared `cards`, of which `idle_cards` have no task.

    Attributes:
        free: What is idle.
        overdrawn: What its tasks request beyond what it has.
        stranded: The part of `free` that no task of the cluster could use.
        stranded_by: For each stranded resource, why.
        ready: False if it has the taint of a node that is not ready or unreachable.
        taints: Those that keep tasks away.
        gpu_model: As its labels name it, else the resource; empty if it has no GPUs.
        gpu_fits: How many more tasks of 1, 2, 4 and 8 GPUs it has room for.
    """

    name: str
    cordoned: bool
    tasks: int
    allocatable: Resource
    free: Resource
    releasing: Resource
    overdrawn: Resource
    stranded: Resource
    stranded_by: Mapping[str, str]
    cards: int
    idle_cards: int
    ready: bool = True
    taints: Sequence[str] = ()
    gpu_model: str = ""
    gpu_fits: Mapping[int, int] = EMPTY


def queues(scheduler: Scheduler, now: float | None = None) -> list[QueueUsage]:
    """All queues as they stand, each before those below it. Queues that only jobs name are last."""
    check_scheduler(scheduler)
    with cycle.dry_session(scheduler._state, _time(now)) as session:
        tops = [queue for _, queue in sorted(session.queues.items()) if not queue.ancestors]
        missing = [queue for _, queue in sorted(session._context.books.queues.missing.items())]
        return [
            _queue_usage(session, below) for top in (*tops, *missing) for below in _subtree(top)
        ]


def podless_reasons(scheduler: Scheduler, now: float) -> dict[str, str]:
    """Why each job that has no tasks yet waits. `Scheduler.reasons` knows only tasks."""
    jobs = [job for _, job in sorted(scheduler.cluster.jobs.items()) if awaits_pods(job)]
    if not jobs:
        return {}
    with cycle.dry_session(scheduler._state, now) as session:
        causes = {job.name: job_cause(session, job) if job._waits else None for job in jobs}
    admitted = "it is admitted, and waits for its controller to create its pods"
    return {name: cause.reason if cause else admitted for name, cause in causes.items()}


def _subtree(top: Queue) -> Iterator[Queue]:
    stack = [top]
    while stack:
        yield (queue := stack.pop())
        stack += reversed(queue.children)


def _queue_usage(session: Session, queue: Queue) -> QueueUsage:
    jobs = [job for below in _subtree(queue) for job in below.jobs]
    deserved = session.deserved(queue) if queue._known else None
    unborn = [job.info.min_resources for job in jobs if awaits_pods(job) and job.info.min_resources]
    return QueueUsage(
        name=queue.name,
        parent=queue.ancestors[0].name if queue.ancestors else None,
        depth=len(queue.ancestors),
        open=queue.info.open,
        weight=queue.info.weight,
        jobs=len(jobs),
        waiting_jobs=sum(_waits(job) for job in jobs),
        deserved=None if deserved is None else as_resource(deserved),
        allocated=queue.allocated,
        waiting=sum(unborn, (queue.requested - queue.allocated).positive()),
        limit=Resource.from_units(_limit(session, queue, deserved)),
        guarantee=queue.info.guarantee,
        fault=queue.fault if queue._known else "it does not exist",
    )


def _waits(job: Job) -> bool:
    """A job that runs may still be Pending in what the host last said."""
    return job.counts.valid > job.counts.ready if job.tasks else awaits_pods(job)


def _limit(session: Session, queue: Queue, deserved: Units | None) -> Units:
    """A share that follows from what others ask for is a limit to placing, but not shown as one."""
    amounts = dict(queue.info.capability.units) if deserved is not None else {}
    for limit in session.limits(queue) if queue._known else ():
        if limit.queue is queue and limit.name != "deserved share":
            amounts |= {
                resource: min(n, amounts.get(resource, n)) for resource, n in limit.amounts.items()
            }
    return amounts


def nodes(cluster: Cluster) -> list[NodeUsage]:
    """All nodes as they stand, by name.

    A free resource is stranded if the node is cordoned or has a fault's taint, or if no running or
    waiting task that asks for it has requests that fit in what the node has free.
    """
    check_cluster(cluster)
    table = cluster._books.table
    demands = {task.demand for task in cluster.tasks.values() if _is_live(task)}
    usable: dict[str, Mask] = {}
    least: dict[str, dict[str, int]] = {}
    for demand in demands:
        fits = _fits(table, demand)
        for resource in demand.keys() - {SLOTS}:
            usable[resource] = usable.get(resource, fits) | fits
            floor = least.get(resource, demand)
            least[resource] = {
                name: min(n, floor[name]) for name, n in demand.items() if name in floor
            }
    return [_node_usage(node, usable, least) for node in table.nodes]


def _is_live(task: Task) -> bool:
    return task.status in REQUESTED or task.status in OCCUPYING


def _fits(table: NodeTable, demand: Units) -> Mask:
    fits = np.ones(table.size, dtype=bool)
    for resource, amount in demand.items():
        columns = table.columns(resource)
        fits &= columns.allocatable - columns.used >= min(amount, HUGE)
    return fits


def _node_usage(node: Node, usable: Mapping[str, Mask], least: Mapping[str, Units]) -> NodeUsage:
    idle = node.idle
    free = idle.positive()
    causes, outage = {}, _outage(node)
    for resource in sorted(free.keys() - {SLOTS}):
        if outage:
            causes[resource] = outage
        elif resource in usable and not usable[resource][node._row]:
            causes[resource] = _why_stranded(node, resource, least[resource])
    held = {share.card for task in node.tasks.values() for share in task.cards}
    gpu = gpu_resource(node.allocatable.positive())
    starved = gpu is None or outage or causes.get(gpu, "").startswith("too little")
    usable_gpus = 0 if starved else int(free[gpu or ""])
    return NodeUsage(
        name=node.name,
        cordoned=node.info.unschedulable,
        tasks=sum(task.status in OCCUPYING for task in node.tasks.values()),
        allocatable=node.allocatable,
        free=free,
        releasing=node.releasing,
        overdrawn=(idle * -1).positive(),
        stranded=Resource.from_units({name: free.units[name] for name in causes}),
        stranded_by=causes,
        cards=len(node.info.cards),
        idle_cards=sum(card.healthy and card.name not in held for card in node.info.cards),
        ready=is_ready(node.info),
        taints=tuple(str(taint) for taint in hard_taints(node.info) if taint != CORDON),
        gpu_model=gpu_model(node.info),
        gpu_fits={size: usable_gpus // size for size in SIZES} if gpu else {},
    )


def _outage(node: Node) -> str:
    faulty = any(map(is_fault, hard_taints(node.info)))
    holds = not is_ready(node.info), node.info.unschedulable, faulty
    return next(itertools.compress(OUTAGES, holds), "")


def gpu_pools(usages: Iterable[NodeUsage]) -> list[GpuPool]:
    by_model: dict[str, list[NodeUsage]] = {}
    for node in usages:
        if node.gpu_model:
            by_model.setdefault(node.gpu_model, []).append(node)
    return [
        GpuPool(
            model=model,
            nodes=len(members),
            gpus=sum(_gpus(node.allocatable) for node in members),
            free=sum(_gpus(node.free) for node in members),
            usable=sum(node.gpu_fits[1] for node in members),
            fits={size: sum(node.gpu_fits[size] for node in members) for size in SIZES},
        )
        for model, members in sorted(by_model.items())
    ]


def _gpus(amounts: Resource) -> int:
    return int(amounts[gpu_resource(amounts.positive()) or "gpu"])


def _why_stranded(node: Node, resource: str, least: Units) -> str:
    short = sorted(name for name, amount in least.items() if node._idle(name) < amount)
    if others := [name for name in short if name != resource]:
        return f"too little {' and '.join(others)}"
    return "less than any task asks for" if short else "no task's requests fit"
