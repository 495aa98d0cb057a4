"""The life of a session: events in, actions, and decisions out."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from batchsched.cluster import Job, Task, collector, signals
from batchsched.cluster.books import Books, Changes
from batchsched.cluster.status import BOUND, OCCUPYING, PIPELINED
from batchsched.cluster.task import Moment, State
from batchsched.errors import UsageError
from batchsched.framework.api.result import ActionStats, CycleResult, Overtaken
from batchsched.framework.core.journal import JournalEntry
from batchsched.framework.core.worklist import earliest
from batchsched.framework.eviction.consolidation import forget_ended_jobs
from batchsched.framework.eviction.relocation import hold_spare_room
from batchsched.framework.extension.session import Session
from batchsched.framework.extension.state import SchedulerState
from batchsched.framework.placement import nominations, placeholders
from batchsched.framework.queueing.requeue import Requeuer
from batchsched.framework.runtime import backoffs, decisions, doubts, monitoring, recheck, recovery
from batchsched.framework.runtime.observer import Observer, StopCycle
from batchsched.framework.runtime.phases import note_starts, update_phases
from batchsched.framework.runtime.rounds import Rounds, tidy_up
from batchsched.model import JobPhase
from batchsched.model.frozen import EMPTY, FrozenMap


def run_cycle(state: SchedulerState, requeuer: Requeuer, now: float) -> CycleResult:
    """Run the configured actions on the active jobs, and park those that still wait."""
    cycle, pause = Cycle(state, now), collector.Paused()
    # Not a `with` block: an interrupt in its exit would keep decisions that nobody receives.
    try:
        with pause:
            result = _run(cycle, requeuer, now)
        monitoring.log_cycle(now, result)
        return result
    except BaseException as error:
        pause.__exit__()  # the interrupt may have struck there too
        cycle.abort(error)


def _run(cycle: "Cycle", requeuer: Requeuer, now: float) -> CycleResult:
    # 1. Apply the inbox, and claim the books.
    session = cycle.open()
    context, books = session._context, session._context.books
    doubts.warn_of_unenforced_limits(session._state)
    changes = cycle.take_changes(requeuer)
    # 2. End the back-offs and nominations that no longer hold.
    backoffs.review(context, now, changes)
    reported, holds_room = changes.jobs | changes.decided, bool(books.placeholder_jobs)
    cycle.begin(reported)
    if holds_room:
        changes.freed_nodes |= books.changes.freed_nodes
        # The task that was given a placeholder's room may be one that was parked.
        changes.jobs |= {
            t.job: None for t in context.journal.moved_since(0) if t.job and t.job._waits
        }
    changed = changes.any or requeuer.is_due(now)
    lapse = cycle.next_lapse() if books.nominees else None
    if lapse is not None and (changed or lapse <= now):
        cycle.review_nominations()
        changes.freed_nodes |= books.changes.freed_nodes
        changed = True
    answered = _decide(cycle, requeuer, changes, changed, None)
    if books.nominees and not context.binds_nominees:
        doubts.warn_of_idle_nominees(session)
    # 6. Park the jobs that still wait, and issue the decisions.
    moved = cycle.finish(reported)
    requeuer.park(context, session._worklist, session._clock)
    for job in answered:
        if job._refusal is not None and job not in books.changes.refused:
            context.journal.set(_set_refusal, job, job._refusal, None)
    result = cycle.conclude(moved, requeuer.wake_at)
    cycle.close()
    return result


def _decide(
    cycle: "Cycle", requeuer: Requeuer, changes: Changes, changed: bool, observer: Observer | None
) -> list[Job]:
    """The steps that a dry cycle shares. Returns the jobs whose refusals are now answered."""
    session = cycle.session
    context, worklist = session._context, session._worklist
    # 3. Wake the jobs that the changes could help.
    activate(session, requeuer.wake(context, session.clock, changes, cluster_changed=changed))
    requeuer.offer_unadmitted(worklist)
    # 4. Run the actions.
    mark = context.journal.mark()
    rounds = Rounds(session, requeuer, observer)
    rounds.run()
    cycle.stats = rounds.stats
    for hook in context.hooks.after_actions:
        hook(session)
        session._statements.expect_none_open()
    # 5. Check their statements against the events that came meanwhile.
    cycle.recheck(mark)
    tidy_up(session)
    # A job whose refused task has since been deleted has nothing to wake for.
    answered = [job for job in worklist.jobs if job._refusal is not None]
    if changes.refused:
        answered += [job for job in changes.refused if not job._waits]
    if answered:
        _release_short_gangs(session, answered)
    return answered


@contextmanager
def dry_cycle(
    state: SchedulerState, now: float, observer: Observer, jobs: Iterable[Job] | None = None
) -> Iterator[Session]:
    """Decide for these jobs, or for all, and undo it when the block ends. Only for a fork."""
    state.cluster.inbox._drain()
    books = state.cluster._books
    changes = Changes()
    changes.any = changes.layout = True
    changes.decided = dict.fromkeys(books.all_jobs() if jobs is None else jobs)
    # A job that backs off is tried too: the question is what keeps it waiting beyond that.
    held_back = books.backoffs
    books.backoffs = {job: backoff.at(now, hurried=True) for job, backoff in held_back.items()}
    try:
        with collector.Paused(), _opened(state, now, dry=True) as cycle:
            session = cycle.session
            cycle.begin(books.changes.jobs | books.changes.decided)
            cycle.review_nominations()
            session._statements.on_begin = observer.before_statement
            observer.before_cycle(session)
            with suppress(StopCycle):
                _decide(cycle, Requeuer(), changes, True, observer)
            session._statements.on_begin = None
            session._context.action_cache.clear()
            yield session
    finally:
        books.backoffs = held_back
        # Actions keep their memory of a cycle there, and this one never happened.
        state.caches.derived.clear()
        state.caches.victim_table = None


@contextmanager
def open_session(state: SchedulerState, requeuer: Requeuer, now: float) -> Iterator[Session]:
    """A session in the host's own hands. It sees all waiting jobs but those that back off."""
    books = state.cluster._books
    with _opened(state, now) as cycle:
        session = cycle.session
        doubts.warn_of_unenforced_limits(state)
        backoffs.review(session._context, now, books.changes)
        cycle.begin(books.changes.jobs | books.changes.decided)
        cycle.review_nominations()
        jobs = (job for job in books.all_jobs() if job._waits)
        activate(session, [job for job in jobs if not books.backs_off(job)])
        mark = session._context.journal.mark()
        yield session
        if session._statements.open is not None:
            session._statements.open.discard()
        cycle.recheck(mark)
        cycle.conclude(cycle.finish(()), earliest(requeuer.wake_at, session._clock.next_wakeup))
        books.changes.jobs |= {job: None for job in books.changes.decided if job._waits}


