"""Strict first come, first served."""

import math

import attrs

from batchsched.actions.reservations.backlog import WaitingJob
from batchsched.actions.reservations.line_pass import LinePass, heads_of_line
from batchsched.actions.reservations.search import Plan, reserve, surely_possible
from batchsched.actions.reservations.timeline import Timeline
from batchsched.framework import Action, Job, Queue, Session, register_action


@register_action("fcfs")
@attrs.frozen(kw_only=True)
class Fcfs(Action):
    """In place of `allocate`: no job starts before one that is ahead of it in line.

    A job that waits for its queue's limit holds up only that queue, and one that could not start
    even if all others ended holds up nobody.
    """

    only_places = True

    def run(self, session: Session) -> None:
        _FcfsPass(session).run()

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
    def __init__(self, session: Session):
        super().__init__(session)
        self._stopped: set[Queue] = set()

    def _may_fit(self, waiter: WaitingJob) -> bool:
        return waiter.job.queue not in self._stopped and super()._may_fit(waiter)

    def _block(self, waiter: WaitingJob) -> None:
        session, queue = self._session, waiter.job.queue
        if queue in self._stopped:
            return
        if surely_possible(session, waiter) or _is_possible(session, waiter):
            self._blocked.append(waiter)
            self._over = not _over_limit(session, waiter)
            self._stopped.add(queue)
            self._backlog.skip(queue)

    def _heads(self) -> tuple[tuple[str, Plan], ...]:
        return tuple([(waiter.job.name, ()) for waiter in self._blocked])
