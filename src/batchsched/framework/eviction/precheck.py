"""Whether eviction could possibly help a job, judged from sums and counts of slots alone.

Most waiting jobs fail in every cycle, and this is where they do. Each test is necessary for a plan
to exist, so none changes a decision.
"""

import numpy as np

from batchsched.cluster import Job
from batchsched.cluster.table import Mask
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.victim_table import Selection
from batchsched.framework.eviction.claims import Claims
from batchsched.framework.eviction.loans import lendable
from batchsched.framework.eviction.needs import Need, Room
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.sources import (
    VictimSource,
    held_within,
)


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
        candidates = candidates.without_jobs(protected)
    inside = None
    if within is not None and within.rows is not None:
        inside = np.zeros(context.table.size, dtype=bool)
        inside[within.rows] = True
    room = Room(context, candidates, barred)
    if not room.holds(need, inside, closely=True):
        return False
    return candidates is None or _loans_suffice(context, candidates, room, need, inside)


def _loans_suffice(
    context: Context, candidates: Selection, room: Room, need: Need, inside: Mask | None
) -> bool:
    """Only what lies on usable nodes helps."""
    for name in sorted(need.least.keys() & candidates.loans.keys()):
        slots = [
            room.slots(kind.demand, kind.shape.core.allowed(context.books))
            for kind in need.kinds
            if name in kind.demand
        ]
        if need.least[name] <= candidates.loans[name].min() or not slots:
            continue
        usable, free = np.logical_or.reduce(slots), Room(context).amounts(name)
        on_nodes, in_all = lendable(candidates, name, usable)
        if (np.maximum(free[usable], 0).sum() + in_all) * (1 + 1e-9) < need.least[name]:
            return False
        np.minimum(room.amounts(name), free + on_nodes, out=room.amounts(name), where=usable)
        if not room.holds(need, inside):
            return False
    return True


def protected_jobs(context: Context, source: VictimSource) -> set[Job]:
    """The jobs that screening has found protected from everyone, since the last commit."""
    if context.open_victims():
        return set()
    return context.for_action((protected_jobs, source, context.commits), set)
