"""Whether eviction could make the room that a job was refused admission for."""

from batchsched.cluster import Job
from batchsched.cluster.status import TERMINATING
from batchsched.framework.api.values import Claim
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.victims import Victims


def passes_without_victims(
    context: Context, victims: Victims, source: VictimSource, job: Job
) -> bool:
    """Whether the vote would pass with permitted victims gone. Nobody stays evicted."""
    mark = context.journal.mark()
    try:
        return _passes(context, victims, source, job)
    finally:
        context.journal.unwind(mark)


def _passes(context: Context, victims: Victims, source: VictimSource, job: Job) -> bool:
    journal, books = context.journal, context.books
    if books.terminating:
        for task in [task for task in books.tasks.values() if task.status is TERMINATING]:
            journal.vanish(task)
    refusals = context.refusals(job, past_lack_of_room=True)
    if not context.refusals(job):
        return True
    if job.info.min_resources is None or source.own_tasks:
        return False
    lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
    claim = Claim(source.kind, job, None, job.info.min_resources.units, lacking)
    victim_hooks = context.hooks.victim_hooks[source.kind]
    if any(
        not lacking.isdisjoint(hook(context.session, claim)) for hook in victim_hooks.beyond_share
    ):
        return False
    for scope in source.scopes(context, claim)[-1:]:
        # Refusals for equal claims are shared, as each may take a walk over every task.
        failed: set[object] = context.for_action("admissions", set)
        keys = tuple(key(context.session, claim) for key in victim_hooks.claim_key)
        key = (scope, job.queue, job.info.priority, job.info.min_resources, keys, context.commits)
        if key in failed:
            return False
        useful = [
            task for task in scope.all_tasks(context, job) if not lacking.isdisjoint(task.demand)
        ]
        selector = VictimSelector(context, victims, source, claim)
        selector.find_tier(useful)
        mark = journal.mark()
        for _ in selector.take_each(useful):
            for task in journal.moved_since(mark):
                if task.status is TERMINATING:
                    journal.vanish(task)
            if not context.refusals(job):
                return True
            mark = journal.mark()
        failed.add(key)
    return False
