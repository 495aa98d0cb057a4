"""Making room for a whole gang, or for none of it.

A plan has up to five steps, and most end at the first.

1. Sums and counts of slots say whether it could work with every candidate gone.
2. If the gang fits the room that is or will be free, it evicts nobody.
3. Each member takes the node with the cheapest victims. Then come those that free quota.
4. If that fails where greed may be to blame, or succeeds among few candidates, whole sets of
   victims are searched.
5. Victims that the gang does not need, in these places or in others, are given back.
"""

from collections.abc import Callable, Sequence

from batchsched.cluster import Job, Task
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.admission import passes_without_victims
from batchsched.framework.eviction.attempt import Attempt
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.needs import Need
from batchsched.framework.eviction.plan import Plan
from batchsched.framework.eviction.precheck import could_succeed
from batchsched.framework.eviction.request import Request
from batchsched.framework.eviction.screening import (
    is_unbounded,
    out_of_reach,
    should_ask_first,
    unjustified,
)
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import Victim, Victims
from batchsched.framework.placement.gang import in_order
from batchsched.model import JobPhase

SolutionTest = Callable[[Sequence[Victim]], bool]
"""Whether a plan stands, given its victims. The books show it, and keep what the test adds."""

_SMALL_GANG = 8
"""A larger one whose mix fails mostly fails in every cycle, and costs much each time."""


class Planner:
    """Success leaves the victims evicted and the gang nominated, failure the books as they were.

    Attributes:
        plan: What it made, if it placed any task.
    """

    def __init__(
        self,
        request: Request,
        victims: Victims,
        source: VictimSource,
        accepts: SolutionTest | None = None,
    ):
        self._request = request
        self._context, self._job = request.context, request.job
        self._journal = self._context.journal
        self._victims = victims
        self._source = source
        self._accepts = accepts
        self._mark = self._journal.mark()
        self.plan: Plan | None = None

    def make_room(self, within: Domain | None) -> bool:
        context, job, request = self._context, self._job, self._request
        context.limits(job.queue)  # shares are fixed before anyone is evicted
        if not self._source.is_of_use(context, job):
            return False
        unadmitted = job.phase is JobPhase.PENDING
        if unadmitted and not _has_its_tasks(context, job):
            return request.lacks_only_room and self._passes_admission()
        if (need := request.need) is None:
            return False
        # If it has room, only other jobs' reservations are in its way.
        has_room = unadmitted and request.may_fit
        if has_room and not (request.lacks_only_room and self._passes_admission()):
            return False
        claims = Claims(context, self._source, job, need)
        likely = request.may_fit or self._follows_a_success(need)
        if not (likely or could_succeed(context, claims, need, within)):
            return False
        if context.blocked(job) is not None or (unadmitted and not request.lacks_only_room):
            return False
        made = self._plan(claims, need, within)
        worth_a_retrial = not self._source.mixes or need.tasks <= _SMALL_GANG
        if not made and self._source.kind == "reclaim" and context.evictors and worth_a_retrial:
            context.thwarted[job] = None
        return made

    def _passes_admission(self) -> bool:
        selector = VictimSelector(self._context, self._victims, self._source, self._job)
        return passes_without_victims(selector, self._request.refusals)

    def _likeness(self, need: Need) -> object:
        job, kinds = self._job, [(kind.shape, len(kind.tasks)) for kind in need.kinds]
        return self._source, job.queue, job.info.priority, kinds

    def _follows_a_success(self, need: Need) -> bool:
        """After a job just like it has made room, the sums would most likely say yes."""
        last = self._context.action_cache.get(Planner)
        return last is not None and last == (self._likeness(need), self._context.commits)

    def _plan(self, claims: Claims, need: Need, within: Domain | None) -> bool:
        context, job = self._context, self._job
        selector = VictimSelector(context, self._victims, self._source, job)
        tasks, claim = in_order(context, job, job._tasks.values()), claims.first
        if need.has_choice and claims.bars_more(tasks[: need.tasks]):
            tasks.sort(key=lambda task: selector.pricing.size(task.demand))
        tasks = _hardest_first(selector, tasks, need.tasks)
        plan = Plan(selector, claim, tasks, within)
        plan.borrows = bool(claims.barred_at_first)
        attempt = Attempt(plan, claims, need, tasks, may_fit=self._request.may_fit)
        made = self._try_and_screen(attempt, claims, need, within)
        made = made and not plan.only_trades()
        if made and (self._accepts is None or self._accepts(plan.victims)):
            if not selector.refusals:
                attempt.placer.share_searches()
            context.action_cache[Planner] = self._likeness(need), context.commits + 1
            self.plan = plan
            return True
        self._journal.unwind(self._mark)
        return False

    def _try_and_screen(
        self, attempt: Attempt, claims: Claims, need: Need, within: Domain | None
    ) -> bool:
        """If the search meets many refusals, leave out those who would refuse, and start over."""
        context, selector, claim = self._context, attempt.placer.selector, claims.first
        unbounded = is_unbounded(context, claims, claim)
        asks_first = unbounded and should_ask_first(context, self._job.queue)
        made, screenings = not asks_first and attempt.run(), 0
        while not made and (selector.should_screen or (asks_first and unbounded)):
            self._journal.unwind(self._mark)
            if unbounded:
                claims.spare(unjustified(selector, claim))
                unbounded, selector.refusing = False, set()
            else:
                scope, screenings = claims.scope(claim), screenings + 1
                # Refusals mostly come from a queue or two. If they go on, all are asked.
                queues = selector.refusing.union(scope.queues if screenings > 2 else ())
                claims.spare(out_of_reach(selector, scope, claim, queues - selector.screened))
                selector.screened |= queues
            selector.refused_nodes = 0
            if not could_succeed(context, claims, need, within):
                return False
            made = attempt.run()
        return made


def _has_its_tasks(context: Context, job: Job) -> bool:
    """Whether it could be placed, once it is admitted."""
    return bool(job.counts.pending) and (
        job.reaches_minimum("valid") or not context.starts_whole(job)
    )


def _hardest_first(selector: VictimSelector, tasks: list[Task], needed: int) -> list[Task]:
    """Those that may not evict must find room before their fellows take it; then the largest."""
    first, size = tasks[:needed], selector.pricing.size
    if not selector.claimant._subgroups:
        first.sort(key=lambda task: -size(task.demand))
    return sorted([*first, *tasks[needed:]], key=lambda task: task.info.may_preempt)
