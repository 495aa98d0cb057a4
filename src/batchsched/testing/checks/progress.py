"""Guarantees 4, 7, 10 and 11 in a cluster at rest: nothing waits that plainly need not."""

from collections.abc import Iterator

from batchsched import JobInfo, Scheduler
from batchsched.testing.checks import fitting, quota
from batchsched.testing.checks.victims import may_be_protected
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, describe


def check_turns(scene: Scene, scheduler: Scheduler) -> None:
    """No task is told that it only awaits its turn, when no further cycle would place it."""
    if scene.promises.steady_but_for_own and {"allocate", "backfill"} <= scene.promises.actions:
        waiting = scene.ledger.in_state("waiting")
        for job, name in {entry.job: entry.info.name for entry in waiting}.items():
            explanation = scheduler.explain(name)
            if explanation.gate in ("turn", "back-off") and job not in scene.backing_off:
                raise BrokenGuaranteeError(10, "a reason is not the true cause", str(explanation))


def waiting_jobs(scene: Scene) -> Iterator[JobInfo]:
    """Those that have no nominee, and for which fitting is reason enough to start."""
    promises = scene.promises
    if promises.permissive and "allocate" in promises.actions:
        for name in sorted({entry.job or "" for entry in scene.ledger.in_state("waiting")}):
            job = scene.ledger.job(name)
            nominated = any(entry.info.name in scene.nominees for entry in scene.members[name])
            if job is None or nominated or name in scene.backing_off:
                continue
            if promises.gangs or len(scene.members[name]) == job.min_available == 1:
                yield job


def check_starvation(scene: Scene) -> None:
    """A job gets free room, or else that of the tasks that it may surely evict."""
    if scene.holds_room or any(not seat.stays for seat in scene.seats.values()):
        return
    for job in waiting_jobs(scene):
        admitted = job.min_resources is None or job.name not in scene.unadmitted
        if seats := fitting.place(scene, job):
            if admitted:
                raise BrokenGuaranteeError(11, "a gang that fits waits", describe(seats))
            continue  # admission may hold it back from free room, but not from room that is made
        tasks = [entry.info for entry in scene.members[job.name]]
        if not all(task.may_preempt and task.requests for task in tasks):
            continue
        if not admitted and (len(tasks) > 1 or job.min_resources != tasks[0].requests):
            continue
        if len(scene.ready(job.name)) >= job.min_available:
            continue  # short only of a role or a subgroup, which is not starving
        victims = {name for name in scene.seats if _may_evict(scene, job, name, admitted=admitted)}
        if victims and (seats := fitting.place(scene, job, victims)):
            details = f"{describe(seats)}, without some of {sorted(victims)}"
            raise BrokenGuaranteeError(4, "a job starves beside room that it may take", details)


def _may_evict(scene: Scene, job: JobInfo, task: str, *, admitted: bool) -> bool:
    promises, entry = scene.promises, scene.ledger.tasks[task]
    other = scene.ledger.job(entry.job or "")
    if entry.state != "running" or other is None or other.queue not in scene.ledger.queues:
        return False
    kind = "preempt" if other.queue == job.queue else "reclaim"
    members = scene.placed(other.name)
    if any(may_be_protected(scene, it, kind) or it.name in scene.nominees for it in members):
        return False
    if not promises.evicts_by(kind) or promises.takes_only_surplus(kind):
        return False
    if not (
        promises.on("gang", "enableJobStarving") or promises.on("priority", "enableJobStarving")
    ):
        return False
    if kind == "preempt":
        return promises.preempts_by_priority_alone() and other.priority < job.priority
    return admitted and _surely_borrows(scene, other.queue) and _surely_deserves(scene, job)


def _surely_borrows(scene: Scene, queue: str) -> bool:
    """Whether all that the queue holds is on loan."""
    line = [scene.ledger.queues[name] for name in quota.line_of(scene, queue)]
    return (
        scene.promises.reclaims_by_stated_shares()
        and line[0].reclaimable
        and not len(line[0].deserved)
        and not any(info.guarantee for info in line)
    )


def _surely_deserves(scene: Scene, job: JobInfo) -> bool:
    queues = scene.ledger.queues
    if job.queue not in queues or any(info.guarantee for info in queues.values()):
        return False
    deserved = queues[job.queue].deserved.units
    waiting = [entry.info for entry in scene.members[job.name] if entry.state == "waiting"]
    holders = [seat.info for name, seat in scene.seats.items() if scene.holds_quota(name)]
    held, wanted = quota.held_in(scene, job.queue, [*holders, *waiting]), total(waiting)
    return (
        all(total([task]).keys() & deserved.keys() for task in waiting)
        and all(held[name] <= deserved[name] for name in wanted.keys() & deserved.keys())
        and quota.surely_allows(scene, job.queue, [], waiting)
    )
