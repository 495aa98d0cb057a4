"""Guarantee 12: a task moves only to room that is held for it."""

from batchsched import Cluster
from batchsched.framework import Task
from batchsched.testing.checks.room import overdrawn
from batchsched.testing.checks.victims import kind_of
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat


def placeholders(cluster: Cluster) -> list[Task]:
    """What stands in the books for the replacements that room is held for."""
    jobs = (job for queue in cluster.queues.values() for job in queue.jobs)
    return [task for job in jobs for name, task in job.tasks.items() if name not in cluster.tasks]


def check_moves(scene: Scene) -> None:
    moved = [it for it in scene.result.evictions if kind_of(scene, it) == "consolidate"]
    for eviction in moved:
        if eviction.to is None:
            raise BrokenGuaranteeError(12, "a task moves to no place", str(eviction))
        if scene.job(eviction.job).priority > scene.job(eviction.for_job or "").priority:
            raise BrokenGuaranteeError(12, "a higher priority moves", str(eviction))
    if len(moved) > scene.promises.max_moves:
        raise BrokenGuaranteeError(12, "too many tasks move in a cycle", str(moved))


def check_held_room(scene: Scene) -> None:
    """The replacements fit beside all who stay."""
    coming = [
        Seat(scene.before[eviction.task].info, eviction.to, (), False, True)
        for eviction in scene.result.evictions
        if eviction.to is not None
    ]
    for seat in coming:
        node = scene.ledger.nodes.get(seat.node)
        company = [it for it in [*scene.seats.values(), *coming] if it.node == seat.node]
        if node is None or overdrawn(node, seat, [it for it in company if it.stays]):
            details = f"{seat.info.name} on {seat.node}"
            raise BrokenGuaranteeError(12, "room is held where there is none", details)
