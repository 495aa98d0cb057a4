"""Making room for a whole gang, or for none of it."""

from collections.abc import Callable, Sequence
from functools import partial

from batchsched.cluster import Job, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.status import PENDING, PIPELINED
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE
from batchsched.framework.eviction.admission import passes_without_victims
from batchsched.framework.eviction.domain_search import EvictingDomainSearch
from batchsched.framework.eviction.exhaustive import EvictAllFallback
from batchsched.framework.eviction.placer import EvictingPlacer
from batchsched.framework.eviction.reprieve import Reprieve
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import Victim, Victims
from batchsched.framework.placement.gang import GangPlacement, in_order
from batchsched.framework.placement.placer import Placer, occupy_if_fits
from batchsched.model import JobPhase

SolutionTest = Callable[[Sequence[Victim]], bool]
"""Whether a plan stands, given its victims. The books show it, and keep what the test adds."""


class Planner:
    def __init__(
        self,
        context: Context,
        victims: Victims,
        source: VictimSource,
        job: Job,
        accepts: SolutionTest | None = None,
    ):
        self._accepts = accepts
        self._context = context
        self._journal = context.journal
        self._victims = victims
        self._source = source
        self._job = job
        self._mark = context.journal.mark()

    def make_room(self, within: Domain | None) -> bool:
        context, job = self._context, self._job
        context.limits(job.queue)  # shares are fixed before anyone is evicted
        unadmitted = job.phase is JobPhase.PENDING
        if unadmitted:
            if not all(it.lacking for it in context.refusals(job, past_lack_of_room=True)):
                return False
            if not job.counts.pending or not job.reaches_minimum("valid"):
                return passes_without_victims(context, self._victims, self._source, job)
        if context.blocked(job) is not None or not self._plan(within):
            return False
        if not unadmitted or self._victims.since(self._mark):
            return True
        self._journal.unwind(self._mark)  # it fits, so only other jobs' reservations are in its way
        return passes_without_victims(context, self._victims, self._source, job) and self._plan(
            within
        )

    def _plan(self, within: Domain | None) -> bool:
        context, job = self._context, self._job
        tasks = in_order(context, job, job._tasks.values())
        # Those that may not evict must find room before their fellows take it.
        tasks.sort(key=lambda task: task.info.may_preempt)
        goal: Sums = dict(job._allocated)
        for task in tasks[: max(job.info.min_available - job.counts.placed, 0)]:
            add(goal, task.demand)
        placer = EvictingPlacer(context, self._victims, self._source, job, goal)
        gang = GangPlacement(context, job, placer, EvictingDomainSearch(context, job, placer))
        starts = context.starts_whole(job) and not job.reaches_minimum("placed")
        if starts and not (gang.start(tasks, within) or self._otherwise(placer, tasks, within)):
            context.victim_rollbacks += placer.placed_any
            return False
        for task in tasks:
            if task.status is PENDING and context.starves(job):
                gang.grow(task, within)
        placed = [task for task in self._journal.moved_since(self._mark) if task.job is job]
        placed = [task for task in placed if task.status is PIPELINED]
        if placed and self._spare(placed) and self._is_accepted():
            return True
        context.victim_rollbacks += placer.placed_any
        self._journal.unwind(self._mark)
        return False

    def _is_accepted(self) -> bool:
        return self._accepts is None or self._accepts(self._victims.since(self._mark))

    def _otherwise(self, placer: EvictingPlacer, tasks: list[Task], within: Domain | None) -> bool:
        """Start the gang another way, if choosing victims member by member may be to blame."""
        context, job = self._context, self._job
        if not placer.failed or not (placer.placed_any or context.excess(tasks[0])):
            return False
        context.victim_rollbacks += 1
        shapes = {context.shape(task) for task in tasks}
        hardest_first = sorted(tasks, key=lambda task: task not in placer.failed)
        if len(shapes) > 1 and GangPlacement(
            context, job, placer, EvictingDomainSearch(context, job, placer)
        ).start(hardest_first, within):
            return True
        claim = placer.claim(hardest_first[0], context.shape(hardest_first[0]))
        if placer.barred(claim) & claim.lacking or not all(it.info.may_preempt for it in tasks):
            return False
        interchangeable = len(shapes) == 1 and not any(shape.cross_node_filters for shape in shapes)
        for scope in self._source.scopes(context, claim)[-1:]:
            if interchangeable and not scope.is_small:
                return False
            gang = GangPlacement(context, job, Placer(context, times=(FUTURE,)))
            selector = VictimSelector(context, self._victims, self._source, claim)
            clearing = EvictAllFallback(context, selector, partial(gang.start, tasks, within))
            return clearing.run(scope.all_tasks(context, job), thoroughly=scope.is_small)
        return False

    def _spare(self, placed: Sequence[Task]) -> bool:
        """Give back needless victims. False if a later victim took what an earlier task needs."""
        context = self._context
        wanted: dict[str, Sums] = {}
        for task in placed:
            wanted.setdefault(task.node or "", {}).update(dict.fromkeys(task.demand, 0))
        nothing_more = {name: 0 for amounts in wanted.values() for name in amounts}

        def holds() -> bool:
            within_limits = not any(
                it.excess(nothing_more) for it in context.limits(self._job.queue)
            )
            return within_limits and self._filters_hold(placed)

        if self._victims.since(self._mark):
            if not holds():
                return False
            Reprieve(context, self._victims, self._source, wanted, holds).run(self._mark)
        return True

    def _filters_hold(self, placed: Sequence[Task]) -> bool:
        context = self._context
        if all(context.shape(task).is_plain for task in placed):
            return True
        nodes = [context.books.nodes[task.node or ""] for task in placed]
        for task in placed:
            self._journal.release(task)
        pairs = zip(placed, nodes, strict=True)
        return all(occupy_if_fits(context, task, node, FUTURE) for task, node in pairs)
