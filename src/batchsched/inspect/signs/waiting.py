"""Jobs that wait here, and would not in Volcano."""

from collections.abc import Iterable, Iterator

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ALLOCATED
from batchsched.formats.amounts import PER_CARD, VGPU_NUMBER
from batchsched.framework import Session
from batchsched.framework.explanation.building import cause_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.eviction import gang_demand, listed
from batchsched.framework.explanation.values import Gate
from batchsched.inspect.differences import Difference


def in_waiting(session: Session, waiting: Iterable[Job]) -> Iterator[Difference]:
    """Jobs that a guarantee of ours holds back, by the books at the end of a dry run."""
    context = session._context
    guarantees = any(queue.info.guarantee for queue in session.queues.values())
    for job in sorted(waiting, key=lambda job: job.name):
        if job in context.vetoed:
            instead = (
                "it evicts nobody, as a job that waits would take the room; Volcano evicts for it "
                "all the same, and may do so again and again"
            )
            yield Difference(job.name, instead, "keep only one of preempt and reclaim")
        elif context.hooks.evicts and not context.books.may_evict(job):
            instead = "it evicts nobody for now, as its binds were refused; Volcano would go on"
            yield Difference(job.name, instead, "remove what makes its binds fail")
        uses_cards = any(task.info.card_requests for task in job.missing_tasks)
        if not (guarantees or uses_cards) or (cause := cause_of(session, job)) is None:
            continue
        if cause.gate in (Gate.QUEUE, Gate.ADMISSION):
            yield from _kept_by_guarantees(session, job, cause)
            yield from _charged_by_card(session, job, cause)
        elif uses_cards and cause.turned_away:
            yield from _kept_from_a_card(session, job)


def _kept_by_guarantees(session: Session, job: Job, cause: Cause) -> Iterator[Difference]:
    queue, limit, demand = job.queue, cause.limit, gang_demand(job, cause)
    wanted = {
        name: queue.total.allocated.get(name, 0) + demand.get(name, 0) for name in cause.resources
    }
    guarantee, capability = queue.info.guarantee.units, queue.info.capability.units
    if (
        wanted
        and "proportion" in session.config.plugins
        and all(
            capability.get(name, amount) < amount <= guarantee.get(name, 0)
            for name, amount in wanted.items()
        )
    ):
        instead = (
            f"the capability of queue {queue.name} holds it back; under Volcano's proportion the "
            "larger guarantee lifts that"
        )
        yield Difference(job.name, instead, "lower the guarantee to the capability")
    elif (
        limit
        and "guarantees" in limit.name
        and all(limit.amounts.get(name, 0) >= amount for name, amount in wanted.items())
    ):
        instead = (
            "it waits since others' loans already reach a queue's unused guarantee; Volcano tests "
            "each borrower alone, and starts it in that room"
        )
        yield Difference(job.name, instead, "give the borrowers capabilities that leave that room")


def _charged_by_card(session: Session, job: Job, cause: Cause) -> Iterator[Difference]:
    stated = (one for one in session.limits(job.queue) if one.excess(gang_demand(job, cause)))
    limit = cause.limit or next(stated, None)
    if not (limit and cause.resources and cause.resources <= PER_CARD.keys() & limit.amounts):
        return
    covered = [queue for queue in session.queues.values() if limit.covers(queue)]
    members = (task for queue in covered for other in queue.jobs for task in other.tasks.values())
    tasks = [task for task in members if task.status in ALLOCATED]
    tasks += job.missing_tasks[: max(job.info.min_available - job.counts.placed, 1)]

    def once(task: Task, name: str) -> int:
        return task.demand.get(name, 0) // task.demand.get(VGPU_NUMBER, 1)

    if all(sum(once(t, name) for t in tasks) <= limit.amounts[name] for name in cause.resources):
        instead = (
            f"its queue is charged {' and '.join(sorted(cause.resources))} for each card of a "
            "pod; Volcano charges that once for the pod, and starts it past the limit"
        )
        yield Difference(job.name, instead, f"limit the queue's {VGPU_NUMBER} too")


def _kept_from_a_card(session: Session, job: Job) -> Iterator[Difference]:
    """Volcano nominates nobody to a card that a terminating task holds, unless it has evicted."""
    context = session._context
    journal, mark = context.journal, context.journal.mark()
    nominees = [
        task
        for task in context.books.nominees
        if task.cards and task._since is journal.moment and task.job not in context.evictors
    ]
    for task in nominees:
        journal.release(task)
    cause = cause_of(session, job) if nominees else None
    journal.unwind(mark)
    if cause and cause.gate is Gate.TURN:
        instead = (
            f"it waits because a card that is coming free is held for {listed(nominees)}; Volcano "
            "holds none, and may start it there"
        )
        others = tuple(sorted({task.job.name for task in nominees if task.job}))
        yield Difference(job.name, instead, "add preempt, so that it gives way again", others)
