"""Where a plan's victims may come from, and how their gangs may be taken apart."""

import abc
import itertools
import math
from typing import ClassVar

import attrs

from batchsched.cluster import Job, Queue
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import first_answer
from batchsched.framework.core.order import queue_rank
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.victims import unit_of
from batchsched.model.resource import SLOTS


@attrs.frozen(kw_only=True)
class VictimSource(abc.ABC):
    """The planner's first argument. `kind` says which of the plugins' hooks judge the victims."""

    kind: ClassVar[Kind]
    own_tasks: ClassVar[bool] = False
    respect_gangs: bool = False
    evict_whole: bool = True

    @abc.abstractmethod
    def scopes(self, context: Context, claim: Claim) -> list[Scope]:
        """Ever wider sets of candidates. A narrower one that suffices is cheaper."""

    def unit(self, context: Context, job: Job) -> VictimUnit:
        """How that job may be taken apart."""
        hooks = context.hooks.victim_hooks[self.kind]
        unit = unit_of(job, hooks.victim_unit)
        if self.respect_gangs:
            unit = max(unit_of(job, hooks.victim_unit_regardless), VictimUnit.GANG)
        return unit if self.evict_whole or unit is VictimUnit.TASK else VictimUnit.SURPLUS


@attrs.frozen(kw_only=True)
class SameQueue(VictimSource):
    """The other jobs of the claimant's queue."""

    kind: ClassVar[Kind] = "preempt"

    def scopes(self, context: Context, claim: Claim) -> list[Scope]:
        if not context.hooks.victim_hooks["preempt"].justifies:
            return []
        ceiling = highest_victim(context, claim.job)
        return [Scope(frozenset([claim.job.queue]), ceiling, None, _best_effort(claim))]


@attrs.frozen(kw_only=True)
class OwnTasks(VictimSource):
    """The claimant's own tasks of lower priority."""

    kind: ClassVar[Kind] = "preempt"
    own_tasks: ClassVar[bool] = True

    def scopes(self, context: Context, claim: Claim) -> list[Scope]:
        job, task = claim.job, claim.task
        if task is None or not context.hooks.victim_hooks["preempt"].justifies:
            return []
        return [Scope(frozenset([job.queue]), task.info.priority - 1, job, task.best_effort)]


@attrs.frozen(kw_only=True)
class OtherQueues(VictimSource):
    """The queues that may be reclaimed from, in the order of victim queues."""

    kind: ClassVar[Kind] = "reclaim"

    def scopes(self, context: Context, claim: Claim) -> list[Scope]:
        widening, included = [], frozenset[Queue]()
        for rank in _ranked(context, claim.job.queue, unshielded(context, claim)):
            included = included.union(rank)
            widening.append(Scope(included, math.inf, None, _best_effort(claim)))
        return widening


def _best_effort(claim: Claim) -> bool:
    return claim.task is not None and claim.task.best_effort


def highest_victim(context: Context, job: Job) -> float:
    """The highest priority that any tier could justify preempting for the job."""
    tiers = context.hooks.victim_hooks["preempt"].up_to
    ceilings = [min([_or_unbounded(hook(job)) for hook in tier]) for tier in tiers]
    return max(ceilings, default=-math.inf)


def unshielded(context: Context, claim: Claim) -> list[Queue]:
    """The queues that the claim may reclaim anything from."""
    victim_hooks = context.hooks.victim_hooks["reclaim"]
    return [
        queue
        for queue in context.books.queues.known.values()
        if queue is not claim.job.queue
        and queue._own.allocated.get(SLOTS)
        and queue.info.reclaimable
        and first_answer(victim_hooks.shields, context.session, claim, queue) is None
        and any(
            [
                all([it(context.session, claim, queue) for it in tier])
                for tier in victim_hooks.reclaims_from
            ]
        )
    ]


def _ranked(context: Context, claimant: Queue, queues: list[Queue]) -> list[list[Queue]]:
    if len(queues) < 2:
        return [queues] if queues else []
    hooks = context.hooks.victim_queue_key
    keys = {
        queue: (
            [key(context.session, claimant, queue) for key in hooks],
            queue_rank(context, queue),
        )
        for queue in queues
    }
    queues.sort(key=lambda queue: keys[queue][1], reverse=True)
    queues.sort(key=lambda queue: keys[queue][0])
    return [list(rank) for _, rank in itertools.groupby(queues, keys.__getitem__)]


def _or_unbounded(priority: int | None) -> float:
    return math.inf if priority is None else priority
