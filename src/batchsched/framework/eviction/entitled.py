"""Reclaiming a share of some nodes, whatever the queues' shares of the whole cluster."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.framework.api.values import Claim, Entitlement, Kind
from batchsched.framework.core.context import Context
from batchsched.framework.core.hooks import Hook
from batchsched.framework.core.victim_table import Reach
from batchsched.framework.eviction.planner import Planner, SolutionTest
from batchsched.framework.eviction.request import Request
from batchsched.framework.eviction.sources import OtherQueues, VictimSource
from batchsched.framework.eviction.victims import Victims


@attrs.frozen(kw_only=True)
class Borrowers(VictimSource):
    """The tasks that hold the resource of an entitlement on its nodes."""

    kind: ClassVar[Kind] = "reclaim"
    entitled: ClassVar[bool] = True
    entitlement: Entitlement

    def reaches(self, context: Context, claim: Claim) -> Mapping[Queue, Reach]:
        name, loans = self.entitlement.resource, self.entitlement.loans
        # The largest loan is called in first.
        queues = sorted(loans, key=lambda queue: (-loans[queue], queue.name))
        return {
            queue: Reach(rank, math.inf, math.inf, ((name, loans[queue]),))
            for rank, queue in enumerate(queues)
            if queue is not claim.job.queue
        }

    def locked(self, context: Context) -> frozenset[Job]:
        others = OtherQueues(respect_gangs=self.respect_gangs, evict_whole=self.evict_whole)
        return others.locked(context)  # the same for every entitlement

    def justifiers(self, context: Context, kind: Kind) -> Sequence[Sequence[Hook]]:
        name, rows = self.entitlement.resource, self.entitlement.within.rows

        def borrows(session: object, claim: Claim, tasks: Sequence[Task]) -> bool:
            nodes = (context.books.nodes.get(t.node or "") for t in tasks if name in t.demand)
            return any(node and (rows is None or node._row in rows) for node in nodes)

        return [[borrows]]


def entitlements(context: Context, queue: Queue) -> Iterator[Entitlement]:
    for hook in context.hooks.entitlements:
        yield from (it for it in hook(context.session, queue) if it.loans)


def reclaim_entitlement(
    request: Request, victims: Victims, *, respect_gangs: bool, evict_whole: bool
) -> Planner | None:
    """The planner that has made room for the job within one of its queue's entitlements."""
    context, job, need = request.context, request.job, request.need
    for entitlement in entitlements(context, job.queue) if need else ():
        name = entitlement.resource
        if need is None or not 0 < need.least.get(name, 0) <= entitlement.amount:
            continue
        most = job.held.get(name, 0) + entitlement.amount
        source = Borrowers(
            entitlement=entitlement, respect_gangs=respect_gangs, evict_whole=evict_whole
        )
        planner = Planner(request, victims, source, _holds_at_most(job, name, most))
        if planner.make_room(entitlement.within):
            return planner
    return None


def _holds_at_most(job: Job, resource: str, most: int) -> SolutionTest:
    return lambda victims: job.held.get(resource, 0) <= most
