"""Work that cannot be reclaimed stays within the stated `deserved` of its queue and those above."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from batchsched.framework import (
    BoundedFilter,
    Column,
    Filter,
    Job,
    Mask,
    Nodes,
    Queue,
    Reads,
    Session,
    Tally,
    Task,
    format_units,
)
from batchsched.plugins.guarantees import guaranteed
from batchsched.plugins.names import SLOTS


def is_pinned(task: Task, job: Job) -> bool:
    return not (task.info.preemptable and job.info.preemptable) or task.info.critical


def stated_share(queue: Queue) -> dict[str, int]:
    guarantee, deserved = guaranteed(queue), queue.info.deserved.units
    return {name: max(n, guarantee.get(name, 0)) for name, n in deserved.items() if name != SLOTS}


def filters(session: Session, task: Task, job: Job) -> Iterator[Filter]:
    queue = job.queue
    if queue.info.reclaimable and not is_pinned(task, job):
        return
    if (capacity := session.config.plugins.get("capacity")) is None:
        return
    # A limit covers a queue that is not reclaimable, since its own tasks can make room in that.
    levels = [queue] if queue.info.reclaimable else []
    for level in [*levels, *(queue.ancestors if getattr(capacity, "hierarchy", False) else ())]:
        for name, share in stated_share(level).items():
            if amount := task.demand.get(name):
                below = tuple(_below(level) if level is not queue else [(queue.name, True)])
                yield _WithinShare(level.name, below, name, share, amount)


def _below(queue: Queue) -> Iterator[tuple[str, bool]]:
    """The leaves, each with whether it is reclaimable."""
    if not queue.children:
        yield queue.name, queue.info.reclaimable
    for child in queue.children:
        yield from _below(child)


@attrs.frozen
class _Held(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        if (job := task.job) is None:
            return ()
        pinned = is_pinned(task, job)
        return [((job.info.queue, pinned, name), amount) for name, amount in task.demand.items()]


@attrs.frozen(cache_hash=True)
class _WithinShare(BoundedFilter):
    queue: str
    leaves: tuple[tuple[str, bool], ...]
    resource: str
    share: int
    amount: int

    reads = Reads.ALL_NODES
    eviction_helps = False
    order_matters = False

    def passes(self, nodes: Nodes) -> Mask:
        return np.full(len(nodes), self._held(nodes) + self.amount <= self.share)

    def traits(self, nodes: Nodes) -> Sequence[Column]:
        return ()

    def most_in_all(
        self, nodes: Nodes, task: object, fellows: object, slots: Column, evicting: bool
    ) -> int:
        return max(self.share - (0 if evicting else self._held(nodes)), 0) // self.amount

    def _held(self, nodes: Nodes) -> int:
        keys = [(leaf, True) for leaf, _ in self.leaves]
        keys += [(leaf, False) for leaf, reclaimable in self.leaves if not reclaimable]
        columns = (nodes.tally(_Held(), (*key, self.resource), terminating=False) for key in keys)
        return sum([sum(column[column > 0].tolist()) for column in columns])

    @property
    def reason(self) -> str:
        share = f"{self.resource} {format_units(self.resource, self.share)}"
        return (
            f"of no use, as tasks that cannot be evicted may hold no more than the {share} "
            f"that queue {self.queue!r} deserves"
        )
