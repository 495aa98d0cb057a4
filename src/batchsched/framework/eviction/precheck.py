"""Whether eviction could possibly help a job, judged from sums and counts of slots alone.

Most waiting jobs fail in every cycle, and this is where they do. Each test is necessary for a plan
to exist, so none changes a decision.
"""

from collections.abc import Hashable

import attrs
import numpy as np

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Units
from batchsched.framework.api.values import Claim, Domain
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.needs import Need, Room
from batchsched.framework.eviction.scope import Scope, without_jobs
from batchsched.framework.eviction.sources import (
    VictimSource,
    held_within,
    highest_victim,
    unshielded,
)
from batchsched.framework.placement.quorum import Quorum
from batchsched.model.frozen import FrozenMap


def need_of(context: Context, job: Job) -> Need | None:
    """What the job's next step needs: its minimum, or one task. None if it has no pending task."""
    if not job.counts.pending:
        return None
    starts = context.starts_whole(job) and not job.reaches_minimum("placed")
    return Need.of(context, job.missing_tasks, Quorum.of(job) if starts else Quorum(1))


def could_succeed(context: Context, claims: Claims, need: Need, within: Domain | None) -> bool:
    """False only if the gang would find no place even with all its candidates gone."""
    claim, barred = claims.first, claims.barred_at_first
    scope = Scope(claim.job, {}) if claim.lacking <= barred else claims.scope(claim)
    for limit in context.limits(claim.job.queue):
        if excess := limit.excess(need.least):
            held = [
                held_within(context, scope, queue) for queue in filter(limit.covers, scope.queues)
            ]
            for name, over in excess.items():
                if name in barred or over > sum([sums.get(name, 0) for sums in held]):
                    return False
    candidates = scope.selection(context) if scope.queues else None
    if candidates is not None and (protected := protected_jobs(context, claims.source)):
        candidates = without_jobs(candidates, protected)
    inside = None
    if within is not None and within.rows is not None:
        inside = np.zeros(context.table.size, dtype=bool)
        inside[within.rows] = True
    return Room(context, candidates, barred).holds(need, inside)


def protected_jobs(context: Context, source: VictimSource) -> set[Job]:
    """The jobs that screening has found protected from everyone, since the last commit."""
    if context.open_victims():
        return set()
    return context.for_action((protected_jobs, source, context.commits), set)


@attrs.frozen(cache_hash=True)
class PreemptionPrecheck:
    """All that the answer depends on, so that equal jobs share it."""

    queue: Queue
    ceiling: float
    demand: Units
    keys: tuple[Hashable, ...]

    @classmethod
    def of(cls, context: Context, job: Job) -> "PreemptionPrecheck | None":
        """None unless the job holds nothing and its pending tasks all demand the same."""
        demands = {id(task.demand): task.demand for task in job.missing_tasks}
        if len(demands) != 1 or job.counts.placed or not job.queue._known:
            return None
        (each,) = demands.values()
        needed = max(job.info.min_available, 1) if context.starts_whole(job) else 1
        demand = FrozenMap({name: amount * needed for name, amount in each.items()})
        hooks, claim = context.hooks.victim_hooks["reclaim"].claim_key, _claim(job, demand)
        keys = (job.info.priority, *[key(context.session, claim) for key in hooks])
        return cls(job.queue, highest_victim(context, job), demand, keys)

    def may_help(self, context: Context, kind: str, job: Job) -> bool:
        """`job` is any of those that have this hope."""
        if context.served_queues or len(context.hooks.eviction_kinds) > 1:
            return True
        if kind == "reclaim":
            limits = context.limits(self.queue)
            if any([it.excess(self.demand) for it in limits if not it.subtree]):
                return False  # others' victims free none of this queue's own limit
            return bool(unshielded(context, _claim(job, self.demand)))
        evictable = context.books.preemptable.up_to(self.queue, self.ceiling)
        return bool(evictable) and not any(
            over > evictable.get(name, 0)
            for limit in context.limits(self.queue)
            for name, over in limit.excess(self.demand).items()
        )


def _claim(job: Job, demand: Units) -> Claim:
    return Claim("reclaim", job, None, demand, frozenset(demand))
