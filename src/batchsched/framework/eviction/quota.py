"""Victims that free a queue's limits or its share. They may be anywhere, even on a lost node."""

import itertools
from collections.abc import Callable, Collection, Iterable

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.cover import cheapest_cover
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector

_RIVALS = 32
"""So many more candidates than are needed compete."""


def free_limits(
    selector: VictimSelector, scope: Scope, claim: Claim, resources: Collection[str]
) -> bool:
    """Evict until the claimant's queue is within its limits. If False, some may be evicted."""
    nothing_more = dict.fromkeys(resources, 0)
    for limit in selector.context.limits(claim.job.queue):
        if limit.excess(nothing_more):
            queues = list(filter(limit.covers, scope.queues))
            if not _free(selector, scope, claim, queues, lambda: limit.excess(nothing_more)):  # noqa: B023
                return False
    return True


def free_share(
    selector: VictimSelector, scope: Scope, claim: Claim, past_share: Callable[[], Units]
) -> bool:
    """Evict from the claimant's own queue until it is within its share."""
    own = claim.job.queue
    return _free(selector, scope, claim, [own] if own in scope.queues else [], past_share)


def _free(
    selector: VictimSelector,
    scope: Scope,
    claim: Claim,
    queues: list[Queue],
    excess: Callable[[], Units],
) -> bool:
    refused: set[Task] = set()
    while lack := excess():
        if selector.should_screen:
            return False
        claim = attrs.evolve(claim, lacking=frozenset(lack))
        candidates = _candidates(selector.context, scope, queues, lack, refused)
        selector.find_tier(claim, candidates)
        cover = cheapest_cover(selector, scope, candidates, lack)
        if cover is None:
            # The nearest may be unable to go for their gangs' sake.
            everyone = _candidates(selector.context, scope, queues, None, refused)
            if (cover := cheapest_cover(selector, scope, everyone, lack)) is None:
                return False
        for tasks, price in cover.units:
            if not selector.take_if_unit(scope, claim, tasks, price):
                refused.update(tasks)
                selector.refused_nodes += 1
                break
    return True


def _candidates(
    context: Context, scope: Scope, queues: list[Queue], lack: Units | None, refused: set[Task]
) -> list[Task]:
    """The cheapest, in order: enough for what is lacking, and some more."""
    tasks: list[Task] = []
    left, spare = dict(lack or {}), _RIVALS
    for job in _cheapest_first(context, scope, queues):
        for task in scope.covered(context, job._tasks.values()):
            if task in refused or (lack and lack.keys().isdisjoint(task.demand)):
                continue
            tasks.append(task)
            spare -= not left
            left = {name: n - m for name, n in left.items() if n > (m := task.demand.get(name, 0))}
        if lack and spare <= 0:
            break
    return scope.in_order(context, tasks)


def _cheapest_first(context: Context, scope: Scope, queues: list[Queue]) -> Iterable[Job]:
    def key(job: Job) -> tuple[object, ...]:
        rank = scope.queues[job.queue].rank
        return rank, job.info.priority, not job.counts.pipelined, -job.created, job.name

    just_placed = [job for queue in queues for job in context.served_queues.get(queue, ())]
    others = sorted((job for queue in queues for job in scope.jobs(queue)), key=key)
    return dict.fromkeys(itertools.chain(just_placed, others))
