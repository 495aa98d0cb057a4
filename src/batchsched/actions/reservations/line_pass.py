"""One pass along the line. Jobs that were blocked in the last cycle keep their turn."""

import abc
from collections.abc import Iterator, Sequence

from batchsched.actions.reservations.backlog import Backlog, WaitingJob
from batchsched.actions.reservations.search import Plan
from batchsched.framework import Filter, Job, Session, Statement

_HEADS = "reservations"
_ROUNDING = 1 + 1e-9


def heads_of_line(session: Session) -> dict[str, Plan]:
    """The jobs at the head of the line, each with the places found for it if that was hard."""
    return dict(session.store.get(_HEADS, ()))


class LinePass(abc.ABC):
    def __init__(self, session: Session):
        self._session = session
        self._backlog = session.derived(Backlog, Backlog)
        self._plans = heads_of_line(session)
        self._unclaimed: dict[str, float] = {}
        self._blocked: list[WaitingJob] = []
        self._over = False

    def run(self) -> None:
        session, backlog = self._session, self._backlog
        awake = list(session.waiting_jobs())
        # Nominees go first, or others could take their room while it is briefly idle.
        for job in awake:
            if job.counts.pipelined:
                self._bind_nominees(job, anywhere=False)
        backlog.open(session, awake)
        for waiter in self._in_turn():
            job = waiter.job
            if job.counts.pipelined and not self._blocked:
                self._bind_nominees(job, anywhere=True)
            if not job.counts.pending:
                backlog.drop(job)
                continue
            if waiter.pending != job.counts.pending:
                waiter = WaitingJob(session, job)
            if self._may_fit(waiter) and not session.overused(job.queue) and self._serve(waiter):
                self._unclaimed.clear()
                backlog.drop(job)
                if job.counts.pending:
                    backlog.again(session, job)
            elif waiter.needed:
                self._block(waiter)
                if self._over:
                    break
        backlog.close(session, awake)
        if (heads := self._heads()) != tuple(self._plans.items()):
            session.store[_HEADS] = heads

    @abc.abstractmethod
    def _block(self, waiter: WaitingJob) -> None:
        """Deal with a job that cannot start now."""

    @abc.abstractmethod
    def _heads(self) -> tuple[tuple[str, Plan], ...]:
        """What `heads_of_line` is to say in the next cycle."""

    def _in_turn(self) -> Iterator[WaitingJob]:
        """Only a higher priority, or a gang that holds room in vain, goes before a holder."""
        turns, jobs = self._backlog.turns(self._session), self._session.jobs
        ahead = [it for name in self._plans if (it := self._backlog.waiter(jobs.get(name)))]
        served = set(ahead)
        for waiter in turns if ahead else ():
            stranded = bool(waiter.needed and waiter.job.counts.bound)
            while ahead and (waiter in ahead or (ahead[0].rank, True) > (waiter.rank, stranded)):
                yield ahead.pop(0)
            if waiter not in served:
                yield waiter
            if not ahead:
                break
        yield from ahead
        for waiter in turns:
            if waiter not in served:
                yield waiter

    def _room(self, resource: str) -> float:
        room = self._unclaimed.get(resource)
        if room is None:
            room = self._unclaimed[resource] = self._session.unclaimed(resource) * _ROUNDING
        return room

    def _may_fit(self, waiter: WaitingJob) -> bool:
        for resource, amount in waiter.least:
            room = self._unclaimed.get(resource)
            if amount > (self._room(resource) if room is None else room):
                return False
        return True

    def _serve(self, waiter: WaitingJob) -> bool:
        with self._session.statement(waiter.job) as statement:
            return self._place(statement, waiter) and statement.commit()

    def _place(
        self, statement: Statement, waiter: WaitingJob, filters: Sequence[Filter] = ()
    ) -> bool:
        job = waiter.job
        if statement.place_next(filters=filters):
            return True
        free = (
            [task for task in job.missing_tasks if task.best_effort] if waiter.best_effort else []
        )
        if free and statement.place(free, filters=filters):
            return True
        plan = self._plans.get(job.name) if waiter.needed and not filters else None
        pending = {task.name for task in job.missing_tasks} if plan else set()
        return bool(plan) and all(
            task in pending and node in self._session.nodes and statement.allocate(task, node)
            for task, node in plan or ()
        )

    def _bind_nominees(self, job: Job, *, anywhere: bool) -> None:
        with self._session.statement(job) as statement:
            if statement.bind_nominees(anywhere=anywhere) and statement.commit():
                self._unclaimed.clear()
