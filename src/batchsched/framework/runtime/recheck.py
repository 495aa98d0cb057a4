"""Statements that events or a veto overtook: each is made again, or refused whole."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import Task
from batchsched.cluster.placeholders import Placeholder
from batchsched.cluster.status import ALLOCATED, BOUND
from batchsched.cluster.task import State
from batchsched.framework.api.result import Overtaken
from batchsched.framework.core.fit import FUTURE, NOW
from batchsched.framework.core.journal import JournalEntry
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.extension.session import Session
from batchsched.framework.placement.placer import occupy_if_fits
from batchsched.framework.transactions.statement import Statement
from batchsched.model import JobInfo


@attrs.frozen
class Plan:
    """What a committed statement did, apart from how it got there."""

    statement: Statement
    job_info: JobInfo
    victims: Sequence[Victim]
    moves: dict[Task, tuple[State, State]]
    standing: Sequence[object]
    writes_before: Sequence[JournalEntry]
    writes: Sequence[JournalEntry]


def take_back(session: Session, mark: int) -> tuple[list[Plan], list[JournalEntry]]:
    """Undo the session to `mark`. Returns its plans, and the writes that came after them all."""
    context, committed = session._context, session._statements.committed
    entries, plans = context.journal.entries, []
    undone = [statement for statement in committed if statement._start >= mark]
    starts = [mark, *(statement._end for statement in undone)]
    after = _writes(session, entries[starts[-1] :])
    for statement, previous in reversed(list(zip(undone, starts, strict=False))):
        context.journal.unwind(statement._end)
        victims = statement._victims.since()
        evicted = {task for victim in victims for task in victim.before}
        moves = {t: (old, t._state) for t, old in statement._moved.items() if t not in evicted}
        before = _writes(session, entries[previous : statement._start])
        within = _writes(session, entries[statement._start :])
        standing = _standing(statement, victims)
        plans.append(Plan(statement, statement.job.info, victims, moves, standing, before, within))
        context.evictors.discard(statement.job)
    context.journal.unwind(mark)
    del committed[len(committed) - len(undone) :]
    return plans[::-1], after


def _standing(statement: Statement, victims: Sequence[Victim]) -> list[object]:
    """What justified the evictions. Their protections are simply asked again."""
    if not victims:
        return []
    jobs = [statement.job, *(victim.job for victim in victims)]
    tasks = [(task.info.priority, task.info.may_preempt) for task in statement._moved]
    return [tasks, [(job.info.priority, job.info.queue) for job in jobs]]


def _writes(session: Session, entries: Sequence[JournalEntry]) -> list[JournalEntry]:
    """The entries for phases and the store. Making the steps again renews the others."""
    renewed = (session._context.journal.mover, session._context.books.set_spent)
    return [it for it in entries if it[0] not in renewed and not isinstance(it[1], Victim)]


def make_again(
    session: Session, plans: Sequence[Plan], writes: Sequence[JournalEntry]
) -> list[Overtaken]:
    refused = []
    for plan in plans:
        _write(session, plan.writes_before)
        if (problem := repeat(session, plan)) is not None:
            job, tasks = plan.statement.job, sorted(task.name for task in plan.statement._moved)
            refused.append(Overtaken(job=job.name, tasks=tuple(tasks), reason=problem))
    _write(session, writes)
    return refused


def repeat(session: Session, plan: Plan) -> str | None:
    """Make the statement again, or say why it no longer stands."""
    with session.statement(plan.statement.job) as statement:
        problem = _repeat(session, statement, plan)
        return (
            "a gang is no longer whole" if problem is None and not statement.commit() else problem
        )


def _write(session: Session, entries: Sequence[JournalEntry]) -> None:
    for setter, subject, old, new in entries:
        if setter is not session._context.journal.phase_setter or (
            subject._known and subject.phase is old
        ):
            session._context.journal.set(setter, subject, old, new)


def _repeat(session: Session, statement: Statement, plan: Plan) -> str | None:
    job, books = statement.job, session._context.books
    was = plan.job_info
    if not job._known or (job.info.uid, job.info.queue) != (was.uid, was.queue):
        return f"job {job.name!r} was removed or replaced"
    expected = {task: old for task, (old, _) in plan.moves.items()}
    for victim in plan.victims:
        expected |= victim.before
    for task, old in expected.items():
        if isinstance(task, Placeholder):
            continue  # no event is about one
        if books.tasks.get(task.name) is not task:
            return f"task {task.name!r} was removed or replaced"
        if (task.status, task.node) != old[:2] or (task in plan.moves and task.job is not job):
            return f"task {task.name!r} is now {task.status}{f' on {task.node}' * bool(task.node)}"
    if _standing(plan.statement, plan.victims) != plan.standing:
        return "the priorities or queues that justified its evictions have changed"
    _write(session, plan.writes)
    session.limits(job.queue)
    for victim in plan.victims:
        tasks = list(victim.before)
        same = all(task.job is victim.job for task in tasks)
        if not same or not statement._evict(
            victim.job, tasks, victim.claim, victim.cause, again=victim, force=victim.forced
        ):
            return f"task {tasks[0].name!r} may no longer be evicted"
    for task in plan.moves:
        session._context.journal.release(task)
    for task, (_, (status, name, _, since)) in plan.moves.items():
        if status in ALLOCATED:
            node = books.nodes.get(name or "")
            when = NOW if status is BOUND else FUTURE
            if node is None or not occupy_if_fits(session._context, task, node, when):
                return f"task {task.name!r} no longer fits on {name!r}, or in its queue"
            task._since = since
    for made in plan.statement._plans:
        made.move_to(statement._victims, statement._start)
        statement._plans.append(made)
        if made.oversteps():
            return f"queue {job.queue.name!r} is no longer within its share"
    return session.blocked(job) if plan.moves else None
