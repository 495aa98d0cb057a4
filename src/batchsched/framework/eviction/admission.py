"""Whether eviction could make the room that a job was refused admission for.

Nobody stays evicted. A vote that says how much the nodes must free is settled by adding up what
permitted victims hold. Any other is taken again after each victim has gone on trial.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Sums, Units, add
from batchsched.cluster.status import TERMINATING
from batchsched.framework.api.values import Claim, Refusal, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector
from batchsched.framework.eviction.sources import VictimSource, holding_less
from batchsched.framework.eviction.victims import is_running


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
    evicts = not source.own_tasks and lacking.isdisjoint(source.barred(context, claim))
    scope = source.scope(context, claim) if evicts else Scope(job, {})
    deciding = refusals if over else context.refusals(job)
    if not all(could_be_met(context, scope, refusal) for refusal in deciding):
        return False
    key, failed = _likeness(context, source, claim), context.for_action("admissions", set[object])
    if key in failed:
        return False
    mark = context.journal.mark()
    try:
        if over:
            passes = _frees(selector, scope, claim, over)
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
    left = _less(refusal.amounts, _terminating(context) if on_nodes and refusal.amounts else {})
    for queue, reach in scope.queues.items():
        if not left:
            break
        if on_nodes:
            left = _less(left, context.books.preemptable.up_to(queue, reach.ceiling))
        elif refusal.queue in [above.name for above in (queue, *queue.ancestors)]:
            key = _taken_by, queue, reach.ceiling, context.commits
            left = _less(left, context.for_action(key, partial(_taken_by, scope, queue)))
    return not left


def _likeness(context: Context, source: VictimSource, claim: Claim) -> object:
    """Equal claims share a failure, as each may take a walk over every task."""
    job, hooks = claim.job, context.hooks.victim_hooks[source.kind].claim_key
    keys = tuple([key(context.session, claim) for key in hooks])
    return source, job.queue, job.info.priority, job.info.min_resources, keys, context.commits


def _less(amounts: Units, freed: Units) -> Sums:
    return {name: left for name, n in amounts.items() if (left := n - freed.get(name, 0)) > 0}


def _over_on_nodes(context: Context, refusals: Sequence[Refusal]) -> Sums | None:
    """What victims must free beyond the terminating tasks. None if sums cannot tell."""
    over = Sums()
    for refusal in refusals:
        if refusal.queue is not None or not refusal.amounts:
            return None
        over |= {name: max(n, over.get(name, 0)) for name, n in refusal.amounts.items()}
    return _less(over, _terminating(context))


def _taken_by(scope: Scope, queue: Queue) -> Sums:
    """What the candidates' jobs hold, or their minimum resources where those are more."""
    taken, reach = Sums(), scope.queues[queue]
    for job in queue._jobs:
        if job.counts.placed and job.info.priority <= reach.ceiling:
            add(taken, job._allocated)
            if job.info.min_resources is not None:
                add(taken, _less(job.info.min_resources.units, job._allocated))
    return taken


def _terminating(context: Context) -> Units:
    """What the tasks on their way out hold on known nodes."""
    books = context.books
    held: Units = books.releasing
    for node in books.missing_nodes.values():
        held = _less(held, node._releasing)
    return held


def _frees(selector: VictimSelector, scope: Scope, claim: Claim, over: Units) -> bool:
    """Gangs that may go whole are only counted. Moving their tasks would take far longer."""
    context, nodes = selector.context, selector.context.books.nodes
    with ExitStack() as imagined:
        for job in _largest_first(context, scope, min(over)):
            tasks = list(scope.covered(context, job._tasks.values()))
            running = [task for task in tasks if is_running(context, task)]
            if not any([job._allocated.get(name) for name in over]) or not running:
                continue
            selector.find_tier(claim, running)
            whole = len(running) == job.counts.placed and (
                len(running) == 1 == job.info.min_available
                or selector.unit(job, running[0]) is VictimUnit.GANG
            )
            if whole and selector.could_take_whole(claim, running):
                imagined.enter_context(holding_less(job.queue, job._allocated))
                gone = running
            else:
                mark = context.journal.mark()
                for task in running:
                    selector.take_smallest(scope, claim, task, may_break=not whole)
                gone = [task for victim in selector.victims.since(mark) for task in victim.stopped]
            gone = [task for task in gone if task.node in nodes]
            freed = {name: sum([task.demand.get(name, 0) for task in gone]) for name in over}
            if not (over := _less(over, freed)):
                return True
    return False


def _largest_first(context: Context, scope: Scope, resource: str) -> Iterator[Job]:
    """The scope's running jobs, by what they held when the action first asked."""

    def running() -> list[Job]:
        jobs = [job for job in context.books.all_jobs() if job.counts.bound]
        return sorted(jobs, key=lambda job: (-job._allocated.get(resource, 0), job.name))

    for job in context.for_action((_largest_first, resource), running):
        reach = scope.queues.get(job.queue)
        if reach is not None and job.info.priority <= reach.ceiling and job.counts.bound:
            yield job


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
