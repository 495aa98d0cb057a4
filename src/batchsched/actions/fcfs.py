"""Strict first come, first served."""

import math
from collections.abc import Iterator

import attrs

from batchsched.actions.reservations.backlog import WaitingJob
from batchsched.actions.reservations.line_pass import LinePass, heads_of_line
from batchsched.actions.reservations.search import reserve, surely_possible
from batchsched.actions.reservations.timeline import Timeline
from batchsched.framework import Action, Job, Queue, Session, argument, hook, register_action


@register_action("fcfs")
@attrs.frozen(kw_only=True)
class Fcfs(Action):
    """In place of `allocate`: no job starts before one that is ahead of it in line.

    A job that waits for its queue's limit holds up only that queue, and one that could not start
    even if all others ended holds up nobody. With `keep_turn`, a blocked job stays at the head of
    the line until it starts, unless a higher priority comes.
    """

    keep_turn: bool = argument("keepTurn", True)

    only_places = True

    def run(self, session: Session) -> None:
        _FcfsPass(session, keep_turn=self.keep_turn).run()

    @hook
    def line_up(self, session: Session) -> Iterator[tuple[Job, float | None, list[str]]]:
        jobs = _FcfsPass(session, keep_turn=self.keep_turn).jobs_in_line()
        return ((job, None, []) for job in jobs)

    def explain(self, session: Session, job: Job) -> str | None:
        heads = [head for name in heads_of_line(session) if (head := session.jobs.get(name))]
        for head in sorted(heads, key=lambda head: head.queue is not job.queue):
            waiter = WaitingJob(session, head)
            if head is job or not waiter.needed:
                return "it is first in line" if head is job else None
            if head.queue is job.queue or not _over_limit(session, waiter):
                return f"first come, first served: it waits behind {head.name}"
        return None


def _is_possible(session: Session, waiter: WaitingJob) -> bool:
    return reserve(session, waiter, (), Timeline(session, math.inf, keep=True)) is not None


def _over_limit(session: Session, waiter: WaitingJob) -> bool:
    """A limit that is no less than the whole cluster is only the lack of room by another name."""
    for limit in session.limits(waiter.job.queue):
        for name in limit.excess(dict(waiter.least)):
            if limit.amounts[name] < session.total.get(name, 0):
                return True
    return False


class _FcfsPass(LinePass):
    def __init__(self, session: Session, *, keep_turn: bool):
        super().__init__(session, keep_turn=keep_turn)
        self._stopped: set[Queue] = set()

    def _take_turn(self, waiter: WaitingJob) -> None:
        if waiter.job.queue not in self._stopped:
            super()._take_turn(waiter)

    def _block(self, waiter: WaitingJob) -> None:
        session, queue = self._session, waiter.job.queue
        if surely_possible(session, waiter) or _is_possible(session, waiter):
            self._heads.append((waiter.job.name, ()))
            self._over = not _over_limit(session, waiter)
            if not self._over:
                self._stopped.add(queue)
                self._backlog.skip_queue(queue)
