"""The jobs that get past admission, found without a vote on the many that cannot.

Plugins say how much `min_resources` they could let in at most. Admitting a job never raises that
ceiling, so an earlier answer stays good and is asked for again only after a refusal. A job above
the ceiling would be refused, and a refusal changes nothing, so leaving it out changes no decision.
"""

from collections.abc import Iterator, Sequence

from batchsched.cluster import Job, Queue
from batchsched.cluster.amounts import Sums, Units
from batchsched.framework.core.context import Context
from batchsched.framework.core.order import Line, job_key
from batchsched.model import JobPhase


def admissible(context: Context, jobs: Sequence[Job]) -> Iterator[Job]:
    """In turn, those of the jobs that no plugin refuses when their turn comes."""
    ceiling, outdated, possible = admission_ceiling(context, None), False, list(jobs)
    if not _any_within(ceiling, possible):
        return
    by_queue: dict[Queue, list[Job]] = {}
    for job in possible:
        by_queue.setdefault(job.queue, []).append(job)
    ordered: set[Queue] = set()
    # One job stands for each queue. Its own are put in order only if any is left by its turn.
    turns = Line(context, [waiting[0] for waiting in by_queue.values()])
    for token in turns:
        queue = token.queue
        waiting = by_queue[queue]
        if queue not in ordered:
            ordered.add(queue)
            waiting = _left(context, queue, ceiling, waiting)
            if len(waiting) > 1:
                waiting.sort(key=lambda job: job_key(context, job), reverse=True)
        while waiting:
            job = waiting.pop()
            if not context.refusals(job):
                yield job
                outdated = True
                break
            if outdated:
                ceiling, outdated = admission_ceiling(context, None), False
                if not _any_within(ceiling, possible):
                    return
                waiting = _left(context, queue, ceiling, waiting)
        if waiting:
            by_queue[queue] = waiting
            turns.again(token)


def admission_ceiling(context: Context, queue: Queue | None) -> Sums:
    """Negative where more is taken than admission allows."""
    ceiling: Sums = {}
    for hook in context.hooks.admits_up_to:
        for name, amount in hook(context.session, queue).items():
            ceiling[name] = min(amount, ceiling.get(name, amount))
    return ceiling


def is_within(ceiling: Units, job: Job) -> bool:
    if (wanted := job.info.min_resources) is not None:
        for name, amount in wanted.units.items():
            if amount > ceiling.get(name, amount) and amount:
                return False
    return True


def _any_within(ceiling: Sums, jobs: list[Job]) -> bool:
    """Drops jobs from the end until one might be admitted, so each is passed over only once."""
    while jobs and not (is_within(ceiling, jobs[-1]) and jobs[-1].phase is JobPhase.PENDING):
        jobs.pop()
    return bool(jobs)


def _left(context: Context, queue: Queue, ceiling: Sums, jobs: list[Job]) -> list[Job]:
    """Those within both the `ceiling` and the queue's own."""
    jobs = [job for job in jobs if is_within(ceiling, job)]
    own = admission_ceiling(context, queue) if jobs else {}
    return [job for job in jobs if is_within(own, job)] if own else jobs
