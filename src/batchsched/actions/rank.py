"""Preemptive scheduling by rank, as in SRTF or Tiresias.

A cycle ranks the running and the waiting jobs together, and deals the cluster's totals out in that
order. A job that no longer fits them is passed over. Each waiting job that was dealt room is then
placed for real, and evicts lower-ranked jobs until it has a place: first those that were passed
over, and the lowest first. Victims that it can do without are spared. If it has no place even so,
nobody is evicted for it, and the room is dealt again without it.

On one pool of resources the totals are exact, so the jobs that run are just those that the ranking
chose. On real nodes a job yields only to a higher rank, so evictions end once ranks stand still.
"""

import bisect
import functools
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import attrs

from batchsched.actions.reservations.backlog import Backlog, Demand, WaitingJob
from batchsched.actions.reservations.line_pass import bind_nominees, place_turn
from batchsched.actions.reservations.room import Room
from batchsched.actions.reservations.search import is_countable
from batchsched.cluster import TaskStatus
from batchsched.framework import Action, Job, Session, Statement, Task, register_action

_HOLDING = (TaskStatus.BOUND, TaskStatus.PIPELINED)


@register_action("rank")
@attrs.frozen(kw_only=True)
class Rank(Action):
    """In place of `allocate` and `preempt`: run the jobs that come first, and stop the others."""

    only_places = True  # it follows the parked jobs itself, in its backlog

    def run(self, session: Session) -> None:
        backlog, awake = Backlog.of(session), list(session.waiting_jobs())
        for anywhere in (False, True):
            for job in awake:
                if job.counts.pipelined:
                    bind_nominees(session, job, anywhere=anywhere)
        backlog.update(session, awake)
        if backlog.groups:
            # A job that cannot grow now may be parked, so none grows into this cycle's victims.
            backlog.growing = [it for it in backlog.growing if _could_grow(session, it)]
            _Ranking(session, backlog).run()
        for waiter in sorted(backlog.growing, key=lambda waiter: waiter.entry):
            while waiter.job.counts.placed and _grow(session, waiter):
                pass
        backlog.park(session, awake)

    def explain(self, session: Session, job: Job) -> str | None:
        return None if job.counts.placed else "it may stop only jobs that rank below it"


def _grow(session: Session, waiter: WaitingJob) -> bool:
    with session.statement(waiter.job) as statement:
        return place_turn(statement, waiter) and statement.commit()


def _could_grow(session: Session, waiter: WaitingJob) -> bool:
    with session.statement(waiter.job) as trial:
        return place_turn(trial, waiter)


def _running_jobs(session: Session) -> dict[Job, Demand]:
    """The jobs that hold room, each with how much."""
    running: dict[Job, Demand] = session.derived(_running_jobs, dict)
    changed = session.changed_jobs(_running_jobs)
    for job in [*running, *session.jobs.values()] if changed is None else changed:
        held = tuple([(name, n) for name, n in job.held.items() if n and name != "pods"])
        if held:
            running[job] = held
        else:
            running.pop(job, None)
    return running


def _holding(job: Job) -> list[Task]:
    return [task for _, task in sorted(job.tasks.items()) if task.status in _HOLDING]


class _Ranking:
    def __init__(self, session: Session, backlog: Backlog):
        self._session = session
        self._backlog = backlog
        self._queue_key = functools.cache(session.queue_key)  # as it is before any step
        self._protected: set[Job] = set()
        self._failed: dict[Job, bool] = {}
        """The jobs that found no place, each with whether its whole group would not."""

    def run(self) -> None:
        while not self._start_chosen():
            pass

    def _start_chosen(self) -> bool:
        """False if one of them found no place, so that the room must be dealt again."""
        session, held = self._session, _running_jobs(self._session)
        self._queue_key.cache_clear()
        running = sorted(
            [
                ((self._queue_key(job.queue), session.job_key(job)), job)
                for job in held
                if job.info.preemptable and job not in self._protected
            ],
            key=itemgetter(0),
        )
        chosen, passed_over = self._deal(running, held)
        for waiter, rank in chosen:
            lower = [job for _, job in reversed(running[rank:]) if job is not waiter.job]
            lower.sort(key=lambda job: job not in passed_over)
            if self._start(waiter, lower):
                self._backlog.drop(waiter.job)
                if waiter.job.counts.pending:
                    self._backlog.growing.append(waiter)
            else:
                self._failed[waiter.job] = self._stands_for_its_group(waiter)
                return False
        return True

    def _deal(
        self, running: Sequence[tuple[Any, Job]], held: dict[Job, Demand]
    ) -> tuple[list[tuple[WaitingJob, int]], set[Job]]:
        """The waiting jobs that get room, each with how many running jobs are ahead of it.

        Also the running jobs that get none.
        """
        left, backlog = Room(self._session), self._backlog
        chosen, passed_over, rank = [], set(), -1

        def deal_to_running(until: Any) -> None:
            nonlocal rank
            while rank < len(running) and (until is None or running[rank][0] < until):
                job = running[rank][1]
                rank += 1
                if left.holds(held[job]):
                    left.add(held[job], -1)
                else:
                    passed_over.add(job)

        for waiter in backlog.walk(self._session):
            if not waiter.needed:
                continue
            key = self._queue_key(waiter.job.queue), waiter.entry[0]
            if rank < 0:  # those ahead of the first waiting job keep what they have
                rank = bisect.bisect_left(running, key, key=itemgetter(0))
                for _, job in running[rank:]:
                    left.add(held[job], 1)
            deal_to_running(key)
            if not left.holds(waiter.least) or self._failed.get(waiter.job):
                backlog.skip_group(waiter)
            elif waiter.job not in self._failed:
                left.add(waiter.least, -1)
                chosen.append((waiter, rank))
        if chosen:
            deal_to_running(None)
        return chosen, passed_over

    def _stands_for_its_group(self, waiter: WaitingJob) -> bool:
        """Whether it failed for room alone, which lower ranks that need as much would lack too."""
        session, tasks = self._session, waiter.job.missing_tasks
        if len(tasks) < waiter.needed or session.blocked(waiter.job) is not None:
            return False
        return is_countable(session, tasks) and session.eligible(tasks[0]) is None

    def _start(self, waiter: WaitingJob, lower: Sequence[Job]) -> bool:
        session, victims = self._session, []
        if session.overused(waiter.job.queue):
            return False
        with session.statement(waiter.job) as statement:
            candidates = filter(_holding, lower)
            while not self._place(statement, waiter):
                if (victim := next(candidates, None)) is None:
                    return False
                if statement.evict(*_holding(victim)):
                    victims.append(victim)
                else:
                    self._protected.add(victim)
            if len(victims) < 2:
                return statement.commit()
            nodes = {task.node for task in _holding(waiter.job)}
        nearby = [job for job in victims if any(task.node in nodes for task in _holding(job))]
        if len(nearby) < len(victims) and self._try(waiter, nearby, keep=False):
            victims = nearby
        for spared in victims[-2::-1]:
            others = [job for job in victims if job is not spared]
            if self._try(waiter, others, keep=False):
                victims = others
        return self._try(waiter, victims, keep=True)

    def _try(self, waiter: WaitingJob, victims: Iterable[Job], *, keep: bool) -> bool:
        with self._session.statement(waiter.job) as statement:
            evicted = all(statement.evict(*_holding(job)) for job in victims)
            return evicted and self._place(statement, waiter) and (not keep or statement.commit())

    def _place(self, statement: Statement, waiter: WaitingJob) -> bool:
        return Room(self._session).holds(waiter.least) and place_turn(statement, waiter)
