"""Finding the jobs that a claim cannot touch, by asking the plugins once about each."""

import math
from collections.abc import Collection, Hashable

from batchsched.cluster import Job, Queue, Task
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.precheck import protected_jobs
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.victims import members

_FEW_JOBS = 200
_Units = tuple[int, list[list[Task]]]
"""How many tasks a job had placed, and the smallest victim that each of them is part of."""


def is_unbounded(context: Context, claims: Claims, claim: Claim) -> bool:
    """Whether only `justifies_preempt` can tell the candidates from the other jobs."""
    if claim.kind != "preempt" or claims.source.own_tasks:
        return False
    reach = claims.scope(claim).queues.get(claim.job.queue)
    return reach is not None and reach.ceiling == math.inf


def should_ask_first(context: Context, queue: Queue) -> bool:
    """Whether to ask it before a search: if that is quick, or an earlier search was refused."""
    return len(queue._jobs) <= _FEW_JOBS or (unjustified, queue) in context.action_cache


def unjustified(selector: VictimSelector, claim: Claim) -> frozenset[Job]:
    """The running jobs of the claimant's queue that no tier would let lose anything to it.

    Every claimant must ask anew, so the loop does next to nothing but ask.
    """
    context, queue = selector.context, claim.job.queue
    tiers, session = selector.source.justifiers(context, "preempt"), context.session
    known: dict[Hashable, dict[Job, _Units]] = context.for_action((unjustified, queue), dict)
    units_of, served = known.setdefault(selector.source, {}), context.served_queues.get(queue, ())

    def any_tier_agrees(*arguments: object) -> bool:
        return any(all(hook(*arguments) for hook in tier) for tier in tiers if tier)

    justifies = tiers[0][0] if len(tiers) == 1 == len(tiers[0]) else any_tier_agrees
    spared = []
    for job in queue._jobs:
        placed = job.counts.placed
        if placed and job not in served and job is not claim.job:
            entry = units_of.get(job)
            if entry is None or entry[0] != placed:
                entry = units_of[job] = placed, _smallest_units(selector, job)
            for unit in entry[1]:
                if justifies(session, claim, unit):
                    break
            else:
                spared.append(job)
    return frozenset(spared)


def _smallest_units(selector: VictimSelector, job: Job) -> list[list[Task]]:
    units, seen = [], set[Task]()
    rigid = job.counts.placed <= job.info.min_available and not job.counts.pipelined
    for task in members(job._tasks.values()):
        if not (rigid and task in seen) and (unit := next(selector.units(task), None)):
            units.append(unit)
            seen.update(unit)
    return units


def out_of_reach(
    selector: VictimSelector, scope: Scope, claim: Claim, queues: Collection[Queue]
) -> frozenset[Job]:
    """The jobs that may lose nothing as the books stand. More victims would not change that."""
    context, spared = selector.context, set(scope.spared)
    protected = protected_jobs(context, selector.source)
    for queue in filter(queues.__contains__, scope.queues):
        for job in scope.jobs(queue):
            tasks = scope.covered(context, job._tasks.values())
            if verdict := "protected" if job in protected else selector.screen(claim, job, tasks):
                spared.add(job)
                if verdict == "protected" and not scope.best_effort:
                    protected.add(job)
    return frozenset(spared)
