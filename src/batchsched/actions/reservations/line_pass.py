"""One pass along the line, which starts the jobs that may start and notes those that are blocked.

Admission must not keep a job from its reservation. A job that `enqueue` refuses only for lack of
room therefore stands in line too. If it is blocked it reserves, and starting it then admits it.
If its tasks are made only once it is admitted, it is admitted when it reaches the front.
"""

import abc
from collections.abc import Iterator, Sequence

from batchsched.actions.reservations.backlog import Backlog, WaitingJob
from batchsched.actions.reservations.room import Room
from batchsched.actions.reservations.search import Plan
from batchsched.framework import Filter, Job, Session, Statement
from batchsched.model import JobPhase

HEADS = "reservations"
"""The key in the store of the blocked jobs at the head of the line."""
_ADMITTED_EARLY = "reservations.admitted"


def heads_of_line(session: Session) -> dict[str, Plan]:
    """The jobs at the head of the line, each with the places found for it if that was hard."""
    return dict(session.store.get(HEADS, ()))


def bind_nominees(session: Session, job: Job, *, anywhere: bool) -> None:
    with session.statement(job) as statement:
        if statement.bind_nominees(anywhere=anywhere):
            statement.commit()


def place_turn(statement: Statement, waiter: WaitingJob, filters: Sequence[Filter] = ()) -> bool:
    """Start the job, or add one task to it, or else add those that request nothing."""
    if statement.place_next(filters=filters):
        return True
    free = [t for t in waiter.job.missing_tasks if t.best_effort] if waiter.best_effort else []
    return bool(free) and statement.place(free, filters=filters)


class LinePass(abc.ABC):
    def __init__(self, session: Session, *, keep_turn: bool):
        self._session = session
        self._keep_turn = keep_turn
        self._backlog = Backlog.of(session)
        self._plans = heads_of_line(session)
        self._room = Room(session)
        self._heads: list[tuple[str, Plan]] = []
        self._over = False

    def run(self) -> None:
        session, backlog = self._session, self._backlog
        awake = list(session.waiting_jobs())
        # Nominees go first, or others could take their room while it is briefly idle.
        for job in awake:
            if job.counts.pipelined:
                bind_nominees(session, job, anywhere=False)
        refused = session.unadmitted_jobs() if backlog.has_admission else ()
        backlog.update(session, [*awake, *refused])
        if backlog.groups or backlog.growing:
            line = backlog.walk(session)
            for waiter in self._heads_first(line) if self._keep_turn and self._plans else line:
                self._take_turn(waiter)
                if self._over:
                    break
            backlog.park(session, awake)
        if self._heads != list(self._plans.items()):
            session.store[HEADS] = tuple(self._heads)

    def jobs_in_line(self) -> Iterator[Job]:
        """In the order of a pass, which is not made. A queue is ranked again after its turn."""
        session = self._session
        self._backlog = Backlog(session)  # the one that is kept belongs to real cycles
        self._backlog.update(session, [*session.waiting_jobs(), *session.unadmitted_jobs()])
        line = self._backlog.walk(session)
        return (waiter.job for waiter in (self._heads_first(line) if self._keep_turn else line))

    @abc.abstractmethod
    def _block(self, waiter: WaitingJob) -> None:
        """Deal with a job that cannot start now."""

    def _take_turn(self, waiter: WaitingJob) -> None:
        session, backlog, job = self._session, self._backlog, waiter.job
        if not waiter.admitted and not self._stands_in_line(waiter):
            return
        if job.counts.pipelined and not self._heads:
            bind_nominees(session, job, anywhere=True)
            self._room.clear()
        if not job.counts.pending:
            backlog.drop(job)
            return
        if waiter.pending != job.counts.pending:
            waiter = WaitingJob(session, job)
        if self._room.holds(waiter.least) and self._serve(waiter):
            self._room.clear()
            backlog.drop(job)
            if job.counts.pending:
                backlog.again(session, job)
        elif waiter.needed:
            self._block(waiter)

    def _heads_first(self, line: Iterator[WaitingJob]) -> Iterator[WaitingJob]:
        """Only a higher priority, or a gang that holds room in vain, goes before a head."""
        session, backlog = self._session, self._backlog
        heads = [
            w for name in self._plans if (w := backlog.waiter(session, session.jobs.get(name)))
        ]
        served = set(heads)
        for waiter in line:
            while heads and (waiter in heads or not _goes_before(waiter, heads[0])):
                yield heads.pop(0)
            if waiter not in served:
                yield waiter
        yield from heads

    def _stands_in_line(self, waiter: WaitingJob) -> bool:
        """Whether a job that is not admitted takes its turn all the same."""
        session, job = self._session, waiter.job
        refusals = session.refusals(job)
        if not refusals or not all([refusal.lacking for refusal in refusals]):
            return False
        if not job.reaches_minimum("valid"):
            self._admit_early(job)
            return False
        if job.name in self._plans or not self._room.holds(waiter.least):
            return True
        # If it fits, it is refused for room that is promised to admitted jobs, and must wait.
        with session.statement(job) as trial:
            return not place_turn(trial, waiter)

    def _admit_early(self, job: Job) -> None:
        """One at a time: the last that was admitted so must have started, or gone."""
        session = self._session
        last = session.jobs.get(session.store.get(_ADMITTED_EARLY, ""))
        if not self._heads and (last is None or last.phase is not JobPhase.INQUEUE):
            with session.statement(job) as statement:
                statement.admit()
                session.store[_ADMITTED_EARLY] = job.name
                statement.commit()

    def _serve(self, waiter: WaitingJob) -> bool:
        session = self._session
        if session.overused(waiter.job.queue):
            return False
        with session.statement(waiter.job) as statement:
            return self._place(statement, waiter) and statement.commit()

    def _place(
        self, statement: Statement, waiter: WaitingJob, filters: Sequence[Filter] = ()
    ) -> bool:
        if place_turn(statement, waiter, filters):
            return True
        job = waiter.job
        plan = self._plans.get(job.name) if waiter.needed and not filters else None
        pending = {task.name for task in job.missing_tasks} if plan else set()
        return bool(plan) and all(
            task in pending and node in self._session.nodes and statement.allocate(task, node)
            for task, node in plan or ()
        )


def _goes_before(waiter: WaitingJob, head: WaitingJob) -> bool:
    stranded = bool(waiter.needed and waiter.job.counts.bound)
    return (waiter.rank, stranded) >= (head.rank, True)
