"""What the next cycle does for one job or task, why, and what would change that."""

from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.status import BOUND, TERMINATING
from batchsched.framework.explanation import Explanation
from batchsched.framework.explanation.building import cause_of, describe, job_of
from batchsched.framework.explanation.eviction import eviction_outlook, listed
from batchsched.framework.explanation.values import Section, render, sections
from batchsched.inspect import volcano
from batchsched.inspect.dry_run import DryRun, dry_run
from batchsched.inspect.fixing import Fix, FixSearch, cause_in_turn
from batchsched.inspect.names import find
from batchsched.inspect.validation import check_scheduler
from batchsched.inspect.volcano import Difference
from batchsched.scheduler import Scheduler, _time

_LISTED = 8


@attrs.frozen(kw_only=True)
class Finding:
    """The `explanation` of a job or task in the next cycle. `str` renders it as text.

    Attributes:
        decisions: What that cycle decides for it, and whom it evicts for it.
        fixes: The smallest changes found that start it. Each was tried on a fork.
        differences: Where Volcano would treat it otherwise.
    """

    explanation: Explanation
    decisions: Sequence[str] = ()
    fixes: Sequence[Fix] = ()
    differences: Sequence[Difference] = ()

    def __str__(self) -> str:
        return render(headline(self), parts(self))


def explain(scheduler: Scheduler, name: str, now: float | None = None) -> Finding:
    """Run the next cycle on a fork, and explain the job or task as it fared in its turn.

    `name` is looked up by `find`. Nothing is changed.
    """
    check_scheduler(scheduler)
    name, now = find(scheduler.cluster, name), _time(now)
    fork = scheduler.fork()
    subject = fork.cluster.tasks.get(name) or fork.cluster.jobs[name]
    job = job_of(subject)
    with dry_run(fork, now) as ours:
        session, search = ours.session, None
        decisions = tuple(_decisions(ours, subject))
        differences = list(volcano.in_decisions(ours))
        waiting = volcano.still_waiting(ours) & {job}
        cause = cause_of(session, subject)
        eviction = eviction_outlook(session, job, cause) if job and cause else ()
        if job and cause:
            search = FixSearch(scheduler, fork, now, ours, subject)
            cause = cause_in_turn(ours, subject, cause)
            search.begin(ours, cause)
        elif isinstance(subject, Task):
            ours.rewind_to_placing(subject)
        explanation = attrs.evolve(describe(session, subject, cause), eviction=eviction)
        if cause is None and decisions:
            explanation = attrs.evolve(explanation, reason=_outcome(ours, subject))
    differences += volcano.among_waiting(fork, now, waiting)
    return Finding(
        explanation=explanation,
        decisions=decisions,
        fixes=tuple(search.run()) if search else (),
        differences=tuple(
            difference
            for difference in differences
            if job and job.name in (difference.job, *difference.others)
        ),
    )


def _members(subject: Task | Job) -> list[Task]:
    return [subject] if isinstance(subject, Task) else list(subject.tasks.values())


def _decisions(ours: DryRun, subject: Task | Job) -> Iterator[str]:
    members, job = set(_members(subject)), job_of(subject)
    placed = [task for task in ours.placed if task in members]
    for task in placed[:_LISTED]:
        yield f"{'bind' if task.status is BOUND else 'pipeline'} {task.name} to {task.node}"
    if len(placed) > _LISTED:
        yield f"place {len(placed) - _LISTED:,} more"
    if placed and job and (names := ours.evicted_for(job)):
        yield f"evict {listed([ours.session.tasks[name] for name in names], _LISTED)} for it"
    for _, victim in ours.victims:
        if lost := [
            task for task in victim.before if task in members and task.status is TERMINATING
        ]:
            why = f" for {victim.claim.job.name}" if victim.claim else f": {victim.cause}"
            yield f"evict {listed(lost)}{why}"


def _outcome(ours: DryRun, subject: Task | Job) -> str:
    members = set(_members(subject))
    placed = [task for task in ours.placed if task in members]
    if not placed:
        return f"the next cycle evicts {'it' if isinstance(subject, Task) else 'tasks of it'}"
    if all(task.status is BOUND for task in placed):
        return "it starts in the next cycle"
    return "room is held for it, and it starts once terminating tasks have left"


def headline(finding: Finding) -> str:
    explanation = finding.explanation
    waits = f" waits ({explanation.gate})" * bool(explanation.gate)
    return f"{explanation.name}{waits}: {explanation.reason}"


def parts(finding: Finding) -> Iterator[Section]:
    yield "The next cycle", finding.decisions
    yield from sections(finding.explanation)
    if finding.explanation.gate is not None:
        fixes = [f"- {fix}" for fix in finding.fixes] or ["none of the changes that were tried"]
        yield "What would start it (each tried on a fork)", fixes
    yield "Volcano would differ", [str(difference) for difference in finding.differences]
