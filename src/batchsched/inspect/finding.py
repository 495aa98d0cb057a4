"""What the next cycle does for one job or task, why, and what would change that."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from batchsched.cluster import Job, Task
from batchsched.cluster.status import BOUND, TERMINATING
from batchsched.framework.explanation import Explanation, Gate
from batchsched.framework.explanation.building import cause_of, describe, job_of
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.eviction import eviction_outlook, listed
from batchsched.framework.explanation.values import Section, render, sections
from batchsched.inspect import volcano
from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun, dry_run
from batchsched.inspect.fixing import Fix, FixSearch, cause_in_turn
from batchsched.inspect.hints import node_hints
from batchsched.inspect.names import find
from batchsched.inspect.pods import awaits_pods, is_held_by_kueue
from batchsched.inspect.signs import in_decisions, in_waiting
from batchsched.inspect.traps import Trap, traps
from batchsched.inspect.validation import check_scheduler
from batchsched.model.growing import Growing
from batchsched.scheduler import Scheduler, _time


@attrs.frozen(kw_only=True)
class Finding(Growing):
    """The `explanation` of a job or task in the next cycle. `str` renders it as text.

    Attributes:
        decisions: What that cycle decides for it, and whom it evicts for it.
        fixes: The smallest changes found that start it. Each was tried on a fork.
        differences: Where Volcano would treat it otherwise.
        hints: The taints and label values of the nodes that turn it away.
        traps: The known traps of Volcano's rules that it is in.
        notes: What the answer rests on.
    """

    explanation: Explanation
    decisions: Sequence[str] = ()
    fixes: Sequence[Fix] = ()
    differences: Sequence[Difference] = ()
    hints: Sequence[str] = ()
    traps: Sequence[Trap] = ()
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return render(headline(self), parts(self))


def explain(
    scheduler: Scheduler,
    name: str,
    now: float | None = None,
    *,
    priority_classes: Mapping[str, int] | None = None,
) -> Finding:
    """Run the next cycle on a fork, and explain the job or task as it fared in its turn.

    `name` is looked up by `find`. Advice on priority names one of the `priority_classes`, if they
    are given. Nothing is changed.
    """
    check_scheduler(scheduler)
    name, now = find(scheduler.cluster, name), _time(now)
    fork = scheduler.fork()
    subject = fork.cluster.tasks.get(name) or fork.cluster.jobs[name]
    job = job_of(subject)
    with dry_run(fork, now) as ours:
        session, search = ours.session, None
        decisions = tuple(_decisions(ours, subject))
        differences = list(in_decisions(ours))
        waiting = volcano.still_waiting(ours) & {job}
        differences += in_waiting(session, [job] if job and job.counts.pending else [])
        cause = at_end = cause_of(session, subject)
        eviction = eviction_outlook(session, job, cause) if job and cause else ()
        found = traps(session, job, cause) if job and cause else []
        if job and cause:
            search = FixSearch(fork, ours, subject, priority_classes)
            cause = cause_in_turn(ours, subject, cause)
            search.begin(ours, cause)
        elif isinstance(subject, Task):
            ours.rewind_to_placing(subject)
        explanation = attrs.evolve(describe(session, subject, cause), eviction=eviction)
        if cause and any(is_held_by_kueue(task.info) for task in _members(subject)):
            held = f"Kueue holds it, until its own quotas admit it; {cause.reason}"
            explanation = attrs.evolve(explanation, reason=held)
        elif cause is None and decisions:
            explanation = attrs.evolve(explanation, reason=_outcome(ours, subject))
    differences += volcano.among_waiting(fork, now, waiting, alone=ours.is_large)
    turned_away = cause.task.info if cause and cause.task and cause.turned_away else None
    return Finding(
        explanation=explanation,
        decisions=decisions,
        notes=tuple(_notes(job, cause, at_end)),
        fixes=tuple(search.run()) if search else (),
        differences=tuple(
            difference
            for difference in differences
            if job and job.name in (difference.job, *difference.others)
        ),
        hints=tuple(node_hints(scheduler.cluster, turned_away)) if turned_away else (),
        traps=tuple(found),
    )


def _notes(job: Job | None, in_turn: Cause | None, at_end: Cause | None) -> Iterator[str]:
    if job and awaits_pods(job):
        count = job.info.min_available
        pods = f"{count} equal pods" if count > 1 else "one pod"
        yield (
            "Its pods do not exist yet, so their selectors and tolerations are unknown. Changes "
            f"are tried with its minimum resources in {pods}. If a "
            "Volcano Job made it, add that to the input."
        )
    if in_turn and at_end and at_end.gate is Gate.TURN and in_turn.gate is not Gate.TURN:
        yield "Room comes free later in the cycle, after its turn. The cycle after may start it."
    elif in_turn and at_end and in_turn.placed != at_end.placed:
        yield (
            f"In its turn it finds room for {in_turn.placed}. Later jobs then take some of that, "
            f"so after the cycle, as `schedule` shows it, there is room for {at_end.placed}."
        )


def _members(subject: Task | Job) -> list[Task]:
    return [subject] if isinstance(subject, Task) else list(subject.tasks.values())


def _decisions(ours: DryRun, subject: Task | Job) -> Iterator[str]:
    members, job = set(_members(subject)), job_of(subject)
    placed = [task for task in ours.placed if task in members]
    for task in placed:
        yield f"{'bind' if task.status is BOUND else 'pipeline'} {task.name} to {task.node}"
    if placed and job and (names := ours.evicted_for(job)):
        yield f"evict {listed([ours.session.tasks[name] for name in names])} for it"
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
    for title, lines in sections(finding.explanation):
        yield title, lines
        if title.startswith("Nodes turned away"):
            yield "Their labels and taints", finding.hints
    yield "A known trap", [str(trap) for trap in finding.traps]
    if finding.fixes or finding.explanation.gate not in (None, Gate.GATES):
        fixes = [f"- {fix._in_full()}" for fix in finding.fixes] or [
            "none of the changes that were tried"
        ]
        yield "What would start it (each tried on a fork)", fixes
    yield "Volcano would differ", [str(difference) for difference in finding.differences]
    yield "Note", finding.notes
