"""The life of a session: events in, actions, and decisions out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from batchsched.cluster import Job, Task, collector
from batchsched.cluster.books import Books, Changes
from batchsched.cluster.status import BOUND, OCCUPYING
from batchsched.cluster.task import Moment, State
from batchsched.errors import UsageError
from batchsched.framework import nominations, outcome, recheck
from batchsched.framework.agenda import Agenda, earliest
from batchsched.framework.phases import note_starts, update_phases
from batchsched.framework.plugin import Action
from batchsched.framework.result import CycleResult, Overtaken
from batchsched.framework.session import Session
from batchsched.framework.workspace import Workspace
from batchsched.model.frozen import EMPTY, FrozenMap


def run_cycle(workspace: Workspace, agenda: Agenda, now: float) -> CycleResult:
    """Run the configured actions on the jobs that are awake, and park those that still wait."""
    books = workspace.cluster._books
    with collector.Paused(), _Opened(workspace, now) as session:
        changes = _take_changes(books, agenda)
        try:
            _begin(session)
            reported = changes.jobs | changes.decided
            note_starts(session, reported)
            stirred = changes.any or agenda.is_due(now)
            lapse = nominations.next_lapse(session) if books.nominees else None
            if lapse is not None and (stirred or lapse <= now):
                nominations.review(session)
                changes.roomier |= books.changes.roomier
                stirred = True
            attend(session, agenda.wake(session, changes, stirred=stirred))
            mark = session._journal.mark()
            for _, action in workspace.config._actions:
                if action.evicts and workspace.policy.parks:
                    agenda.before_evicting(session, action.evicts)
                run_action(session, action)
            refused = _recheck(session, mark)
            if books.nominees:
                nominations.drop_partial(session)
            # A job whose refused task has since been deleted has nothing to wake for.
            answered = [*session._awake, *(job for job in changes.refused if not job._waits)]
            _release_short_gangs(session, answered)
            moved = _finish(session, reported)
            agenda.park(session, session._awake)
        except BaseException:
            agenda.abandon(session._awake)
            books.changes.refused |= {job: None for job in changes.refused if not job._waits}
            books.changes.reader = None  # so that the next cycle looks at everything
            raise
        for job in answered:
            if job not in books.changes.refused:
                job._refusal = None
        return _conclude(session, moved, refused, agenda.wake_at)


@contextmanager
def open_session(workspace: Workspace, agenda: Agenda, now: float) -> Iterator[Session]:
    """A session in the host's own hands. It sees all waiting jobs but those that back off."""
    with _Opened(workspace, now) as session:
        _prepare(session)
        due = agenda.queue.wake_at is not None and agenda.queue.wake_at <= now
        jobs = (job for job in session._books.all_jobs() if job._waits)
        attend(session, [job for job in jobs if due or agenda.queue.pool(job) != "backoff"])
        mark = session._journal.mark()
        yield session
        if session._statement is not None:
            session._statement.discard()
        refused = _recheck(session, mark)
        nominations.drop_partial(session)
        _conclude(session, _finish(session, ()), refused, earliest(agenda.wake_at, session._alarm))
        changes = session._books.changes
        changes.jobs |= {job: None for job in changes.decided if job._waits}


@contextmanager
def dry_session(workspace: Workspace, now: float) -> Iterator[Session]:
    """A session that leaves no trace, and lets the inbox be."""
    books = workspace.cluster._books
    _claim(books)
    session = Session(workspace, now)
    books.moment.time = now
    try:
        _prepare(session)
        session._awake = [job for job in books.all_jobs() if job._waits]
        yield session
    finally:
        session._journal.unwind(0)
        books.moment.time = None
        session._close()
        if books.changes.any:
            workspace.holders = None  # it may have noted start times that are not final


def _claim(books: Books) -> None:
    if books.in_session:
        raise UsageError("a session is already open on this cluster")
    books.in_session = True


class _Opened:
    """Claims the books for a session. If the block raises, all that the session did is undone."""

    __slots__ = ("_session",)

    def __init__(self, workspace: Workspace, now: float):
        books = workspace.cluster._books
        if not books.in_session:
            workspace.cluster.inbox._drain()
        _claim(books)
        books.moment.time, books.moment = now, Moment()
        self._session = Session(workspace, now)

    def __enter__(self) -> Session:
        return self._session

    def __exit__(self, raised: object, *_: object) -> None:
        session = self._session
        if raised is not None:
            session._journal.unwind(0)
            session._workspace.table = None  # a failed rule may have left a cache half refreshed
        session._close()
        session._books.forget_old_changes()


