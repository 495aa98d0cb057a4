"""What `kubectl apply` of some objects would change in a cluster that may already have them."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from batchsched.cluster import Cluster, Task
from batchsched.cluster.status import REQUESTED
from batchsched.formats.kinds import VOLCANO_JOB
from batchsched.formats.ownership import workloads_of
from batchsched.inspect.changes import Change, Removal
from batchsched.model import BudgetInfo, Info, JobInfo, QueueInfo, QuotaInfo, TaskInfo, Toleration

Owner = tuple[str, str]
"""A namespace, and a workload in it as `TaskInfo.owner` names it."""

_IMMUTABLE = {"Pod": "the API server", "Job": "the API server", VOLCANO_JOB: "Volcano's webhook"}


def applied(
    cluster: Cluster, objects: Sequence[Info], workloads: Iterable[Owner], description: str
) -> Change:
    """A workload that already has pods keeps those that its template still describes."""
    wanted: dict[Owner, list[TaskInfo]] = {owner: [] for owner in workloads}
    tasks: list[TaskInfo] = []
    for info in objects:
        if isinstance(info, TaskInfo):
            if (info.namespace, info.owner or "") in wanted and not info.node:
                wanted[info.namespace, info.owner or ""].append(info)
            elif not _is_there(cluster, info):
                tasks.append(info)
    present = _present(cluster)
    removed: list[Removal] = []
    renamed: dict[str, str] = {}
    unneeded: set[str | None] = set()
    for owner, pods in wanted.items():
        old = present.get(owner, [])
        old_jobs, new_jobs = {task.info.job for task in old}, {pod.job for pod in pods}
        if len(old_jobs) == len(new_jobs) == 1:
            renamed[next(iter(new_jobs)) or ""] = next(iter(old_jobs)) or ""
        missing, surplus = _difference(pods, old)
        # A workload of several gangs has them by name, and keeps those that stay as they are.
        kept = {pod.job for pod in pods} - {pod.job for pod in missing} - renamed.keys()
        unneeded |= kept - old_jobs
        removed += [(TaskInfo, task.name) for task in surplus]
        tasks += _under_free_names(missing, cluster, {task.name for task in surplus})
    others = [
        _merged(cluster, info, renamed)
        for info in objects
        if not isinstance(info, TaskInfo)
        and not (isinstance(info, JobInfo) and info.name in unneeded)
    ]
    tasks = [attrs.evolve(task, job=renamed.get(task.job or "", task.job)) for task in tasks]
    return Change(description, apply=[*others, *tasks], remove=removed)


def refused_updates(cluster: Cluster, objects: Sequence[Info]) -> Iterator[str]:
    """Pods and jobs that exist cannot be made to ask for something else, as a Deployment can."""
    present, refused = _present(cluster), dict[str, str]()
    for pod in objects:
        if not isinstance(pod, TaskInfo) or pod.node:
            continue
        kind, _, name = (pod.owner or f"Pod/{pod.name.rpartition('/')[2]}").partition("/")
        old = present.get((pod.namespace, pod.owner or ""), ())
        if kind == "Pod":
            old = [cluster.tasks[pod.name]] if pod.name in cluster.tasks else []
        # Only requests are compared, since webhooks add rules and labels of their own.
        requests = [task.info.requests for task in old if task.info.role == pod.role]
        if kind in _IMMUTABLE and requests and pod.requests not in requests:
            refused[f"{kind} {pod.namespace}/{name}"] = _IMMUTABLE[kind]
    for subject, refuser in refused.items():
        yield f"{refuser} refuses other requests for the {subject}, which exists; delete it first"


def _present(cluster: Cluster) -> dict[Owner, list[Task]]:
    present: dict[Owner, list[Task]] = {}
    for task in cluster.tasks.values():
        for workload in workloads_of(task.info) if task.status in REQUESTED else ():
            present.setdefault((task.info.namespace, workload), []).append(task)
    return present


def _spec(pod: TaskInfo) -> object:
    """What a template decides. The API server adds tolerations of its own to every pod."""
    rules = [
        rule
        for rule in pod.constraints
        if not (isinstance(rule, Toleration) and (rule.key or "").startswith("node.kubernetes.io/"))
    ]
    return pod.role, pod.requests, frozenset(rules), pod.card_requests, pod.images


def _is_there(cluster: Cluster, pod: TaskInfo) -> bool:
    known = cluster.tasks.get(pod.name)
    return known is not None and not pod.node and _spec(known.info) == _spec(pod)


def _difference(wanted: list[TaskInfo], present: list[Task]) -> tuple[list[TaskInfo], list[Task]]:
    """The pods to create, and those to delete: as a ReplicaSet does, waiting and young ones."""
    unclaimed: dict[object, dict[str, Task]] = {}
    for task in sorted(present, key=lambda task: (not task.node, task.created, task.name)):
        unclaimed.setdefault(_spec(task.info), {})[task.name] = task
    unnamed = [pod for pod in wanted if not unclaimed.get(_spec(pod), {}).pop(pod.name, None)]
    missing = []
    for pod in unnamed:
        if alike := unclaimed.get(_spec(pod)):
            del alike[next(iter(alike))]
        else:
            missing.append(pod)
    return missing, [task for alike in unclaimed.values() for task in alike.values()]


def _under_free_names(
    pods: list[TaskInfo], cluster: Cluster, leaving: set[str]
) -> Iterator[TaskInfo]:
    for pod in pods:
        name = pod.name
        while name in cluster.tasks and name not in leaving:
            name += "-new"
        yield attrs.evolve(pod, name=name)


def _merged(cluster: Cluster, info: Info, renamed: dict[str, str]) -> Info:
    """Applying an object leaves its status as it is."""
    if isinstance(info, JobInfo) and (job := cluster.jobs.get(renamed.get(info.name, info.name))):
        kept = {field: getattr(job.info, field) for field in ("name", "uid", "created", "phase")}
        return attrs.evolve(info, **kept)
    if isinstance(info, JobInfo) and info.name in renamed:
        return attrs.evolve(info, name=renamed[info.name])
    if isinstance(info, QueueInfo) and (queue := cluster.queues.get(info.name)):
        return attrs.evolve(info, created=queue.info.created, open=info.open and queue.info.open)
    if isinstance(info, QuotaInfo) and (quota := cluster._books.quotas.get(info.name)):
        return attrs.evolve(info, used=info.used or quota.used)
    if isinstance(info, BudgetInfo) and (budget := cluster._books.budgets.by_name.get(info.name)):
        return attrs.evolve(budget.info, selector=info.selector) if not info.allowed else info
    return info
