"""Which victims a job may take: as which units, and with whose consent."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.status import ALLOCATED
from batchsched.framework.api.values import Claim, Kind, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook
from batchsched.framework.eviction.cost import Cost, Price, Pricing, cost_of
from batchsched.framework.eviction.line_jumping import stood_behind
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import (
    Victims,
    is_running,
    prohibition,
    protection_from_claims,
    surplus_with,
    whole_with,
)

_MOST_REFUSED_NODES = 4
_TASK, _GANG = VictimUnit.TASK, VictimUnit.GANG


class VictimSelector:
    """Serves one plan.

    Attributes:
        refusals: How often a plugin or a gang has said no.
        refused_nodes: On how many nodes they did.
        lenders: What each queue that has lost a victim held before that.
        refusing: The queues where they did so although the plan had taken nothing there.
        screened: The queues whose jobs that cannot lose anything are known, and out of the scope.
    """

    def __init__(self, context: Context, victims: Victims, source: VictimSource, claimant: Job):
        self.context = context
        self.victims = victims
        self.source = source
        self.claimant = claimant
        self.pricing = Pricing(context, claimant, lenders=source.kind == "reclaim")
        self.refusals = self.refused_nodes = 0
        self.refusing: set[Queue] = set()
        self.screened: set[Queue] = set()
        self.lenders: dict[Queue, Units] = {}
        self._tiers = {kind: source.justifiers(context, kind) for kind in ("preempt", "reclaim")}
        self._deciding = {kind: tiers[0] if tiers else () for kind, tiers in self._tiers.items()}
        self.has_tiers = any([len(tiers) > 1 for tiers in self._tiers.values()])
        self._units: dict[Job, VictimUnit] = {}

    @property
    def should_screen(self) -> bool:
        """Whether asking about each job once would be quicker than going on node by node."""
        return self.refused_nodes > _MOST_REFUSED_NODES and not self.refusing <= self.screened

    def unit(self, job: Job, task: Task) -> VictimUnit:
        """How the job may lose this task. One that has not started cannot start in part."""
        if not is_running(self.context, task) and self.context.starts_whole(job):
            return _GANG
        return self.running_unit(job)

    def running_unit(self, job: Job) -> VictimUnit:
        unit = self._units.get(job)
        if unit is None:
            unit = self._units[job] = self.source.unit(self.context, self.claimant, job)
        return unit

    def units(self, task: Task, *, may_break: bool = True) -> Iterator[list[Task]]:
        """The sets of tasks that could go if this one must, the smaller first."""
        job = task.job
        if job is None or task.status not in ALLOCATED:
            return
        unit = self.unit(job, task)
        if unit is _TASK:
            if may_break or surplus_with(job, task) == [task] or not job.reaches_minimum():
                yield [task]
            return
        if surplus := surplus_with(job, task):
            yield surplus
        if may_break and unit is _GANG and job is not self.claimant:
            yield whole_with(self.context, job, task)
        elif may_break and surplus is None:
            self._note_refusal(job.queue)

    def find_tier(self, claim: Claim, candidates: Sequence[Task]) -> None:
        """The first tier of plugins that yields any victim among these decides."""
        for kind, tiers in self._tiers.items():
            if len(tiers) > 1:
                judged = [task for task in candidates if self._kind(task) == kind]
                for tier in tiers:
                    self._deciding[kind] = tier
                    if any(self.permits(claim, unit) for t in judged for unit in self.units(t)):
                        break

    def permits(self, claim: Claim, tasks: list[Task]) -> bool:
        job = tasks[0].job or self.claimant
        claim = self._claim_against(claim, job)
        unprotected = protection_from_claims(self.context, tasks, claim.kind) is None
        if unprotected and self._is_entitled(claim, tasks, self._deciding[claim.kind]):
            return True
        self._note_refusal(job.queue)
        return False

    def screen(
        self, claim: Claim, job: Job, tasks: Iterable[Task]
    ) -> Literal["protected", "refused"] | None:
        """Why none of these tasks of the job could go even as the only victim, if that is so."""
        context, protected, asked = self.context, None, set[Task]()
        against = self._claim_against(claim, job)
        rigid = max(job.counts.placed, job.counts.ready) <= job.info.min_available
        for task in sorted(tasks, key=lambda task: is_running(context, task)):
            if (rigid and task in asked) or (unit := next(self.units(task), None)) is None:
                continue
            if protection_from_claims(context, unit, against.kind) is None:
                if any([self._is_entitled(against, unit, t) for t in self._tiers[against.kind]]):
                    return None
                protected = False
            elif protected is None:
                protected = True
            asked.update(unit)
        # Another claim may reach tasks that this one does not.
        return "protected" if protected and len(asked) == job.counts.placed else "refused"

    def take(
        self, scope: Scope, claim: Claim, tasks: list[Task], price: Price | None = None
    ) -> bool:
        job = tasks[0].job
        if job is None or not self.permits(claim, tasks):
            return False
        price = price or self.pricing.price(scope, job, tasks)
        gang = self.unit(job, tasks[0]) is not _TASK
        if job.queue not in self.lenders:
            self.lenders[job.queue] = dict(job.queue._own.allocated)
        self.victims.evict(job, tasks, self._claim_against(claim, job), gang=gang, price=price)
        return True

    def could_take_whole(self, claim: Claim, tasks: list[Task]) -> bool:
        """As `take` for a running job, but only its budgets show that it went."""
        context, job = self.context, tasks[0].job or self.claimant
        if context.books.budgets.by_name:
            permitted = self.permits(claim, tasks)
            for task in tasks if permitted else ():
                self.victims.spend(task, True)
            return permitted
        # No budget links the victims, so what protects one is asked once in an action.
        claim = self._claim_against(claim, job)
        ask = partial(protection_from_claims, context, tasks, claim.kind)
        if (
            context.for_action((protection_from_claims, claim.kind, job, len(tasks)), ask)
            is not None
        ):
            return False
        return self._is_entitled(claim, tasks, self._deciding[claim.kind])

    def take_smallest(
        self, scope: Scope, claim: Claim, task: Task, *, may_break: bool = True
    ) -> bool:
        return any(self.take(scope, claim, unit) for unit in self.units(task, may_break=may_break))

    def take_if_unit(
        self, scope: Scope, claim: Claim, tasks: list[Task], price: Price | None = None
    ) -> bool:
        """Take tasks that were a unit when they were chosen, if earlier victims left them one."""
        return tasks in self.units(tasks[0]) and self.take(scope, claim, tasks, price)

    def cost_since(self, mark: int) -> Cost:
        victims = self.victims.since(mark)
        below = self.pricing.below_shares(dict.fromkeys([victim.job.queue for victim in victims]))
        breaks = sum([victim.breaks for victim in victims])
        return cost_of([victim.price for victim in victims], breaks, below)

    def _kind(self, task: Task) -> Kind:
        return self.source.kind_against(self.claimant, task.job or self.claimant)

    def _claim_against(self, claim: Claim, victim: Job) -> Claim:
        kind = self.source.kind_against(self.claimant, victim)
        if kind == claim.kind:
            return attrs.evolve(claim, entitled=True) if self.source.entitled else claim
        return Claim(kind, claim.job, claim.task, claim.demand, claim.lacking)

    def _note_refusal(self, queue: Queue) -> None:
        self.refusals += 1
        held = queue._own.allocated
        if queue is self.claimant.queue or self.lenders.get(queue, held) == held:
            self.refusing.add(queue)

    def _is_entitled(self, claim: Claim, tasks: list[Task], tier: Sequence[Hook]) -> bool:
        context, job = self.context, tasks[0].job or self.claimant
        justified = bool(tier)
        for justifies in tier:
            if not justifies(context.session, claim, tasks):
                justified = self._jumped_the_line(job, tasks)
                break
        return justified and prohibition(context, claim, job, tasks) is None

    def _jumped_the_line(self, job: Job, tasks: list[Task]) -> bool:
        """Whether they have just been placed, for a job that stood behind the claimant."""
        context, journal = self.context, self.context.journal
        if tasks[0]._since is not journal.moment or job.queue is not self.claimant.queue:
            return False
        if any(task._since is not journal.moment or task in context.held_for for task in tasks):
            return False
        return stood_behind(context, job, self.claimant)