def _begin(session: Session) -> None:
    for hook in session._policy.begin:
        hook(session)


def _prepare(session: Session) -> None:
    _begin(session)
    changes = session._books.changes
    note_starts(session, changes.jobs | changes.decided)
    nominations.review(session)


def _take_changes(books: Books, agenda: Agenda) -> Changes:
    changes, books.changes = books.changes, Changes(agenda)
    if changes.reader is not agenda:  # another scheduler has read some that this one has not
        changes.any = changes.layout = True
        changes.decided = dict.fromkeys(books.all_jobs())
        changes.jobs |= {job: None for job in agenda.queue._entries if not job._known}
    return changes


def attend(session: Session, jobs: list[Job]) -> None:
    session._awake = jobs
    if session._policy.admits_all:
        session.admit()


def run_action(session: Session, action: Action) -> None:
    session._cursors.clear()
    session._plans.clear()
    action.run(session)
    if session._statement is not None:
        raise UsageError(f"an action left {session._statement} open")


def _recheck(session: Session, mark: int) -> list[Overtaken]:
    cluster = session._workspace.cluster
    if not len(cluster.inbox):
        return []
    session._unfinished = True
    plans, writes = recheck.take_back(session, mark)
    # What came before the mark cannot be undone past new events.
    _report_changes(session, session._journal.moved_since(0))
    session._journal.entries.clear()
    session._books.in_session = False
    cluster.inbox._drain()
    session._books.in_session = True
    session._follow_books()
    return recheck.make_again(session, plans, writes)


def _release_short_gangs(session: Session, jobs: Iterable[Job]) -> None:
    refused_again = session._books.changes.refused
    refused = {job for job in jobs if job._refusal is not None and job not in refused_again}
    for job in sorted(refused, key=lambda job: (job.name, job.created)):
        if job.counts.bound and not job.reaches_minimum("placed") and session.starts_whole(job):
            members = sorted(name for name, task in job._tasks.items() if task.status is BOUND)
            with session.statement(job) as statement:
                cause = f"released: a refused bind left {job.name} short of its minimum"
                if statement.evict(*members, cause=cause):
                    statement.commit()


def _finish(session: Session, reported: Iterable[Job]) -> dict[Task, State]:
    """Returns the tasks that the session moved, with their states before it."""
    moved = session._journal.moved_since(0)
    just_bound = (
        Counter([it.job for it in moved if it.status is BOUND and it.job]) if moved else EMPTY
    )
    late = session._books.changes.jobs if session._unfinished else ()
    jobs = dict.fromkeys([*reported, *late, *session._awake, *(t.job for t in moved if t.job)])
    update_phases(session, jobs, just_bound)
    for hook in session._policy.end:
        hook(session)
    return moved


def _report_changes(session: Session, moved: dict[Task, State]) -> None:
    """The next cycle treats this one's decisions as it does the host's reports."""
    changes = session._books.changes
    for task, (status, node, _, _) in moved.items():
        changes.any = True
        if task.job is not None:
            changes.decided[task.job] = None
        if status in OCCUPYING and node is not None:
            changes.roomier.add(node)
    for job, old in session._journal.phases_before().items():
        if job.phase is not old and job._known:
            changes.any = True
            changes.decided[job] = None
            session._rephased.append(job)


def _conclude(
    session: Session, moved: dict[Task, State], refused: list[Overtaken], wake_at: float | None
) -> CycleResult:
    _report_changes(session, moved)
    phases = {job.name: job.phase for job in session._rephased if job._known}
    decided = moved or session._books.nominees
    binds, pipelined, evictions = outcome.issue(session, moved) if decided else ((), (), ())
    session._journal.entries.clear()
    if pipelined:
        wake_at = earliest(wake_at, nominations.next_lapse(session))
    if session._unfinished or (pipelined and nominations.need_another_cycle(session, moved)):
        wake_at = session._now
    session._result = CycleResult(
        binds=binds,
        pipelined=pipelined,
        evictions=evictions,
        refused=tuple(refused),
        phases=FrozenMap(phases) if phases else EMPTY,
        wake_at=None if wake_at is None else max(wake_at, session._now),
    )
    return session._result
