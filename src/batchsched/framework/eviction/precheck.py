"""Whether eviction could possibly help a job, judged from sums and counts of slots alone.

Most waiting jobs fail in every cycle, and this is where they do. Each test is necessary for a plan
to exist, so none changes a decision.
"""

import numpy as np

from batchsched.cluster import Job
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.needs import Need, Room
from batchsched.framework.eviction.scope import Scope, without_jobs
from batchsched.framework.eviction.sources import (
    VictimSource,
    held_within,
)
from batchsched.framework.placement.kinds import pending_kinds
from batchsched.framework.placement.quorum import Quorum


def need_of(context: Context, job: Job) -> Need | None:
    """What the job's next step needs: its minimum, or one task. None if it has no pending task."""
    if not job.counts.pending:
        return None
    starts = context.starts_whole(job) and not job.reaches_minimum("placed")
    return Need.of(pending_kinds(context, job), Quorum.of(job) if starts else Quorum(1))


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
