"""Guarantees 4, 6 and 8: evictions serve someone, spare the protected, and the room is kept."""

from collections.abc import Iterable

from batchsched import Eviction, JobInfo, TaskInfo
from batchsched.testing.checks.room import counts_cards_twice, overdrawn
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, is_whole, job_name, names


def kind_of(scene: Scene, eviction: Eviction) -> str | None:
    if eviction.for_job is None:
        return None
    if eviction.cause.startswith("moved for "):
        return "consolidate"
    same = scene.job(eviction.for_job).queue == scene.job(eviction.job).queue
    return "preempt" if same else "reclaim"


def check_purposes(scene: Scene) -> None:
    for eviction in scene.result.evictions:
        if not eviction.cause:
            raise BrokenGuaranteeError(10, "an eviction without a cause", str(eviction))
        if eviction.for_job is None:
            continue
        job = scene.job(eviction.for_job)
        served = [it.info for it in scene.seats.values() if job_name(it.info) == job.name]
        served = [task for task in served if scene.before[task.name].state == "waiting"]
        if not served or (scene.promises.gangs and not is_whole(job, scene.placed(job.name))):
            raise BrokenGuaranteeError(4, "a futile eviction", str(eviction))
        if scene.promises.plain_actions and not any(task.may_preempt for task in served):
            raise BrokenGuaranteeError(4, "an eviction for tasks that may not", str(eviction))


def check_needs(scene: Scene) -> None:
    """No victim could stay with every nominee's place kept, where only room can be the reason."""
    promises, evictions = scene.promises, scene.result.evictions
    if (
        scene.raced
        or scene.holds_room
        or not promises.evicts_only_for_room
        or len({it.for_job for it in evictions}) != 1
    ):
        return
    nominees = scene.nominees.values()
    if any(seat.info.constraints for seat in [*nominees, *scene.newcomers]):
        return
    if any(counts_cards_twice(scene, scene.ledger.nodes[seat.node]) for seat in nominees):
        return
    if not scene.promised.keys() <= scene.seats.keys():
        return  # a nominee that was displaced may have needed the room
    guaranteed = any(queue.guarantee.units for queue in scene.ledger.queues.values())
    shared_limits = promises.limits_ancestors or guaranteed
    for eviction in evictions:
        kind, job = kind_of(scene, eviction), scene.job(eviction.job)
        frees_quota = promises.limits_queues and (kind == "preempt" or shared_limits)
        if kind is None or frees_quota:
            continue
        alone = not promises.keeps_gangs(kind) and f"gang{kind}" not in promises.actions
        alone |= not job.subgroups and is_whole(job, scene.ready(job.name))
        spared = [
            it.task for it in evictions if it is eviction or (it.job == job.name and not alone)
        ]
        if any(scene.before[name].info.constraints for name in spared):
            continue
        staying = [it for name, it in scene.seats.items() if it.stays or name in spared]
        if not any(
            overdrawn(scene.ledger.nodes[it.node], it, [s for s in staying if s.node == it.node])
            for it in [*nominees, *scene.newcomers]
        ):
            raise BrokenGuaranteeError(4, "a needless eviction", f"{spared} could stay")


def protection(scene: Scene, task: TaskInfo, kind: str | None) -> str | None:
    """What surely protects the task from everyone."""
    if not task.preemptable or not scene.job(job_name(task)).preemptable:
        return "is not preemptable"
    system = task.critical or task.namespace == "kube-system"
    if system and scene.promises.has_say("conformance", kind):
        return "is critical"
    started = scene.before[task.name].since if task.started is None else task.started
    cooling = task.cooldown and started is not None and scene.now < started + task.cooldown
    return "is in its cooldown" if cooling and scene.promises.has_say("cdp", kind) else None


def may_be_protected(scene: Scene, task: TaskInfo, kind: str | None) -> bool:
    return bool(
        protection(scene, task, kind)
        or (task.cooldown and scene.promises.has_say("cdp", kind))
        or any(budget.covers(task) for budget in scene.ledger.budgets.values())
    )


def check_protections(scene: Scene) -> None:
    ledger = scene.ledger
    for eviction in scene.result.evictions:
        task, kind = scene.before[eviction.task].info, kind_of(scene, eviction)
        reason = None if eviction.forced else protection(scene, task, kind)
        if reason is None and eviction.for_job is not None:
            reason = _prohibition(scene, task, kind, scene.job(eviction.for_job))
        if reason is not None:
            raise BrokenGuaranteeError(6, f"a victim {reason}", str(eviction))
    for name, budget in ledger.budgets.items():
        spent = ledger.spent[name]
        fresh = [it for it in spent if any(it is new for new in scene.result.evictions)]
        fresh = [eviction for eviction in fresh if not eviction.forced]
        bound_by_it = all(scene.promises.has_say("pdb", kind_of(scene, it)) for it in fresh)
        if (
            fresh
            and bound_by_it
            and len({(it.task, it.uid) for it in spent if not it.forced}) > budget.allowed
        ):
            details = f"{budget} pays for {[it.task for it in spent]}"
            raise BrokenGuaranteeError(6, "a disruption budget is overspent", details)


def _prohibition(scene: Scene, task: TaskInfo, kind: str | None, served: JobInfo) -> str | None:
    promises, job = scene.promises, scene.job(job_name(task))
    if kind == "consolidate":
        return None
    if kind == "preempt":
        if job.priority > served.priority and promises.has_say("priority", kind):
            return "has a higher priority"
        rival = job.name != served.name and job.priority == served.priority
        return "has the same priority" if rival and promises.preempts_by_priority_alone() else None
    queue = scene.ledger.queues[job.queue]
    if not queue.reclaimable:
        return "is in a queue that is not reclaimable"
    if not any(promises.has_say(name, kind) for name in ("proportion", "capacity")):
        return None
    # At most this is left: all that the queue held at any time, less what was reclaimed.
    reclaimed = {it.task for it in scene.result.evictions if kind_of(scene, it) == "reclaim"}
    left = total(
        entry.info
        for name, entry in scene.before.items()
        if queue.name in scene.ledger.lineage(scene.ledger.queue_of(entry) or "")
        if name not in reclaimed
        if entry.state in ("running", "waiting")
        if name in scene.seats or name in scene.promised
    )
    below = (task.requests[it] and left[it] < n for it, n in queue.guarantee.units.items())
    return "takes its queue below its guarantee" if any(below) else None


def check_nominees(scene: Scene, safe: Iterable[str]) -> None:
    """A nominee that is `safe` from the host and the clock loses only to a job entitled to it."""
    for name in safe:
        if name in scene.seats:
            continue
        job = scene.job(job_name(scene.before[name].info))
        rivals = {job_name(seat.info) for seat in scene.newcomers} - {job.name}
        rivals |= {it.for_job or it.job for it in scene.result.evictions}
        if not any(_may_be_entitled(scene, scene.job(rival), job) for rival in rivals):
            others = names(seat.info for seat in scene.newcomers)
            details = f"{name} on {scene.promised[name]}; newly placed: {others}"
            raise BrokenGuaranteeError(8, "a nominee loses its room", details)


def _may_be_entitled(scene: Scene, rival: JobInfo, job: JobInfo) -> bool:
    promises = scene.promises
    if rival.name == job.name:
        return True
    if rival.queue != job.queue:
        return promises.evicts_by("reclaim")
    outranks = rival.priority > job.priority or not promises.preempts_by_priority_alone()
    return outranks and promises.evicts_by("preempt")
