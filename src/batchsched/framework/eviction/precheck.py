"""Whether eviction could possibly help a job, judged from sums and counts of slots alone.

Most waiting jobs fail in every cycle, and this is where they do. Each test is necessary for a plan
to exist, so none changes a decision.
"""

import numpy as np

from batchsched.cluster import Job
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.victim_table import Selection
from batchsched.framework.eviction.claims import Claims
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
    if not room.holds(need, inside):
        return False
    return (
        candidates is None
        or claim.kind != "reclaim"
        or _loans_suffice(context, scope, candidates, room, need)
    )


def _loans_suffice(
    context: Context, scope: Scope, candidates: Selection, room: Room, need: Need
) -> bool:
    """A lender loses its loan, and one last victim. Only what lies on usable nodes helps."""
    table = context.victim_table()
    for name in {name for reach in scope.queues.values() for name, loan in reach.loans if loan}:
        wanting = [kind for kind in need.kinds if name in kind.demand]
        if name not in need.least or not wanting:
            continue
        slots = [
            room.slots(kind.demand, kind.shape.core.allowed(context.books)) for kind in wanting
        ]
        usable = np.logical_or.reduce(slots)
        free = np.maximum(Room(context).amounts(name)[usable], 0).sum()
        helpful = np.flatnonzero(usable[candidates.row])
        amounts, queues = candidates.amounts(name)[helpful], candidates.queue[helpful]
        _, first, job = np.unique(candidates.job[helpful], return_index=True, return_inverse=True)
        numbers = {table.number_of(queue): reach for queue, reach in scope.queues.items()}
        most = np.zeros(max(numbers) + 1)
        np.maximum.at(most, queues[first], np.bincount(job, amounts))
        for number, reach in numbers.items():
            most[number] += dict(reach.loans).get(name, np.inf) - 1
        lent = np.minimum(np.bincount(queues, amounts, len(most)), np.maximum(most, 0)).sum()
        if (free + lent) * (1 + 1e-9) < need.least[name]:
            return False
    return True


def protected_jobs(context: Context, source: VictimSource) -> set[Job]:
    """The jobs that screening has found protected from everyone, since the last commit."""
    if context.open_victims():
        return set()
    return context.for_action((protected_jobs, source, context.commits), set)
