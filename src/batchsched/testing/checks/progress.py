"""Guarantees 4, 7 and 10 in a cluster at rest: nothing waits that plainly need not."""

from batchsched import JobInfo, NodeInfo, Scheduler, TaskAntiAffinity, TaskInfo
from batchsched.testing.checks.room import counts_cards_twice, overdrawn
from batchsched.testing.checks.victims import may_be_protected
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat, job_name

# With any other plugin, a task that fits may have to wait all the same.
_PERMISSIVE = frozenset(
    {
        *("priority", "gang", "conformance", "pdb", "cdp", "overcommit", "drf", "predicates"),
        *("proportion", "capacity", "nodeorder", "binpack", "deviceshare"),
        *("network-topology-aware", "resource-strategy-fit", "task-topology"),
    }
)


def check_turns(scene: Scene, scheduler: Scheduler) -> None:
    """No task is told that it only awaits its turn, when no further cycle would place it."""
    if scene.promises.steady and {"allocate", "backfill"} <= scene.promises.actions:
        waiting = scene.ledger.in_state("waiting")
        for name in {entry.job: entry.info.name for entry in waiting}.values():
            explanation = scheduler.explain(name)
            if explanation.gate in ("turn", "back-off"):
                raise BrokenGuaranteeError(10, "a reason is not the true cause", str(explanation))


def check_starvation(scene: Scene) -> None:
    """A lone task with no constraints gets free room, or that of lower priorities in its queue."""
    promises, ledger = scene.promises, scene.ledger
    if not (promises.steady and "allocate" in promises.actions):
        return
    constraints = [it for seat in scene.seats.values() for it in seat.info.constraints]
    if promises.plugins.keys() - _PERMISSIVE or TaskAntiAffinity in map(type, constraints):
        return
    for entry in ledger.in_state("waiting"):
        task, job = entry.info, ledger.job(job_name(entry.info))
        if job is None or task.name in scene.nominees or not _is_plain(scene, task, job):
            continue
        for node in ledger.nodes.values():
            if not node.taints and not node.unschedulable and _could_run(scene, task, job, node):
                details = f"{task.name} could run on {node.name}"
                raise BrokenGuaranteeError(
                    4, "a task starves beside room that it may take", details
                )


def _is_plain(scene: Scene, task: TaskInfo, job: JobInfo) -> bool:
    queue = scene.ledger.queues.get(job.queue)
    return (
        queue is not None
        and queue.open
        and bool(task.requests)
        and len(scene.members[job.name]) == job.min_available == 1
        and not (task.constraints or task.card_requests or task.gates)
        and not (job.topology or job.subgroups or job.role_minimums)
        and job.min_resources in (None, task.requests)
    )


def _could_run(scene: Scene, task: TaskInfo, job: JobInfo, node: NodeInfo) -> bool:
    if task.requests[scene.promises.whole_cards] and counts_cards_twice(scene, node):
        return False
    seat = Seat(task, node.name, (), False, True)
    victims = {it.info.name for it in scene.on(node.name) if _may_evict(scene, task, job, it)}
    if job.min_resources is not None:
        # Admission may hold it back from free room, but not from room that preemption makes.
        staying = [it for it in scene.on(node.name) if it.stays]
        if not overdrawn(node, seat, [seat, *staying]):
            return False
    staying = [it for it in scene.on(node.name) if it.stays and it.info.name not in victims]
    return not overdrawn(node, seat, [seat, *staying]) and _has_quota(scene, task, job, victims)


def _may_evict(scene: Scene, task: TaskInfo, job: JobInfo, seat: Seat) -> bool:
    promises, entry = scene.promises, scene.ledger.tasks[seat.info.name]
    other = scene.ledger.job(entry.job or "")
    return (
        not promises.actions.isdisjoint({"preempt", "gangpreempt"})
        and promises.preempts_by_priority_alone()
        and promises.on("priority", "enableJobStarving")
        and not promises.takes_only_surplus("preempt")
        and task.may_preempt
        and entry.state == "running"
        and other is not None
        and other.queue == job.queue
        and other.priority < job.priority
        and not any(may_be_protected(scene, it, "preempt") for it in scene.placed(other.name))
    )


def _has_quota(scene: Scene, task: TaskInfo, job: JobInfo, victims: set[str]) -> bool:
    """Whether nothing but the size of the cluster could limit the queue, and that does not."""
    promises, ledger = scene.promises, scene.ledger
    if promises.plugins.keys().isdisjoint({"proportion", "capacity"}):
        return True
    queues = ledger.queues.values()
    if any(len(it.capability) or it.guarantee or it.parent for it in queues):
        return False
    busy = {it.queue for it in ledger.jobs.values()} | set(
        map(ledger.queue_of, ledger.tasks.values())
    )
    if "proportion" in promises.plugins and busy - {job.queue, None}:
        return False
    held = total([task, *(it.info for name, it in scene.seats.items() if name not in victims)])
    return all(
        held[name] <= sum(node.allocatable.units.get(name, 0) for node in ledger.nodes.values())
        for name in task.requests
    )
