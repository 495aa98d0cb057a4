"""Cycles until nothing more happens."""

import time
from collections.abc import Sequence

import attrs

from batchsched.cluster import Bind, Cluster, Eviction, Nomination, TaskStatus
from batchsched.errors import InputError
from batchsched.inspect.validation import check_scheduler
from batchsched.model import TaskInfo
from batchsched.scheduler import Scheduler

MAX_CYCLES = 100


@attrs.frozen(kw_only=True)
class Settlement:
    """The `binds` and `evictions` of all `cycles`, and the tasks still `pipelined` at the end.

    `settled` is False if the last cycle allowed still changed something.
    """

    binds: Sequence[Bind]
    pipelined: Sequence[Nomination]
    evictions: Sequence[Eviction]
    cycles: int
    settled: bool


def settle(
    scheduler: Scheduler, now: float | None = None, *, max_cycles: int = MAX_CYCLES
) -> Settlement:
    """Run cycles at one time until one binds and evicts nothing, and no task is terminating.

    Between cycles, bound tasks start and terminating ones are removed. That changes the
    scheduler's cluster; pass `scheduler.fork()` to keep it as it is.
    """
    check_scheduler(scheduler)
    if not isinstance(max_cycles, int) or max_cycles < 1:
        raise InputError(f"must be at least 1, got {max_cycles!r:.60}", field="max_cycles")
    now = time.time() if now is None else now
    binds: list[Bind] = []
    evictions: list[Eviction] = []
    cycles = 0
    while True:
        result = scheduler.run_cycle(now)
        cycles += 1
        binds += result.binds
        evictions += result.evictions
        leaving = terminating(scheduler.cluster)
        settled = not (result.binds or result.evictions or leaving)
        if settled or cycles == max_cycles:
            return Settlement(
                binds=tuple(binds),
                pipelined=result.pipelined,
                evictions=tuple(evictions),
                cycles=cycles,
                settled=settled,
            )
        for name in leaving:
            scheduler.cluster.remove(TaskInfo, name)


def terminating(cluster: Cluster) -> list[str]:
    tasks = cluster.tasks.values() if cluster._books.terminating else ()
    return [task.name for task in tasks if task.status is TaskStatus.TERMINATING]
