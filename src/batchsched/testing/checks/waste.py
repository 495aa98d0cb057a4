"""Guarantees 11 and 12: no task is started or evicted in vain."""

import math
from collections.abc import Collection, Iterator, Mapping

from batchsched import Eviction, JobPhase, TaskInfo
from batchsched.testing.checks import fitting
from batchsched.testing.checks.victims import kind_of
from batchsched.testing.scene import BrokenGuaranteeError, Scene, describe, is_whole, job_name


def check_fresh_places(scene: Scene) -> None:
    """No victim could stay if the job that it serves were placed afresh."""
    promises, evictions = scene.promises, scene.result.evictions
    served = {eviction.for_job for eviction in evictions}
    if scene.raced or not (promises.permissive and promises.gangs) or len(served) != 1:
        return
    job = scene.ledger.job(served.pop() or "")
    if job is None or job.topology or job.subgroups or any(it.job == job.name for it in evictions):
        return
    own = {seat.info.name for seat in scene.newcomers if job_name(seat.info) == job.name}
    others = [seat for seat in scene.newcomers if seat.info.name not in own]
    if (
        scene.promised
        or scene.holds_room
        or others
        or len(scene.placed(job.name)) > job.min_available
    ):
        return  # they, or its own surplus, may need the room too
    staying = [seat for name, seat in scene.seats.items() if seat.stays and name not in own]
    everyone = [eviction.task for eviction in evictions]
    for spared in (everyone, *_units(scene)):
        back = [scene.seats[name]._replace(stays=True) for name in spared]
        if seats := fitting.place_among(scene.with_running(spared), job, [*staying, *back]):
            details = f"{spared} could stay with {describe(seats)}"
            if spared is everyone:
                raise BrokenGuaranteeError(11, "a gang that fits free room evicts", details)
            raise BrokenGuaranteeError(12, "a victim could stay", details)


def _units(scene: Scene) -> Iterator[list[str]]:
    """The victims that could be given back on their own: a task, or a job's."""
    evictions = scene.result.evictions
    for name in dict.fromkeys(eviction.job for eviction in evictions):
        job, own = scene.job(name), [it for it in evictions if it.job == name]
        yield [eviction.task for eviction in own]
        if not job.subgroups and is_whole(job, scene.ready(name)) and len(own) > 1:
            yield from ([eviction.task] for eviction in own)


def check_fresh_binds(scene: Scene, last: Scene) -> None:
    """Nothing has changed since the `last` cycle, so whoever evicts now was waiting then."""
    if not scene.promises.steady or last.raced:
        return
    just_bound = {bind.task for bind in last.result.binds}
    grown = {scene.job(job_name(seat.info)).queue for seat in scene.newcomers}
    for eviction in scene.result.evictions:
        served = eviction.for_job
        if kind_of(scene, eviction) == "reclaim" and scene.job(eviction.job).queue in grown:
            continue  # its queue may have passed its share only in this cycle
        fresh = eviction.task in just_bound and served and served not in last.backing_off
        if fresh and not _met_stale_hold(last, served or "", eviction.job):
            details = f"{eviction}, by {kind_of(scene, eviction)}"
            raise BrokenGuaranteeError(12, "a task is bound and then evicted", details)


def _met_stale_hold(scene: Scene, waiting: str, victim: str) -> bool:
    """Whether room may have been kept from the job that the cycle's decisions made needless."""
    # A reservation counts on the end of a task only once that runs.
    started = {bind.job for bind in scene.result.binds if bind.task in scene.promised} - {victim}
    timed = any(scene.job(name).estimate is not None for name in started)
    if timed and scene.promises.argument("progress", "reservations"):
        return True
    # An admitted job cannot start once one ahead of it has taken its room.
    first = max([scene.job(job_name(seat.info)).priority for seat in scene.newcomers])
    return bool(scene.promises.argument("progress", "admit_by_placement")) and any(
        scene.job(waiting).priority <= job.priority <= first and not scene.placed(name)
        for name, job in scene.ledger.jobs.items()
        if job.min_resources is not None and name != waiting and name not in scene.unadmitted
    )


def check_evictors(scene: Scene, unserved: Mapping[str, Eviction]) -> None:
    """At rest, no job is `unserved`: it has had a bind since others were evicted for it."""
    for job, eviction in unserved.items():
        if scene.promises.steady and job not in scene.backing_off:
            raise BrokenGuaranteeError(12, "a job evicts and never starts", str(eviction))


def ousted_by(scene: Scene, returned: Collection[str]) -> set[str]:
    """The jobs that lost a nomination as a `returned` victim of higher priority got a place."""
    back = [job_name(seat.info) for seat in scene.newcomers if seat.info.name in returned]
    highest = max([scene.job(name).priority for name in back], default=-math.inf)
    lost = {job_name(scene.before[name].info) for name in scene.promised if name not in scene.seats}
    return {name for name in lost if scene.job(name).priority < highest}


def check_completed(scene: Scene, completed: set[str], phases: Mapping[str, JobPhase]) -> None:
    for name in sorted(completed):
        if phases.get(name, JobPhase.COMPLETED) is not JobPhase.COMPLETED:
            details = f"{name} is {phases[name]} at {scene.now}"
            raise BrokenGuaranteeError(12, "a Completed job comes back", details)


def check_other_nodes(scene: Scene, refused: Mapping[str, set[str]]) -> None:
    """A lone task goes back to a node that `refused` its job only if no other has room."""
    busy = scene.result.evictions or scene.promised or scene.holds_room
    # One job may have taken back another's place, and left some of that room to spare.
    taken_back = scene.promises.evicts_by("preempt") or scene.promises.evicts_by("reclaim")
    taken_back &= len({bind.job for bind in scene.result.binds}) > 1
    if scene.raced or not scene.promises.permissive or busy or taken_back:
        return
    for bind in scene.result.binds:
        task, job = scene.before[bind.task].info, scene.job(bind.job)
        if bind.node in refused.get(bind.job, ()) and len(scene.members[job.name]) == 1:
            without = [seat for name, seat in scene.seats.items() if name != task.name]
            elsewhere = scene.with_cordons(refused[bind.job])
            if _is_plain(task) and (seats := fitting.place_among(elsewhere, job, without)):
                details = f"{bind}, and not {describe(seats)}"
                raise BrokenGuaranteeError(12, "a node that refused is tried first", details)


def _is_plain(task: TaskInfo) -> bool:
    return not task.constraints and task.nominated_node is None
