"""What a change would do: two forks settle, one with it and one without."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import TaskStatus
from batchsched.errors import InputError
from batchsched.inspect.changes import Change
from batchsched.inspect.settling import MAX_CYCLES, settle
from batchsched.inspect.validation import check_scheduler
from batchsched.inspect.volcano import Difference, volcano_differences
from batchsched.model import TaskInfo
from batchsched.scheduler import Scheduler, _time


@attrs.frozen
class Effect:
    """A `task` whose fate changes. `node` is where it runs, or would have; `why` may be empty."""

    task: str
    node: str
    why: str = ""


@attrs.frozen(kw_only=True)
class Diff:
    """How the tasks fare with a change, against how they would without it.

    Attributes:
        starts: Tasks that start only with the change.
        stops: Waiting tasks that start only without it, each with its reason.
        evicted: Running tasks that lose their node only with it, each with the cause.
        spared: Running tasks that are evicted only without it.
        moved: Tasks that run either way, but on another node.
        waiting: Tasks that the change adds and that do not start, each with its reason.
        settled: Whether both forks settled.
        differences: Where Volcano would decide otherwise, with the change.
    """

    starts: Sequence[Effect]
    stops: Sequence[Effect]
    evicted: Sequence[Effect]
    spared: Sequence[Effect]
    moved: Sequence[Effect]
    waiting: Sequence[Effect]
    settled: bool
    differences: Sequence[Difference]


def diff(
    scheduler: Scheduler, change: Change, now: float | None = None, *, max_cycles: int = MAX_CYCLES
) -> Diff:
    """Compare where the cluster settles with a change and without it. Nothing is changed."""
    check_scheduler(scheduler)
    if not isinstance(change, Change):
        raise InputError(f"expected a Change, got {change!r:.60}", field="change")
    now = _time(now)
    running, plain, changed = _running(scheduler), scheduler.fork(), change.fork(scheduler)
    differences = volcano_differences(changed, now)
    first = settle(plain, now, max_cycles=max_cycles)
    second = settle(changed, now, max_cycles=max_cycles)
    before, after, reasons = _running(plain), _running(changed), changed.reasons()
    removed = {name for kind, name in change.remove if kind is TaskInfo}
    causes = {eviction.task: eviction.cause for eviction in second.evictions}

    def cause(task: str) -> str:
        then = f"; then it waits: {reasons[task]}" if task in reasons else ""
        return causes.get(task, "removed by the change") + then

    lost = sorted(before.keys() - after.keys())
    gained = sorted(after.keys() - before.keys())
    return Diff(
        starts=tuple(Effect(task, after[task]) for task in gained if task not in running),
        stops=tuple(
            Effect(task, before[task], reasons.get(task) or cause(task))
            for task in lost
            if task not in running
        ),
        evicted=tuple(Effect(task, before[task], cause(task)) for task in lost if task in running),
        spared=tuple(Effect(task, after[task]) for task in gained if task in running),
        moved=tuple(
            Effect(
                task,
                after[task],
                f"{'restarts, from' if task in removed else 'in place of'} {node}",
            )
            for task, node in sorted(before.items())
            if after.get(task, node) != node
        ),
        waiting=tuple(
            Effect(task, "", why)
            for task, why in reasons.items()
            if task not in scheduler.cluster.tasks
        ),
        settled=first.settled and second.settled,
        differences=tuple(differences),
    )


def _running(scheduler: Scheduler) -> dict[str, str]:
    tasks = scheduler.cluster.tasks.values()
    return {task.name: task.node or "" for task in tasks if task.status is TaskStatus.BOUND}
