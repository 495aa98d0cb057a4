"""Where a plan's victims may come from, and how their gangs may be taken apart."""

import abc
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar

import attrs

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Sums, Units, add
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook, first_answer
from batchsched.framework.core.victim_table import Reach
from batchsched.framework.eviction.lenders import open_lenders, victim_queues
from batchsched.framework.eviction.line_jumping import equals_of
from batchsched.framework.eviction.locks import locked_jobs
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.victims import unit_of
from batchsched.model import JobPhase
from batchsched.model.resource import SLOTS


@attrs.frozen(kw_only=True)
class VictimSource(abc.ABC):
    """The planner's first argument. `kind` says which of the plugins' hooks judge the victims."""

    kind: ClassVar[Kind]
    own_tasks: ClassVar[bool] = False
    mixes: ClassVar[bool] = False
    entitled: ClassVar[bool] = False
    respect_gangs: bool = False
    evict_whole: bool = True

    @abc.abstractmethod
    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        """How far the claim reaches into each queue, in the order of their ranks."""

    def unranked(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        """The same in any order, which may be quicker."""
        return self.reaches(context, claim)

    def scope(self, context: Context, claim: Claim, *, ranked: bool = True) -> Scope:
        best_effort = claim.task is not None and claim.task.best_effort
        job, reaches = claim.job, (self.reaches if ranked else self.unranked)(context, claim)
        own, spared = reaches.get(job.queue), self.locked(context)
        if own is not None and own.ceiling < own.unissued_ceiling == job.info.priority:
            ahead = equals_of(context, job, own.ceiling).ahead
            spared = spared | ahead if ahead else spared
        return Scope(job, reaches, self.own_tasks, best_effort, spared)

    def locked(self, context: Context) -> frozenset[Job]:
        """The jobs that their budgets keep from it, whoever claims."""

        def rules(job: Job) -> tuple[Sequence[Hook], VictimUnit]:
            hooks = context.hooks.victim_hooks[self.kind]
            return hooks.protects_stably, self.unit(context, job, job)

        return locked_jobs(context, self, rules)

    def is_of_use(self, context: Context, job: Job) -> bool:
        """False if a glance shows that it offers the job nothing that it has not been offered."""
        return True

    def barred(self, context: Context, claim: Claim) -> frozenset[str]:
        """The resources that the claim may not evict for."""
        return frozenset()

    def barred_outright(self, context: Context, claim: Claim) -> frozenset[str]:
        """More of them, judged once before the plan has changed anything."""
        return frozenset()

    def past_share(self, context: Context, claim: Claim) -> tuple[frozenset[str], Units]:
        """In which resources the claimant's queue must shrink before others may lose anything.

        Also by at least how much, where that is certain.
        """
        return self.barred(context, claim), {}

    def kind_against(self, claimant: Job, victim: Job) -> Kind:
        return self.kind

    def justifiers(self, context: Context, kind: Kind) -> Sequence[Sequence[Hook]]:
        """The tiers of hooks, one of which must agree on each victim."""
        return context.hooks.victim_hooks[kind].justifies

    def unit(self, context: Context, claimant: Job, victim: Job) -> VictimUnit:
        """How the victim may be taken apart."""
        hooks = context.hooks.victim_hooks[self.kind]
        unit = unit_of(victim, hooks.victim_unit)
        if self.respect_gangs:
            unit = max(unit_of(victim, hooks.victim_unit_regardless), VictimUnit.GANG)
        return unit if self.evict_whole or unit is VictimUnit.TASK else VictimUnit.SURPLUS


@attrs.frozen(kw_only=True)
class SameQueue(VictimSource):
    """The other jobs of the claimant's queue."""

    kind: ClassVar[Kind] = "preempt"

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        job = claim.job
        if not context.hooks.victim_hooks["preempt"].justifies:
            return {}
        ceiling = highest_victim(context, job)
        # An admitted job also goes before what was just placed for the equals behind it in line.
        jumped = job.phase is not JobPhase.PENDING and equals_of(context, job, ceiling).behind
        return {job.queue: Reach(0, ceiling, job.info.priority if jumped else ceiling)}


@attrs.frozen(kw_only=True)
class OwnTasks(VictimSource):
    """The claimant's own tasks of lower priority."""

    kind: ClassVar[Kind] = "preempt"
    own_tasks: ClassVar[bool] = True

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        if claim.task is None or not context.hooks.victim_hooks["preempt"].justifies:
            return {}
        return {claim.job.queue: Reach(0, claim.task.info.priority - 1, -math.inf)}


@attrs.frozen(kw_only=True)
class OtherQueues(VictimSource):
    """The queues that may be reclaimed from, in the order of victim queues."""

    kind: ClassVar[Kind] = "reclaim"

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        job, keys = claim.job, context.claim_keys(claim)
        if context.open_victims():
            return victim_queues(context, claim)
        # It holds until the books change, and most jobs fail.
        commits, known = context.action_cache.get(OtherQueues, (None, {}))
        if commits != context.commits:
            commits, known = context.action_cache[OtherQueues] = context.commits, {}
        key = job.queue, job.info.priority, claim.lacking, *keys
        return cached(known, key, lambda: victim_queues(context, claim))

    def unranked(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        return open_lenders(context, claim)

    def barred(self, context: Context, claim: Claim) -> frozenset[str]:
        hooks = context.hooks.victim_hooks["reclaim"].beyond_share
        return frozenset[str]().union(*[hook(context.session, claim) for hook in hooks])


@attrs.frozen(kw_only=True)
class AnyQueue(VictimSource):
    """Both together: the claimant's own queue first, which also brings it within its share."""

    kind: ClassVar[Kind] = "reclaim"
    mixes: ClassVar[bool] = True
    own: SameQueue
    others: OtherQueues

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        return {**self.own.reaches(context, claim), **self.others.reaches(context, claim)}

    def locked(self, context: Context) -> frozenset[Job]:
        own, others = self.own, self.others
        return context.for_action(
            (self, "locked"), lambda: own.locked(context) & others.locked(context)
        )

    def is_of_use(self, context: Context, job: Job) -> bool:
        queue = job.queue
        if queue not in context.served_queues:
            ceiling, levels = highest_victim(context, job), context.books.preemptable.levels
            return any([priority <= ceiling for priority in levels.get(queue, ())])
        claim = Claim("preempt", job, None, {}, frozenset())
        return bool(held_within(context, self.own.scope(context, claim), job.queue).get(SLOTS))

    def barred(self, context: Context, claim: Claim) -> frozenset[str]:
        queue = claim.job.queue
        held = held_within(context, self.own.scope(context, claim), queue)
        if not held:
            return frozenset(claim.demand)  # there is nothing to mix
        with holding_less(queue, held):
            return self.others.barred(context, claim)

    def barred_outright(self, context: Context, claim: Claim) -> frozenset[str]:
        """A queue that has its share may not trade its own jobs for other queues' room."""
        token = dict.fromkeys(claim.demand, 1)
        return self.others.barred(
            context, Claim(claim.kind, claim.job, claim.task, token, claim.lacking)
        )

    def past_share(self, context: Context, claim: Claim) -> tuple[frozenset[str], Units]:
        past, queue, excess = self.others.barred(context, claim), claim.job.queue, {}
        share = first_answer(context.hooks.deserved, context.session, queue) if past else None
        for name in past.intersection(share or ()):
            held = queue._own.allocated.get(name, 0)
            over = held + claim.demand.get(name, 0) - (share or {})[name]
            with holding_less(queue, {name: over - 1}):
                if over > 0 and name in self.others.barred(context, claim):
                    excess[name] = over
        return past, excess

    def kind_against(self, claimant: Job, victim: Job) -> Kind:
        return "preempt" if victim.queue is claimant.queue else "reclaim"

    def unit(self, context: Context, claimant: Job, victim: Job) -> VictimUnit:
        source = self.own if victim.queue is claimant.queue else self.others
        return source.unit(context, claimant, victim)


def sources_for(
    context: Context, kind: Kind, own_tasks: bool, respect_gangs: bool, evict_whole: bool
) -> list[VictimSource]:
    """What `Statement.make_room` tries in turn. The later of the two kinds also tries their mix."""
    key = sources_for, kind, own_tasks, respect_gangs, evict_whole

    def build() -> list[VictimSource]:
        rules = {kind: {"respect_gangs": respect_gangs, "evict_whole": evict_whole}}
        cls = OtherQueues if kind == "reclaim" else OwnTasks if own_tasks else SameQueue
        alone, hooks = cls(**rules[kind]), context.hooks
        other: Kind = "preempt" if kind == "reclaim" else "reclaim"
        last = hooks.last_evicting
        if (
            alone.own_tasks
            or other not in hooks.eviction_kinds
            or not last
            or kind not in last.evicts
        ):
            return [alone]
        action = hooks.eviction_kinds[other]
        rules[other] = {
            "respect_gangs": getattr(action, "respect_gangs", False),
            "evict_whole": getattr(action, "evict_whole", True),
        }
        own, others = SameQueue(**rules["preempt"]), OtherQueues(**rules["reclaim"])
        return [alone, AnyQueue(own=own, others=others)]

    return context.for_action(key, build)


def held_within(context: Context, scope: Scope, queue: Queue) -> Sums:
    """At most what the scope's tasks of that queue hold, on lost nodes too."""
    reach = scope.queues.get(queue)
    if reach is None:
        return {}
    if scope.own_tasks:
        return dict(scope.claimant._allocated)
    held = context.books.preemptable.up_to(queue, reach.ceiling)
    for job in context.served_queues.get(queue, ()):
        if job.info.priority <= reach.unissued_ceiling and job not in context.evictors:
            # The sums already have the preemptable tasks of low priority.
            counted = job.info.priority <= reach.ceiling and is_preemptable(job)
            if not counted and job not in scope.spared:
                add(held, job._allocated)
    return held


def is_preemptable(job: Job) -> bool:
    return job.info.preemptable and all([task.info.preemptable for task in job._tasks.values()])


@contextmanager
def holding_less(queue: Queue, amounts: Units) -> Iterator[None]:
    """Show plugins the queue as if it had lost that much, without moving any task."""
    accounts = list(queue._accounts)
    for account in accounts:
        add(account.allocated, amounts, -1)
    try:
        yield
    finally:
        for account in accounts:
            add(account.allocated, amounts)


def highest_victim(context: Context, job: Job) -> float:
    """The highest priority that any tier could justify preempting for the job."""
    tiers = context.hooks.victim_hooks["preempt"].up_to
    ceilings = [min([_or_unbounded(hook(job)) for hook in tier]) for tier in tiers]
    return max(ceilings, default=-math.inf)


def _or_unbounded(priority: int | None) -> float:
    return math.inf if priority is None else priority
