"""Whether eviction could make the room that a job was refused admission for.

Nobody stays evicted. A vote that says how much the nodes must free is settled by adding up what
permitted victims hold. Any other is taken again after each victim has gone on trial.
"""

from collections.abc import Sequence
from functools import partial

from batchsched.cluster import Queue
from batchsched.cluster.amounts import Sums, Units, add
from batchsched.cluster.status import TERMINATING
from batchsched.framework.api.values import Claim, Refusal
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import VictimSource
from batchsched.framework.eviction.stock import could_free, less


def passes_without_victims(selector: VictimSelector, refusals: Sequence[Refusal]) -> bool:
    """Whether these votes, of all tiers, would pass with permitted victims gone."""
    context, source, job = selector.context, selector.source, selector.claimant
    if not refusals or job.info.min_resources is None:
        return not refusals
    over = _over_on_nodes(context, refusals)
    if over is not None and not over:
        return True
    lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
    claim = Claim(source.kind, job, None, job.info.min_resources.units, lacking)
    barred = source.barred(context, claim) | source.barred_outright(context, claim)
    evicts = not source.own_tasks and lacking.isdisjoint(barred)
    scope = source.scope(context, claim, ranked=not over) if evicts else Scope(job, {})
    if not over and not all(could_be_met(context, scope, it) for it in context.refusals(job)):
        return False
    key, failed = _likeness(context, source, claim), context.for_action("admissions", set[object])
    if key in failed:
        return False
    mark = context.journal.mark()
    try:
        if over:
            passes = could_free(selector, scope, claim, over)
        else:
            passes = _passes_on_trial(selector, scope, claim, refusals)
    finally:
        context.journal.unwind(mark)
    if not passes:
        failed.add(key)
    return passes


def could_be_met(context: Context, scope: Scope, refusal: Refusal) -> bool:
    """False if the refusal says by how much it is over, and less than that could be freed."""
    on_nodes = refusal.queue is None
    left = less(refusal.amounts, _terminating(context) if on_nodes and refusal.amounts else {})
    for queue, reach in scope.queues.items():
        if not left:
            break
        if on_nodes:
            left = less(left, context.books.preemptable.up_to(queue, reach.ceiling))
        elif refusal.queue in [above.name for above in (queue, *queue.ancestors)]:
            key = _taken_by, queue, reach.ceiling, context.commits
            left = less(left, context.for_action(key, partial(_taken_by, scope, queue)))
    return not left


def _likeness(context: Context, source: VictimSource, claim: Claim) -> object:
    """Equal claims share a failure, as each may take a walk over every task."""
    job, keys = claim.job, context.claim_keys(claim)
    return source, job.queue, job.info.priority, job.info.min_resources, keys, context.commits


def _over_on_nodes(context: Context, refusals: Sequence[Refusal]) -> Sums | None:
    """What victims must free beyond the terminating tasks. None if sums cannot tell."""
    over = Sums()
    for refusal in refusals:
        if refusal.queue is not None or not refusal.amounts:
            return None
        over |= {name: max(n, over.get(name, 0)) for name, n in refusal.amounts.items()}
    return less(over, _terminating(context))


def _taken_by(scope: Scope, queue: Queue) -> Sums:
    """What the candidates' jobs hold, or their minimum resources where those are more."""
    taken, reach = Sums(), scope.queues[queue]
    for job in queue._jobs:
        if job.counts.placed and job.info.priority <= reach.ceiling:
            add(taken, job._allocated)
            if job.info.min_resources is not None:
                add(taken, less(job.info.min_resources.units, job._allocated))
    return taken


def _terminating(context: Context) -> Units:
    """What the tasks on their way out hold on known nodes."""
    books = context.books
    held: Units = books.releasing
    for node in books.missing_nodes.values():
        held = less(held, node._releasing)
    return held


def _passes_on_trial(
    selector: VictimSelector, scope: Scope, claim: Claim, refusals: Sequence[Refusal]
) -> bool:
    context, job = selector.context, claim.job
    journal = context.journal
    if context.books.terminating and any(refusal.queue is None for refusal in refusals):
        nodes = [node for node in context.books.nodes.values() if any(node._releasing.values())]
        for task in [t for node in nodes for t in node._tasks.values() if t.status is TERMINATING]:
            journal.vanish(task)
    for queue in scope.queues if context.refusals(job) else ():
        members = (task for other in scope.jobs(queue) for task in other._tasks.values())
        useful = scope.in_order(
            context, (t for t in members if not claim.lacking.isdisjoint(t.demand))
        )
        selector.find_tier(claim, useful)
        for task in useful:
            mark = journal.mark()
            if selector.take_smallest(scope, claim, task):
                for victim in selector.victims.since(mark):
                    for stopped in victim.stopped:
                        journal.vanish(stopped)
                if not context.refusals(job):
                    return True
    return not context.refusals(job)
