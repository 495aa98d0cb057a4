"""Dominant resource fairness between jobs, and between the branches of a tree of queues."""

from collections.abc import Hashable, Mapping, Sequence

import attrs

from batchsched.framework import Claim, Job, Plugin, Queue, Session, Task, argument, register_plugin
from batchsched.plugins.share_tree import Rank, ShareTree
from batchsched.plugins.shares import combined, dominant_share

_TOLERANCE = 1e-6


@register_plugin("drf")
@attrs.frozen(kw_only=True)
class DominantShare(Plugin):
    """Serve first the job that holds the least of the resource that it holds most of.

    With `hierarchy`, order queues in the same way by weight, and let the first reclaim.
    """

    hierarchy: bool = argument("enableHierarchy", False)

    def uses(self, hook: str) -> bool:
        return self.hierarchy or hook not in ("queue_key", "blocks", "justifies_reclaim")

    def queue_key(self, session: Session, queue: Queue) -> Rank:
        if session.queues.get(queue.name) is not queue:
            return ()
        return ShareTree.of(session).catch_up(session).rank(queue)

    def job_key(self, session: Session, job: Job) -> float:
        return dominant_share(job.held, session.total)

    def blocks(self, session: Session, job: Job) -> str | None:
        return ShareTree.of(session).faults.get(job.queue)

    def justifies_preempt(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        job = victims[0].job
        held: Mapping[str, int] = job.held if job else {}
        left = combined(held, [task.demand for task in victims], -1)
        total, new = session.total, _new_share(session, claim)
        # Victims may be no part of a job's dominant share. Equals would then take turns for ever.
        return dominant_share(left, total) >= new - _TOLERANCE and dominant_share(held, total) > new

    def justifies_reclaim(self, session: Session, claim: Claim, victims: Sequence[Task]) -> bool:
        loss = combined({}, [task.demand for task in victims])
        tree = ShareTree.of(session).catch_up(session)
        return tree.leads(claim.job, claim.demand, victims[0].job or claim.job, loss)

    def reclaims_from(self, session: Session, claim: Claim, queue: Queue) -> bool:
        return ShareTree.of(session).catch_up(session).could_lead(claim.job, claim.demand, queue)

    def claim_key(self, session: Session, claim: Claim) -> Hashable:
        if claim.kind == "reclaim":
            return claim.job, frozenset(claim.demand.items())
        return _new_share(session, claim)


def _new_share(session: Session, claim: Claim) -> float:
    return dominant_share(combined(claim.job.held, [claim.demand]), session.total)
