"""Guarantees 13 and 14: under `progress`, no room idles and no job waits for ever."""

from collections.abc import Sequence

from batchsched import JobInfo, PlaceInLine, Scheduler
from batchsched.testing.checks import fitting
from batchsched.testing.checks.victims import may_be_protected
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, describe, is_whole, names

_GROUP = "volcano.sh/nodegroup-name"


def check_idle_room(scene: Scene, scheduler: Scheduler) -> None:
    """At rest, no waiting job fits, within its limits, idle room that nobody holds.

    Once all that ran has ended, that means that every job that fits an empty cluster has run.
    """
    if not scene.promises.makes_progress or scene.nominees or scene.holds_room:
        return
    holders = [place for place in scheduler.line() if place.reserved_nodes]
    for holder in holders:
        _check_holder(scene, holder)
    if not scene.seats:  # nothing is left to end, so a reservation is no excuse
        holders = [place for place in holders if _awaits_tasks(scene, scene.job(place.job))]
    for name in sorted({entry.job or "" for entry in scene.ledger.in_state("waiting")}):
        job = scene.ledger.job(name)
        if job is None or name in scene.backing_off or _may_be_held_back(scene, job, holders):
            continue
        barred = {node for place in holders if place.job != name for node in place.reserved_nodes}
        barred |= {node.name for node in scene.ledger.nodes.values() if _GROUP in node.labels}
        if seats := fitting.place(scene.with_cordons(barred), job):
            if scene.running_jobs:
                raise BrokenGuaranteeError(13, "room idles while a job fits", describe(seats))
            raise BrokenGuaranteeError(14, "a job waits in an empty cluster", describe(seats))


def check_released(scene: Scene) -> None:
    """The host has let every grace pass, so no gang that may be evicted is still short."""
    promises = scene.promises
    if not promises.makes_progress or promises.takes_only_surplus(None):
        return
    for name in scene.running_jobs:
        job, members = scene.ledger.job(name), scene.placed(name)
        if job is None or job.queue not in scene.ledger.queues or is_whole(job, members):
            continue
        if not any(may_be_protected(scene, task, None) for task in members):
            details = f"{names(members)} of {job}"
            raise BrokenGuaranteeError(14, "a gang stays short for ever", details)


def _check_holder(scene: Scene, holder: PlaceInLine) -> None:
    job = scene.job(holder.job)
    if scene.running(job.name) or _awaits_tasks(scene, job):
        return
    wait = scene.promises.max_wait if job.max_wait is None else job.max_wait
    if scene.now < (job.created or 0) + wait:
        details = f"{holder} at {scene.now}"
        raise BrokenGuaranteeError(13, "room is held for a job that has no claim to it", details)


def _awaits_tasks(scene: Scene, job: JobInfo) -> bool:
    asked = total(entry.info for entry in scene.members[job.name])
    minimum = job.min_resources.units if job.min_resources else {}
    return any(amount > asked[name] for name, amount in minimum.items())


def _may_be_held_back(scene: Scene, job: JobInfo, holders: Sequence[PlaceInLine]) -> bool:
    """By what the search for a place does not model."""
    ledger = scene.ledger
    line = [ledger.queues[name] for name in ledger.lineage(job.queue)]
    if not line or any(queue.node_groups for queue in line):
        return True
    if job.name in scene.unadmitted and (_awaits_tasks(scene, job) or ledger.quotas):
        return True
    tasks = [entry.info for entry in scene.members[job.name]]
    pinned = not job.preemptable or any(not task.preemptable or task.critical for task in tasks)
    if any(len(queue.deserved) for queue in line) and (pinned or not line[0].reclaimable):
        return True
    limited = any(len(queue.capability) or queue.guarantee for queue in ledger.queues.values())
    return limited and any(holder.job != job.name for holder in holders)
