"""Which jobs a cycle tries: those that something has happened to since they last failed."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from batchsched.cluster import Job
from batchsched.cluster.books import Changes
from batchsched.framework.eviction.hope import Hope
from batchsched.framework.nominations import may_move
from batchsched.framework.parking import Needs
from batchsched.framework.scheduling_queue import SchedulingQueue
from batchsched.framework.session import Session
from batchsched.framework.wishes import Wishes, first_in_line
from batchsched.model import JobPhase

_UNADMITTED = JobPhase.PENDING
_ANY_CHANGE = "any change"
_LAYOUT = "nodes or queues changed"
_FREED = "room came free"


class Agenda:
    def __init__(self) -> None:
        self.queue = SchedulingQueue[Job]()
        self.last_cycle: float | None = None
        self._wishes = Wishes()
        self._hopes: dict[Hope, None] = {}
        self._parked_last: set[Job] = set()
        self._alarm: float | None = None
        self._restless = self._stirred = False

    def copy(self, twins: Mapping[Job, Job]) -> "Agenda":
        copy = Agenda()
        copy.last_cycle = self.last_cycle
        copy.queue._copy_delays(self.queue, twins)
        return copy

    @property
    def wake_at(self) -> float | None:
        return earliest(self.queue.wake_at, self._alarm)

    def is_due(self, now: float) -> bool:
        """Whether time alone may have changed an outcome."""
        return self._restless or (self.wake_at is not None and self.wake_at <= now)

    def wake(self, session: Session, changes: Changes, *, stirred: bool) -> list[Job]:
        """Start an attempt for each job that may now fare differently."""
        queue, now, self._stirred = self.queue, session._now, stirred
        for job in changes.jobs:
            self._wishes.forget(job)
            if job._waits:
                queue.add(job)
            else:
                queue.remove(job)
        for job in changes.decided:
            self._wishes.forget(job)
            # Room and quota that a job awaits are no nearer for what was decided about it.
            if job._waits and not self._awaits_room(job):
                queue.add(job)
        for job in changes.refused:
            # A gang that holds room in vain cannot wait: it is completed now, or released.
            if job._waits and job.counts.bound and session._is_short(job):
                queue.remove(job)
                queue.add(job)
            elif job._waits:
                failed_at = now if self.last_cycle is None else self.last_cycle
                queue.retry(job, failed_at, unless=[_FREED])
        if changes.released:
            queue.notify(_FREED, urgent=True)
        if changes.layout:
            self._wishes = Wishes()
        if changes.layout or (stirred and session._books.nominees and may_move(session)):
            queue.notify(_LAYOUT)
        if stirred:
            queue.notify(_ANY_CHANGE)
            self._alarm = None
            for wish, count in self._wishes.possible(session, changes.roomier, queue.awaited):
                jobs = list(queue._waiting_for[wish])
                if count is not None and session._policy.serves_in_order:
                    jobs = first_in_line(session, wish, jobs, count)
                for job in jobs:
                    queue.add(job)
        return queue._pop_all(now)

    def _awaits_room(self, job: Job) -> bool:
        entry = self.queue._entries.get(job)
        return entry is not None and _LAYOUT in entry.events and job in self._parked_last

    def before_evicting(self, session: Session, kinds: Collection[str]) -> None:
        """Wake the parked jobs that eviction might help, and set aside the others that it cannot.

        The same test serves both, so being parked changes no outcome.
        """
        if not self._stirred and not session._awake:
            return
        queue, hopes = self.queue, session._hopes
        if hopes is None:
            hopes = session._hopes = {}
            needs = Needs(session)
            for job in session._awake:
                if job.counts.pending and not job.counts.placed and job.phase is not _UNADMITTED:
                    wish = self._wishes.of(session, job)
                    if wish and wish.hope and needs.of(wish):
                        hopes[job] = wish.hope
        verdicts: dict[Hope, bool] = {}

        def remains(hope: Hope, job: Job) -> bool:
            if hope not in verdicts:
                verdicts[hope] = any([hope.remains(session, kind, job) for kind in kinds])
            return verdicts[hope]

        for hope in list(self._hopes):
            waiting = queue._waiting_for.get(hope)
            if not waiting:
                del self._hopes[hope]
            elif remains(hope, next(iter(waiting))):
                woken = queue._start_all(hope)
                session._awake += woken
                hopes.update(dict.fromkeys(woken, hope))
        session._hopeless = {job for job, hope in hopes.items() if not remains(hope, job)}

    def park(self, session: Session, jobs: Sequence[Job]) -> None:
        needs = Needs(session)
        self._parked_last = set(jobs)
        for job in jobs:
            # A job that was placed stays here until the host answers, to count its refusals.
            events = self._awaited_by(job, session, needs) if job._waits else []
            self.queue.park(job, events)
        self._alarm = earliest(self._alarm, session._alarm)
        self._restless = session._restless
        self.last_cycle = session._now

    def _awaited_by(self, job: Job, session: Session, needs: Needs) -> list[Hashable]:
        policy = session._policy
        if not policy.parks or job.phase is _UNADMITTED:
            return [_ANY_CHANGE]
        if job in session._held and not policy.evicts:
            return [_LAYOUT]
        wish = self._wishes.of(session, job)
        if (
            wish is None
            or (policy.evicts and wish.hope is None)
            or not self._wishes.watch(wish, needs)
        ):
            return [_ANY_CHANGE]
        if wish.hope is None:
            return [wish, _LAYOUT]
        self._hopes[wish.hope] = None
        return [wish, wish.hope, _LAYOUT]

    def abandon(self, jobs: Iterable[Job]) -> None:
        """End attempts that a failure cut short. They start again in the next cycle."""
        for job in jobs:
            if self.queue.pool(job) == "in flight":
                self.queue.add(job)
                self.queue.park(job, ())


def earliest(one: float | None, other: float | None) -> float | None:
    return other if one is None else one if other is None else min(one, other)
