"""Guarantees 2, 3 and 5: gangs start whole, and end whole."""

from collections.abc import Iterable

from batchsched.testing.checks.victims import kind_of, may_be_protected
from batchsched.testing.scene import (
    BrokenGuaranteeError,
    Scene,
    is_whole,
    job_name,
    names,
    subgroup_of,
)


def check_starts(scene: Scene) -> None:
    if not scene.promises.gangs:
        return
    evicted = [scene.before[eviction.task].info for eviction in scene.result.evictions]
    for seat in [*scene.newcomers, *scene.nominees.values()]:
        name = job_name(seat.info)
        if scene.raced and seat not in scene.newcomers:
            continue
        job = scene.job(name)
        members = scene.ready(name) if seat.occupies else scene.placed(name)
        if seat.occupies:  # whether it may lose members afterwards is for `check_ends`
            members += [task for task in evicted if job_name(task) == name]
        what = "bound" if seat.occupies else "nominated"
        details = f"{seat.info.name}, with {names(members)} of {job}"
        if not is_whole(job, members):
            raise BrokenGuaranteeError(3, f"a gang is {what} in part", details)
        group = subgroup_of(job, seat.info)
        if group and sum(subgroup_of(job, it) == group for it in members) < group[0].size:
            raise BrokenGuaranteeError(3, f"a subgroup is {what} in part", details)


def check_ends(scene: Scene) -> None:
    promises, evictions = scene.promises, scene.result.evictions
    for name in dict.fromkeys(eviction.job for eviction in evictions):
        job = scene.job(name)
        kinds = {kind_of(scene, eviction) for eviction in evictions if eviction.job == name}
        if not all(map(promises.keeps_gangs, kinds)) or is_whole(job, scene.ready(name)):
            continue
        if survivors := scene.running(name):
            details = f"{names(survivors)} are left of {job}"
            raise BrokenGuaranteeError(5, "a gang is left half alive", details)
        forced = any(it.forced for it in scene.result.evictions if it.job == name)
        if all(map(promises.takes_only_surplus, kinds)) and not forced:
            raise BrokenGuaranteeError(5, "a gang loses more than its surplus", str(job))


def check_releases(scene: Scene, shortened: Iterable[str]) -> None:
    """The jobs that a refused bind left short are complete again, or released."""
    promises, ledger = scene.promises, scene.ledger
    if not (promises.gangs and promises.known) or scene.raced or promises.takes_only_surplus(None):
        return
    # One that was completed may have been preempted afterwards, which is for `check_ends`.
    victims = {it.job for it in scene.result.evictions if it.for_job is not None}
    for name in sorted(set(shortened) - victims):
        job, running = ledger.job(name), scene.running(name)
        if job is None or job.queue not in ledger.queues or not running:
            continue
        protected = any(may_be_protected(scene, task, None) for task in scene.placed(name))
        if not protected and not is_whole(job, scene.placed(name)):
            details = f"{names(running)} of {job}"
            raise BrokenGuaranteeError(2, "a refused bind leaves a gang short", details)
