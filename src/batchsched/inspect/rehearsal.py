"""A cycle that is watched, and then undone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ALLOCATED, BOUND, TERMINATING
from batchsched.framework import Session, Statement
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.placement import nominations
from batchsched.framework.runtime import cycle
from batchsched.model import JobPhase
from batchsched.scheduler import Scheduler


class _EnoughError(Exception):
    pass


class Rehearsal:
    """Stands in for the session that actions see, to note each job's turns.

    Attributes:
        turns: How many statements were opened.
        placed: The tasks that got a place, in order. Nominees that were then bound count too.
        victims: Those that each evicting action took.
        admitted_by: The evicting action that let a job past admission.
    """

    def __init__(self, session: Session):
        self.session = session
        self.turns = 0
        self.placed: list[Task] = []
        self.victims: list[tuple[str, Victim]] = []
        self.admitted_by: dict[Job, str] = {}
        self._last_turn: dict[Job, int] = {}
        self._placing = False
        self._until: Callable[[], bool] = bool

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def statement(self, job: Job | str) -> Statement:
        if self._until():
            raise _EnoughError
        statement = self.session.statement(job)
        self.turns += 1
        if self._placing:
            self._last_turn[statement.job] = statement._start
        return statement

    def run(self, *, only: Job | None = None, until: Callable[[], bool] = bool) -> None:
        """Run the actions for all waiting jobs or `only` one, and stop early `until` is true."""
        session, self._until = self.session, until
        mark = session._context.journal.mark()
        cycle.activate(session, list(session._worklist.jobs) if only is None else [only])
        with suppress(_EnoughError):
            for name, action in session.config._actions:
                self._placing = not action.evicts and name != "backfill"
                phases = _phases_of_waiting(session) if action.evicts else {}
                committed = len(session._statements.committed)
                cycle.run_action(cast(Session, self), action)
                self.admitted_by |= {j: name for j, old in phases.items() if j.phase is not old}
                for statement in session._statements.committed[committed:]:
                    self.victims += [(name, victim) for victim in statement._victims.since()]
            nominations.drop_partial(session._context)
        session._context.action_cache.clear()
        self.placed = [
            it for it in session._context.journal.moved_since(mark) if it.status in ALLOCATED
        ]

    def release_nominees(self) -> None:
        session = self.session
        for task in list(session._context.books.nominees):
            session._context.journal.release(task)

    def evicted_for(self, job: Job) -> list[str]:
        served = (it for _, it in self.victims if it.claim is not None and it.claim.job is job)
        return sorted(
            task.name for it in served for task in it.before if task.status is TERMINATING
        )

    def rewind_to_turn(self, job: Job) -> None:
        """Undo all since the job's last try in free room, if it got nothing from then on."""
        journal, mark = self.session._context.journal, self._last_turn.get(job)
        if mark is not None and not any(task.job is job for task in journal.moved_since(mark)):
            journal.unwind(mark)

    def rewind_to_placing(self, task: Task) -> None:
        """Undo all that came after the task was bound."""
        journal = self.session._context.journal
        moves = [i for i, entry in enumerate(journal.entries) if entry[1] is task]
        if moves and task.status is BOUND:
            journal.unwind(moves[-1] + 1)


def _phases_of_waiting(session: Session) -> dict[Job, JobPhase]:
    return {job: job.phase for job in session._worklist.jobs if job.counts.pending or not job.tasks}


@contextmanager
def rehearsal(fork: Scheduler, now: float) -> Iterator[Rehearsal]:
    """Only for a fork: actions may keep their memory of a cycle among the books' derived values."""
    try:
        with cycle.dry_session(fork._state, now) as session:
            yield Rehearsal(session)
    finally:
        fork._state.caches.derived.clear()
        fork._state.caches.victim_table = None