@contextmanager
def dry_session(state: SchedulerState, now: float) -> Iterator[Session]:
    """A session that leaves no trace, and lets the inbox be."""
    books = state.cluster._books
    with _opened(state, now, dry=True) as cycle:
        cycle.begin(books.changes.jobs | books.changes.decided)
        cycle.review_nominations()
        cycle.session._worklist.jobs = [job for job in books.all_jobs() if job._waits]
        yield cycle.session


@contextmanager
def _opened(state: SchedulerState, now: float, *, dry: bool = False) -> Iterator["Cycle"]:
    cycle = Cycle(state, now, dry=dry)
    try:
        cycle.open()
        yield cycle
        cycle.close()
    except BaseException as error:
        cycle.abort(error)


class Cycle:
    """A session's claim on the books. `abort` undoes it from any point, even after `close`."""

    def __init__(self, state: SchedulerState, now: float, *, dry: bool = False):
        self._state, self._now, self._dry = state, now, dry
        self._books = books = state.cluster._books
        if books.in_session:
            raise UsageError("a session is already open on this cluster")
        self.stats: list[ActionStats] = []
        self._serial, self._changes = books.serial, books.changes
        self._being_handled = sys.exception()
        self._entries: list[JournalEntry] = []
        self._refused: list[Overtaken] = []
        self._rephased: list[tuple[Job, JobPhase, JobPhase]] = []
        self._result: CycleResult | None = None

    def open(self) -> Session:
        books, now = self._books, self._now
        if not self._dry:
            self._state.cluster.inbox._drain()
        books.in_session = True
        books.moment.time = now
        if not self._dry:
            if books.last_cycle is not None and now < books.last_cycle:
                _follow_clock_back(books, now)
            books.moment, books.last_cycle = Moment(), now
        self.session = Session(self._state, now)
        self._entries = self.session._context.journal.entries
        return self.session

    def close(self) -> None:
        books, journal = self._books, self.session._context.journal
        if self._dry:
            journal.unwind(0)
            books.moment.time = None
            if books.changes.any:
                # It may have noted start times that are not final.
                self._state.caches.victim_table = None
        else:
            books.forget_old_changes()
        journal.entries = []  # they point back at it, and would wait for the garbage collector
        self.session._close(self._result)

    def abort(self, error: BaseException) -> NoReturn:
        books = self._books
        with signals.deferred():
            recovery.roll_back(books, self._entries, self._serial)
            for job, old, new in reversed(self._rephased):
                if job.phase is new:
                    books.set_phase(job, old)
            books.changes.refused |= self._changes.refused
            books.changes.released |= self._changes.released
            books.moment.time, books.in_session = None, False
            if hasattr(self, "session"):
                self._entries.clear()
                self.session._close(None)
        raise recovery.interruption(error, self._being_handled)

    def take_changes(self, requeuer: Requeuer) -> Changes:
        books = self._books
        changes, books.changes = books.changes, Changes(requeuer)
        if changes.reader is not requeuer:  # it has missed some, so it starts afresh
            requeuer.reset()
            changes.any = changes.layout = True
            changes.decided = dict.fromkeys(books.all_jobs())
        return changes

    def begin(self, reported: Iterable[Job]) -> None:
        if self._books.placeholder_jobs:
            placeholders.hand_over(self.session._context)
        for hook in self._state.hooks.begin:
            hook(self.session)
        note_starts(self.session, reported)

    def next_lapse(self) -> float | None:
        timeout = self._state.config.nomination_timeout
        return nominations.next_lapse(self.session._context, self.session.clock, timeout)

    def review_nominations(self) -> None:
        timeout = self._state.config.nomination_timeout
        nominations.review(self.session._context, self.session.clock, timeout)
        placeholders.drop_needless(self.session._context)

    def recheck(self, mark: int) -> None:
        """Make the statements since `mark` again if events have come, and drop partial gangs."""
        session, books, inbox = self.session, self._books, self._state.cluster.inbox
        context = session._context
        if len(inbox):
            context.late_changes = True
            plans, writes = recheck.take_back(session, mark)
            # What came before the mark cannot be undone past new events.
            self._report_changes(context.journal.moved_since(0))
            context.journal.entries.clear()
            books.in_session = False
            inbox._drain()
            books.in_session = True
            context.follow_books()
            self.review_nominations()
            self._refused = recheck.make_again(session, plans, writes)
        if books.nominees:
            nominations.drop_partial(context)

    def finish(self, reported: Iterable[Job]) -> dict[Task, State]:
        """Returns the tasks that the session moved, with their states before it."""
        session, context = self.session, self.session._context
        if self._books.placeholder_jobs:
            placeholders.drop_needless(context)
        if context.hooks.moves:
            kept = session._statements.committed
            hold_spare_room(context, [v for one in kept for v in one._victims.since()])
            forget_ended_jobs(context, session.store)
        moved = context.journal.moved_since(0)
        late = self._books.changes.jobs if context.late_changes else ()
        just_bound = dict.fromkeys([*reported, *late, *session._worklist.jobs], 0)
        for task in moved:
            if task.job is not None:
                just_bound[task.job] = just_bound.get(task.job, 0) + (task.status is BOUND)
        update_phases(session, just_bound)
        for hook in context.hooks.end:
            hook(session)
        return moved

    def conclude(self, moved: dict[Task, State], wake_at: float | None) -> CycleResult:
        session, context, now = self.session, self.session._context, self.session.clock
        changed, moment = moved, context.journal.moment
        if self._books.nominees:
            # A nomination that lapsed and was made again has not moved, but is as new as any other.
            changed = {t: t._state for t in self._books.nominees if t._since is moment} | moved
        self._report_changes(changed)
        phases = {job.name: job.phase for job, _, _ in self._rephased if job._known}
        decided = moved or self._books.nominees
        binds, pipelined, evictions = decisions.issue(session, moved) if decided else ((), (), ())
        if self._books.backoffs:
            wake_at = earliest(wake_at, backoffs.next_end(self._books))
        if self._books.nominees:
            wake_at = earliest(wake_at, self.next_lapse())
        if context.late_changes or (
            pipelined
            and (self._displaced_a_nominee() or nominations.need_another_cycle(context, changed))
        ):
            wake_at = now
        self._result = CycleResult(
            binds=binds,
            pipelined=pipelined,
            evictions=evictions,
            refused=tuple(self._refused),
            phases=FrozenMap(phases) if phases else EMPTY,
            wake_at=None if wake_at is None else max(wake_at, now),
            actions=tuple(self.stats),
        )
        return self._result

    def _displaced_a_nominee(self) -> bool:
        return any(
            status is PIPELINED
            for statement in self.session._statements.committed
            for victim in statement._victims.since()
            for status, *_ in victim.before.values()
        )

    def _report_changes(self, moved: dict[Task, State]) -> None:
        """The next cycle treats this one's decisions as it does the host's reports."""
        changes = self._books.changes
        for task, (status, node, _, _) in moved.items():
            changes.any = True
            if task.job is not None:
                changes.decided[task.job] = None
            if status in OCCUPYING and node is not None:
                changes.freed_nodes.add(node)
        for job, old in self.session._context.journal.phases_before().items():
            if job.phase is not old and job._known:
                changes.any = True
                changes.decided[job] = None
                self._rephased.append((job, old, job.phase))


def activate(session: Session, jobs: list[Job]) -> None:
    session._worklist.jobs = jobs
    if jobs and session._context.hooks.admits_all:
        session.admit()


def _follow_clock_back(books: Books, now: float) -> None:
    """A nomination made in what is now the future would hold its room for that much longer."""
    for task in books.nominees:
        if task._since.time is not None and task._since.time > now:
            task._since = Moment(now)
    books.changes.any = True


def _set_refusal(job: Job, refusal: str | None) -> None:
    job._refusal = refusal


def _release_short_gangs(session: Session, jobs: Iterable[Job]) -> None:
    refused_again = session._context.books.changes.refused
    refused = {job for job in jobs if job._refusal is not None and job not in refused_again}
    for job in sorted(refused, key=lambda job: (job.name, job.created)):
        if job.counts.bound and not job.reaches_minimum("placed") and session.starts_whole(job):
            members = sorted(name for name, task in job._tasks.items() if task.status is BOUND)
            with session.statement(job) as statement:
                cause = f"released: a refused bind left {job.name} short of its minimum"
                if statement.evict(*members, cause=cause):
                    statement.commit()
