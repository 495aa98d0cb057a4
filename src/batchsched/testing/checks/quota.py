"""Guarantees 4 and 6: what a queue surely may hold, and what it surely may not."""

from collections import Counter
from collections.abc import Iterable, Sequence

from batchsched import TaskInfo
from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, job_name

Pool = str | None
"""A queue with those below it, or None for the cluster."""


def line_of(scene: Scene, queue: str | None) -> list[str]:
    """The queue, and those above it whose limits count."""
    return scene.ledger.lineage(queue or "")[: None if scene.promises.limits_ancestors else 1]


def held_in(scene: Scene, pool: Pool, tasks: Iterable[TaskInfo]) -> Counter[str]:
    ledger = scene.ledger
    lines = ((task, line_of(scene, ledger.queue_of(ledger.tasks[task.name]))) for task in tasks)
    return total(task for task, line in lines if pool in line or (line and pool is None))


def _size(scene: Scene, pool: Pool, resource: str) -> int | None:
    if pool is not None:
        return scene.ledger.queues[pool].capability.units.get(resource)
    return sum(node.allocatable.units.get(resource, 0) for node in scene.ledger.nodes.values())


def _is_leaf(scene: Scene, queue: str) -> bool:
    parents = (info.parent for info in scene.ledger.queues.values())
    return not scene.promises.limits_ancestors or queue not in parents


def is_usable(scene: Scene, queue: str) -> bool:
    """Whether the queue runs jobs at all."""
    info = scene.ledger.queues.get(queue)
    if info is None or not info.open or not _is_leaf(scene, queue):
        return False
    if scene.promises.argument("drf", "hierarchy") and info.parent:
        return False  # its tree may be broken
    return not scene.promises.limits_ancestors or not info.parent or len(line_of(scene, queue)) > 1


def surely_allows(
    scene: Scene, queue: str, holders: Sequence[TaskInfo], tasks: Sequence[TaskInfo]
) -> bool:
    """Whether no limit keeps `tasks` out beside `holders`, even with every guarantee set aside."""
    promises, queues = scene.promises, scene.ledger.queues
    if not promises.limits_queues:
        return True
    for pool in (*line_of(scene, queue), None):
        held = held_in(scene, pool, [*holders, *tasks])
        for name in total(tasks).keys() - {"pods"}:
            kept = sum(info.guarantee.units.get(name, 0) for info in queues.values())
            size = _size(scene, pool, name)
            if size is not None and held[name] + kept > size:
                return False
            if pool == queue and promises.limits_to_weights:
                busy = {job.queue for job in scene.ledger.jobs.values()}
                busy |= set(filter(None, map(scene.ledger.queue_of, scene.ledger.tasks.values())))
                weights = sum(info.weight for info in queues.values() if info.name in busy)
                shared = (_size(scene, None, name) or 0) - kept
                if held[name] > shared * queues[queue].weight // weights:
                    return False
    return True


def check_queues(scene: Scene) -> None:
    holders = [seat.info for name, seat in scene.seats.items() if scene.holds_quota(name)]
    for seat in scene.newcomers:
        own = scene.job(job_name(seat.info)).queue
        where = f"{seat.info.name} in {own}"
        if own not in scene.ledger.queues:
            raise BrokenGuaranteeError(10, "a place for a job without a queue", where)
        if not scene.promises.limits_queues:
            continue
        if not scene.ledger.queues[own].open:
            raise BrokenGuaranteeError(7, "a place in a closed queue", where)
        for pool in (*line_of(scene, own), None):
            for name in total([seat.info]).keys() - {"pods"}:
                if (size := _size(scene, pool, name)) is None:
                    continue
                kept = 0 if scene.raced else _kept_from(scene, own, pool, name, holders)
                if (pool or kept) and (held := held_in(scene, pool, holders)[name]) + kept > size:
                    details = f"{where}: {pool or 'the cluster'} holds {held} of {size} {name}"
                    if pool and held > size:
                        raise BrokenGuaranteeError(6, "a place beyond a capability", details)
                    details += f", and {kept} are kept for others"
                    raise BrokenGuaranteeError(6, "a place in another's guarantee", details)


def _kept_from(scene: Scene, own: str, pool: Pool, name: str, holders: Sequence[TaskInfo]) -> int:
    """What other leaves in the pool left unused of their guarantees all through the cycle."""
    queues = scene.ledger.queues
    if not any(info.guarantee.units.get(name) for info in queues.values()):
        return 0

    def below_pool(queue: str) -> list[str]:
        line = line_of(scene, queue)
        return line if pool is None else line[: line.index(pool)] if pool in line else []

    for step in below_pool(own):
        guarantee = queues[step].guarantee.units.get(name, 0)
        if guarantee and (step != own or held_in(scene, own, holders)[name] <= guarantee):
            return 0
    ever = [
        entry.info
        for task, entry in scene.before.items()
        if entry.state == "running" or task in scene.promised or scene.holds_quota(task)
    ]
    kept = 0
    for queue, info in queues.items():
        path = below_pool(queue)
        capped_above = any(name in queues[step].capability for step in path[1:])
        if queue != own and path and _is_leaf(scene, queue) and not capped_above:
            sizes = (_size(scene, step, name) for step in line_of(scene, queue))
            usable = min([info.guarantee.units.get(name, 0), *(n for n in sizes if n is not None)])
            kept += max(usable - held_in(scene, queue, ever)[name], 0)
    return kept
