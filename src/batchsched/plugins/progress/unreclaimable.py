"""Work that cannot be reclaimed stays within its queue's stated `deserved`."""

from collections.abc import Hashable, Iterable, Iterator

import attrs
import numpy as np

from batchsched.framework import Filter, Job, Mask, Nodes, Queue, Reads, Tally, Task, format_units
from batchsched.plugins.guarantees import guaranteed
from batchsched.plugins.names import SLOTS


def is_pinned(task: Task, job: Job) -> bool:
    return not (task.info.preemptable and job.info.preemptable) or task.info.critical


def stated_share(queue: Queue) -> dict[str, int]:
    guarantee, deserved = guaranteed(queue), queue.info.deserved.units
    return {name: max(n, guarantee.get(name, 0)) for name, n in deserved.items() if name != SLOTS}


def filters(task: Task, queue: Queue) -> Iterator[Filter]:
    for name, share in stated_share(queue).items():
        if amount := task.demand.get(name):
            yield _WithinShare(queue.name, name, share, amount)


@attrs.frozen
class _Pinned(Tally):
    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        job = task.job
        if job is None or not is_pinned(task, job):
            return ()
        return [((job.info.queue, name), amount) for name, amount in task.demand.items()]


@attrs.frozen
class _WithinShare(Filter):
    queue: str
    resource: str
    share: int
    amount: int

    reads = Reads.ALL_NODES
    eviction_helps = False

    def passes(self, nodes: Nodes) -> Mask:
        held = nodes.tally(_Pinned(), (self.queue, self.resource), terminating=False)
        return np.full(len(nodes), sum(held[held > 0].tolist()) + self.amount <= self.share)

    @property
    def reason(self) -> str:
        share = f"{self.resource} {format_units(self.resource, self.share)}"
        return (
            f"of no use, as tasks that cannot be evicted may hold no more than the {share} "
            f"that queue {self.queue!r} deserves"
        )
