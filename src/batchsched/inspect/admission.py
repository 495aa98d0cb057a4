"""What the API server's quotas and Volcano's webhooks would refuse, before any scheduler can."""

from collections import Counter
from collections.abc import Iterable, Iterator

from batchsched.cluster import Cluster, Queue
from batchsched.formats.amounts import quota_charges
from batchsched.model import QueueInfo, QuotaInfo, TaskInfo
from batchsched.model.info import ROOT_QUEUE
from batchsched.model.quantity import format_units
from batchsched.model.resource import CPU, MEMORY

_MUST_BE_STATED = {
    f"{prefix}{name}" for name in (CPU, MEMORY) for prefix in ("", "requests.", "limits.")
}


class PodAdmission:
    """Admits new pods one by one. A task whose `owner` is not stated is no pod, and passes."""

    def __init__(self, cluster: Cluster, deleted: Iterable[TaskInfo] = ()):
        self._cluster = cluster
        self._quotas: dict[str, list[tuple[QuotaInfo, Counter[str]]]] = {}
        for _, quota in sorted(cluster._books.quotas.items()):
            self._quotas.setdefault(quota.namespace, []).append((quota, Counter(quota.used.units)))
        for task in deleted:
            for _, used in self._quotas.get(task.namespace, ()):
                used.subtract(_charges(task))

    def admit(self, task: TaskInfo) -> str | None:
        """Charge the pod to its namespace, or say why it is refused."""
        if task.owner is None:
            return None
        if task.owner.startswith("Volcano Job/") and (refusal := self._queue_refusal(task)):
            return f"Volcano's webhook refuses the job: {refusal}"
        quotas = self._quotas.get(task.namespace, ())
        charges = _charges(task) if quotas else {}
        for quota, used in quotas:
            refuses = f"the quota {quota.name} refuses the pod"
            if unstated := sorted((_MUST_BE_STATED & quota.hard.units.keys()) - charges.keys()):
                return f"{refuses}: it must state {' and '.join(unstated)}, or a LimitRange must"
            for name, hard in quota.hard.units.items():
                if (asked := charges.get(name, 0)) and used[name] + asked > hard:
                    figures = (format_units(name, amount) for amount in (used[name], asked, hard))
                    return "{}: {} {} used + {} > {}".format(refuses, name, *figures)
        for _, used in quotas:
            used.update(charges)
        return None

    def _queue_refusal(self, task: TaskInfo) -> str | None:
        job = self._cluster.jobs.get(task.job or "")
        if job is None:
            return None
        queue = self._cluster.queues.get(job.info.queue)
        if queue is None:
            return f"its queue {job.info.queue!r} does not exist"
        if not queue.info.open:
            return f"its queue {queue.name!r} is not open"
        if queue.name == ROOT_QUEUE or queue.children:
            return f"its queue {queue.name!r} is not a leaf"
        return None


def _charges(task: TaskInfo) -> dict[str, int]:
    return quota_charges(task.requests.units, task.limits.units)


def queue_refusals(queue: Queue, before: QueueInfo | None, cluster: Cluster) -> Iterator[str]:
    """Why Volcano's webhook would refuse the queue as it now stands in the cluster."""
    info = queue.info
    for name, amount in info.guarantee.units.items():
        if amount > (deserved := info.deserved.units.get(name, 0)):
            yield _above(name, "its guarantee", amount, "what it deserves", deserved)
    for name, amount in info.deserved.units.items():
        if amount > (capability := info.capability.units.get(name, amount)):
            yield _above(name, "what it deserves", amount, "its capability", capability)
    ancestors = [above for above in queue.ancestors if above.name != ROOT_QUEUE]
    if info.parent not in (None, ROOT_QUEUE) and (before is None or before.parent != info.parent):
        if info.parent not in cluster.queues or queue.fault:
            yield queue.fault or f"its parent {info.parent!r} does not exist"
        elif len((parent := ancestors[0]).children) == 1 and parent.own.allocated:
            yield f"its parent {parent.name!r} has running pods of its own"
    if queue.name != ROOT_QUEUE and (before is None or _limits(before) != _limits(info)):
        for limited in (queue, *_descendants(queue)):
            yield from _above_ancestors(limited, queue)
        for parent in (*ancestors[:1], queue):
            yield from _overpromised(parent)


def _limits(info: QueueInfo) -> object:
    return info.parent, info.capability.units, info.deserved.units, info.guarantee.units


def _descendants(queue: Queue) -> Iterator[Queue]:
    for child in queue.children:
        yield child
        yield from _descendants(child)


def _above_ancestors(queue: Queue, changed: Queue) -> Iterator[str]:
    for name, amount in queue.info.capability.units.items():
        capped = (above for above in queue.ancestors if above.info.capability.units.get(name))
        nearest = next(capped, None)
        if nearest is None or nearest.name == ROOT_QUEUE or changed not in (queue, nearest):
            continue
        if amount > (most := nearest.info.capability.units[name]):
            own, theirs = (f"the capability of {each.name}" for each in (queue, nearest))
            yield _above(name, own, amount, theirs, most)


def _overpromised(parent: Queue) -> Iterator[str]:
    for field in ("guarantee", "deserved"):
        total = Counter[str]()
        for child in parent.children:
            total.update(getattr(child.info, field).units)
        for name, amount in total.items():
            if amount > (most := getattr(parent.info, field).units.get(name, 0)):
                children = f"the sum of {field} below {parent.name}"
                yield _above(name, children, amount, f"the {field} of {parent.name}", most)


def _above(resource: str, what: str, amount: int, limit: str, most: int) -> str:
    amounts = format_units(resource, amount), format_units(resource, most)
    return f"in {resource}, {what} ({amounts[0]}) exceeds {limit} ({amounts[1]})"
