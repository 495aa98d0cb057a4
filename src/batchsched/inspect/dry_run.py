"""The scheduler's real cycle, watched and then undone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ALLOCATED, BOUND, TERMINATING
from batchsched.framework import Action, Session, Statement
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.runtime import cycle
from batchsched.framework.runtime.observer import StopCycle
from batchsched.model import JobPhase
from batchsched.scheduler import Scheduler

_WORK_OF_EVICTING = 10
_LARGE = 400


class DryRun:
    """The observer of one cycle, and what it saw. The books still show the cycle's decisions.

    Attributes:
        work: A count of jobs' turns, in which one that may evict weighs more.
        evicting: Whether the running action may evict.
        placed: The tasks that got a place, in order. Nominees that were then bound count too.
        victims: Those that each evicting action took.
        admitted_by: The evicting action that let a job past admission.
    """

    session: Session

    def __init__(self, until: Callable[["DryRun"], bool] | None, keep_nominations: bool):
        self.work = 0
        self.evicting = False
        self.placed: list[Task] = []
        self.victims: list[tuple[str, Victim]] = []
        self.admitted_by: dict[Job, str] = {}
        self._until = until
        self._keep_nominations = keep_nominations
        self._last_turn: dict[Job, int] = {}
        self._action = ""
        self._places = False
        self._unadmitted: list[Job] = []
        self._made_by: dict[Statement, str] = {}
        self._start = 0

    def before_cycle(self, session: Session) -> None:
        self.session, context = session, session._context
        for task in () if self._keep_nominations else list(context.books.nominees):
            context.journal.release(task)
        self._start = context.journal.mark()

    def before_action(self, session: Session, name: str, action: Action) -> None:
        self._close_action()
        self._action, self._places = name, not (action.evicts or action.only_best_effort)
        self.evicting = bool(action.evicts)
        self._stop_if_done()
        active = session._worklist.jobs if action.evicts else ()
        jobs = (job for job in active if job.counts.pending or not job.tasks)
        self._unadmitted = [job for job in jobs if job.phase is JobPhase.PENDING]

    def before_statement(self, job: Job) -> None:
        self._stop_if_done()
        self.work += _WORK_OF_EVICTING if self.evicting else 1
        if self._places:
            self._last_turn[job] = self.session._context.journal.mark()

    def _stop_if_done(self) -> None:
        if self._until is not None and self._until(self):
            raise StopCycle

    @property
    def is_large(self) -> bool:
        """Whether more such cycles are dear enough to be worth avoiding."""
        return self.work > _LARGE

    def _close_action(self) -> None:
        admitted = (job for job in self._unadmitted if job.phase is not JobPhase.PENDING)
        self.admitted_by |= dict.fromkeys(admitted, self._action)
        for statement in self.session._statements.committed:
            self._made_by.setdefault(statement, self._action)

    def _close(self) -> None:
        self._close_action()
        for statement in self.session._statements.committed:
            self.victims += [(self._made_by[statement], v) for v in statement._victims.since()]
        moved = self.session._context.journal.moved_since(self._start)
        self.placed = [task for task in moved if task.status in ALLOCATED]

    def evicted_for(self, job: Job) -> list[str]:
        served = (victim for _, victim in self.victims if victim.claim and victim.claim.job is job)
        return sorted(
            task.name for victim in served for task in victim.before if task.status is TERMINATING
        )

    def had_turn(self, job: Job | None) -> bool:
        return job in self._last_turn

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


@contextmanager
def dry_run(
    fork: Scheduler,
    now: float,
    *,
    only: Iterable[Job] | None = None,
    until: Callable[[DryRun], bool] | None = None,
    keep_nominations: bool = True,
) -> Iterator[DryRun]:
    """Run a cycle on a fork, for all waiting jobs or `only` some, and stop once `until` is true."""
    run = DryRun(until, keep_nominations)
    with cycle.dry_cycle(fork._state, now, run, only):
        run._close()
        yield run
