"""One try at a plan: greedily, then in other ways, and then with the tasks beyond the minimum."""

from functools import partial

from batchsched.cluster import Task
from batchsched.cluster.status import PENDING
from batchsched.framework.api.values import Domain
from batchsched.framework.eviction.alternatives import FEW_CANDIDATES, Alternatives
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.domain_search import EvictingDomainSearch
from batchsched.framework.eviction.needs import Need
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.eviction.plan import Plan, place_in_freed_room
from batchsched.framework.eviction.quota import free_limits, free_share
from batchsched.framework.placement.gang import GangPlacement


class Attempt:
    """It may be run again once the books are back at the plan's mark."""

    def __init__(self, plan: Plan, claims: Claims, need: Need, tasks: list[Task], *, may_fit: bool):
        self._may_fit = may_fit
        self._plan = plan
        self._selector = selector = plan.selector
        self._context = selector.context
        self._journal = selector.context.journal
        self._claims = claims
        self._need = need
        self._tasks = tasks
        self._within = plan.within
        self.placer = EvictingPlacer(selector, claims, partial(_only_trades, plan, claims, need))

    def run(self) -> bool:
        context, plan, job = self._context, self._plan, self._plan.job
        plan.within = self._within
        starts = context.starts_whole(job) and not job.reaches_minimum("placed")
        # The members that were placed may be larger than the least that it claimed for.
        if starts and (not self._start() or (self._need.has_choice and plan.oversteps())):
            return False
        start, failed = self._journal.mark(), set[object]()
        for task in self._tasks if job.counts.pending else ():
            if task.status is PENDING and context.starves(job):
                kind = context.shape(task), task.info.priority, task.info.may_preempt, task.subgroup
                if kind not in failed and not self._grow(task):
                    failed.add(kind)
        if self._selector.should_screen or not plan.placed:
            return False
        if self._journal.mark() > start:
            plan.spare()
        return True

    def _start(self) -> bool:
        context, plan, need = self._context, self._plan, self._need
        if self._may_fit and place_in_freed_room(context, self._tasks, self._within):
            return True
        if not self._claims.first.lacking <= self._claims.barred_at_first:
            self._claims.scope(self._claims.first)  # before any lender has lost anything
        alternatives = Alternatives(plan, self._claims, need, self._tasks)
        if self._start_greedily(self._within):
            alternatives.improve()
            return True
        if self._selector.should_screen or self.placer.gave_up:
            return False
        for domain in alternatives.domains():
            if self._start_greedily(domain):
                plan.within = self._within
                alternatives.improve()
                return True
        return not self.placer.gave_up and alternatives.find(self.placer.failed)

    def _start_greedily(self, within: Domain | None) -> bool:
        context, plan = self._context, self._plan
        search = EvictingDomainSearch(context, plan.job, self.placer)
        gang = GangPlacement(context, plan.job, self.placer, search)
        if gang.start(self._tasks, within) and self._settle_quota():
            plan.within = search.chosen or self._within
            plan.spare()
            return True
        self._journal.unwind(plan.mark)
        return False

    def _grow(self, task: Task) -> bool:
        context, plan, mark = self._context, self._plan, self._journal.mark()
        search = EvictingDomainSearch(context, plan.job, self.placer)
        gang = GangPlacement(context, plan.job, self.placer, search)
        if gang.grow(task, self._within) and self._settle_quota():
            plan.within = search.chosen or plan.within
            return True
        self._journal.unwind(mark)
        return False

    def _settle_quota(self) -> bool:
        """Evict for the queue's limits and share. False too if a victim was a member's partner."""
        plan, claims, selector = self._plan, self._claims, self._selector
        resources, limits = plan.resources(), self._context.limits(plan.job.queue)
        excess = {name for limit in limits for name in limit.excess(resources)}
        if excess or plan.past_share():
            claim = claims.widest(
                [task for task in plan.placed if task.info.may_preempt] or plan.placed
            )
            scope = claims.scope(claim)
            if not claims.barred_at_first.isdisjoint(excess):
                return False
            if not free_limits(selector, scope, claim, resources):
                return False
            if plan.takes_below_shares() and plan.past_share():
                return False  # the rest would only trade
            if not free_share(selector, scope, claim, plan.past_share):
                return False
        return not plan.victims or plan.holds()


def _only_trades(plan: Plan, claims: Claims, need: Need) -> bool:
    """Whether a mix is bound for `Plan.only_trades`, among too many candidates to seek another.

    Its own queue's victims come first, so few more will go that are needed for their room.
    """
    if not (plan.takes_below_shares() and plan.oversteps(at_least=need.least)):
        return False
    return claims.scope(claims.first).few(plan.selector.context, FEW_CANDIDATES) is None
