"""Which victims a claim may take, one at a time."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ALLOCATED, PIPELINED
from batchsched.framework.api.values import Claim, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, VictimHooks
from batchsched.framework.core.shapes import Shape
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import (
    Victims,
    prohibition,
    protection,
    surplus_with,
    whole_with,
)

_TASK, _GANG = VictimUnit.TASK, VictimUnit.GANG


@attrs.define
class Problem:
    """A task that needs room. It may not evict for the resources in `barred`."""

    context: Context
    victims: Victims
    source: VictimSource
    victim_hooks: VictimHooks
    claim: Claim
    task: Task
    shape: Shape
    barred: frozenset[str]


class VictimSelector:
    """Notes in `refused` whether a gang or protection said no, and in `judged` if the claim did."""

    def __init__(self, context: Context, victims: Victims, source: VictimSource, claim: Claim):
        self._context = context
        self._victims = victims
        self._source = source
        self._tiers = context.hooks.victim_hooks[source.kind].justifies
        self._tier: Sequence[Hook] | None = self._tiers[0] if len(self._tiers) == 1 else None
        self._units: dict[Job, VictimUnit] = {}
        self.claim = claim
        self.refused = self.judged = False

    def find_tier(self, candidates: Iterable[Task]) -> None:
        """The first tier of plugins that yields any victim among these decides."""
        if self._tier is None:
            candidates = list(candidates)
            for tier in self._tiers:
                self._tier = tier
                for task in candidates:
                    if task.job and any(self._permitted(task.job, it) for it in self.units(task)):
                        return
            self._tier = None

    def units(self, task: Task, *, may_break: bool = True) -> Iterator[list[Task]]:
        """The sets of tasks that could go if this one must, the smaller first."""
        job = task.job
        if job is None or task.status not in ALLOCATED:
            return
        unit = self._unit(job, task)
        if unit is _TASK:
            if may_break or surplus_with(job, task) == [task] or not job.reaches_minimum():
                yield [task]
            return
        if surplus := surplus_with(job, task):
            yield surplus
        if may_break and unit is _GANG and job is not self.claim.job:
            yield whole_with(job, task)
        elif may_break and surplus is None:
            self.refused = True

    def take(self, tasks: list[Task]) -> bool:
        job = tasks[0].job
        if job is None or not self._permitted(job, tasks):
            return False
        self._victims.evict(job, tasks, self.claim, gang=self._unit(job, tasks[0]) is not _TASK)
        return True

    def take_smallest(self, task: Task, *, may_break: bool = True) -> bool:
        return any(map(self.take, self.units(task, may_break=may_break)))

    def take_each(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Evict all that may go, pausing after each."""
        return filter(self.take_smallest, tasks)

    def _unit(self, job: Job, task: Task) -> VictimUnit:
        if task.status is PIPELINED and self._context.starts_whole(job):
            return _GANG
        unit = self._units.get(job)
        if unit is None:
            unit = self._units[job] = self._source.unit(self._context, job)
        return unit

    def _permitted(self, job: Job, tasks: list[Task]) -> bool:
        context, claim = self._context, self.claim
        if protection(context, tasks, claim.kind) is not None:
            self.refused = True
            return False
        for justifies in self._tier or ():
            if not justifies(context.session, claim, tasks):
                break
        else:
            if self._tier and prohibition(context, claim, job, tasks) is None:
                return True
        self.refused = self.judged = True
        return False
