"""Whether eviction could make the room that a job was refused admission for."""

from typing import TYPE_CHECKING

from batchsched.cluster import Job
from batchsched.cluster.status import ABSENT, TERMINATING
from batchsched.framework.eviction.chooser import Chooser
from batchsched.framework.eviction.scope import Method, scopes
from batchsched.framework.eviction.victims import Victims
from batchsched.framework.terms import Claim

if TYPE_CHECKING:
    from batchsched.framework.session import Session


def passes_without_victims(session: "Session", victims: Victims, method: Method, job: Job) -> bool:
    """Whether the vote would pass with permitted victims gone. Nobody stays evicted."""
    mark = session._journal.mark()
    try:
        return _passes(session, victims, method, job)
    finally:
        session._journal.unwind(mark)


def _passes(session: "Session", victims: Victims, method: Method, job: Job) -> bool:
    journal, books = session._journal, session._books
    if books.terminating:
        for task in [task for task in books.tasks.values() if task.status is TERMINATING]:
            journal.move(task, (ABSENT, None, (), session._moment))
    refusals = session._refusals(job, past_lack_of_room=True)
    if not session.refusals(job):
        return True
    if job.info.min_resources is None or method.own_tasks:
        return False
    lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
    claim = Claim(method.kind, job, None, job.info.min_resources.units, lacking)
    judges = session._policy.judges[method.kind]
    if any(not lacking.isdisjoint(hook(session, claim)) for hook in judges.beyond_share):
        return False
    for scope in scopes(session, method, claim)[-1:]:
        # Refusals for equal claims are shared, as each may take a walk over every task.
        failed: set[object] = session._for_planner("admissions", set)
        keys = tuple(key(session, claim) for key in judges.claim_key)
        key = (scope, job.queue, job.info.priority, job.info.min_resources, keys, session._commits)
        if key in failed:
            return False
        useful = [
            task for task in scope.all_tasks(session, job) if not lacking.isdisjoint(task.demand)
        ]
        chooser = Chooser(session, victims, method, claim)
        chooser.find_tier(useful)
        mark = journal.mark()
        for _ in chooser.take_each(useful):
            for task in journal.moved_since(mark):
                if task.status is TERMINATING:
                    journal.move(task, (ABSENT, None, (), session._moment))
            if not session.refusals(job):
                return True
            mark = journal.mark()
        failed.add(key)
    return False
