"""Whether eviction could make the room that a job was refused admission for."""

from functools import partial

from batchsched.cluster import Queue, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.status import TERMINATING
from batchsched.framework.api.values import Claim, Refusal
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import VictimSelector


def passes_without_victims(selector: VictimSelector) -> bool:
    """Whether the vote would pass with permitted victims gone. Nobody stays evicted."""
    context, source, job = selector.context, selector.source, selector.claimant
    refusals = context.refusals(job, past_lack_of_room=True)
    if not refusals or job.info.min_resources is None:
        return not refusals
    lacking = frozenset[str]().union(*(refusal.lacking for refusal in refusals))
    claim = Claim(source.kind, job, None, job.info.min_resources.units, lacking)
    evicts = not source.own_tasks and lacking.isdisjoint(source.barred(context, claim))
    scope = source.scope(context, claim) if evicts else Scope(job, {})
    if not all(could_be_met(context, scope, refusal) for refusal in context.refusals(job)):
        return False
    # Equal claims share a failure, as each may take a walk over every task.
    keys = tuple(
        [key(context.session, claim) for key in context.hooks.victim_hooks[source.kind].claim_key]
    )
    key = source, job.queue, job.info.priority, job.info.min_resources, keys, context.commits
    failed: set[object] = context.for_action("admissions", set)
    if key in failed:
        return False
    mark = context.journal.mark()
    try:
        passes = _passes(selector, scope, claim)
    finally:
        context.journal.unwind(mark)
    if not passes:
        failed.add(key)
    return passes


def could_be_met(context: Context, scope: Scope, refusal: Refusal) -> bool:
    """False if the refusal says by how much it is over, and less than that could be freed."""
    if not refusal.amounts:
        return True
    queues = list(scope.queues)
    if refusal.queue is not None:
        queues = [q for q in queues if refusal.queue in [a.name for a in (q, *q.ancestors)]]
    freed = dict(_terminating(context)[1]) if refusal.queue is None else {}
    for queue in queues:
        if all([freed.get(name, 0) >= amount for name, amount in refusal.amounts.items()]):
            break
        key = _taken_by, queue, scope.queues[queue].ceiling, context.commits
        add(freed, context.for_action(key, partial(_taken_by, scope, queue)))
    return all([freed.get(name, 0) >= amount for name, amount in refusal.amounts.items()])


def _taken_by(scope: Scope, queue: Queue) -> Sums:
    """What the candidates' jobs hold, or their minimum resources where those are more."""
    taken, reach = Sums(), scope.queues[queue]
    for job in queue._jobs:
        if job.counts.placed and job.info.priority <= reach.ceiling:
            held = job._allocated
            add(taken, held)
            for name, amount in (
                job.info.min_resources.units.items() if job.info.min_resources else ()
            ):
                taken[name] = taken.get(name, 0) + max(amount - held.get(name, 0), 0)
    return taken


def _terminating(context: Context) -> tuple[list[Task], Sums]:
    """The tasks on their way out, and what they hold."""

    def find() -> tuple[list[Task], Sums]:
        books, held = context.books, Sums()
        nodes = (node for node in books.nodes.values() if any(node._releasing.values()))
        on_them = (task for node in nodes for task in node._tasks.values())
        tasks = (
            [task for task in on_them if task.status is TERMINATING] if books.terminating else []
        )
        for task in tasks:
            add(held, task.demand)
        return tasks, held

    return context.for_action((_terminating, context.commits, context.books.terminating), find)


def _passes(selector: VictimSelector, scope: Scope, claim: Claim) -> bool:
    context, job = selector.context, claim.job
    journal = context.journal
    if any(refusal.queue is None for refusal in context.refusals(job, past_lack_of_room=True)):
        for task in _terminating(context)[0]:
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
