"""Which jobs a cycle tries: those that something has happened to since they last failed."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from batchsched.cluster import Job
from batchsched.cluster.books import Changes
from batchsched.framework.parking import Needs, Watch
from batchsched.framework.scheduling_queue import SchedulingQueue
from batchsched.framework.session import Session
from batchsched.model import JobPhase

_ANY_CHANGE = "any change"
_LAYOUT = "nodes or queues changed"
_FREED = "room came free"


class Agenda:
    def __init__(self) -> None:
        self.queue = SchedulingQueue[Job]()
        self.last_cycle: float | None = None
        self._watch = Watch()
        self._parked_last: set[Job] = set()
        self._alarm: float | None = None
        self._restless = False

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
        queue, now = self.queue, session._now
        for job in changes.jobs:
            if job._waits:
                queue.add(job)
            else:
                queue.remove(job)
                session._workspace.notes.pop(job, None)
        for job in changes.decided:
            # Room and quota that a job awaits are no nearer for what was decided about it.
            if job._waits and not self._awaits_room(job):
                queue.add(job)
        for job in changes.refused:
            # A gang that holds room in vain cannot wait: it is completed now, or released.
            if job._waits and not (job.counts.bound and session._is_short(job)):
                queue.retry(
                    job, now if self.last_cycle is None else self.last_cycle, unless=[_FREED]
                )
        if changes.released:
            queue.notify(_FREED, urgent=True)
        if changes.layout:
            queue.notify(_LAYOUT)
        if stirred:
            queue.notify(_ANY_CHANGE)
            self._alarm = None
            if changes.layout or len(self._watch) > 2 * len(queue.awaited) + 64:
                self._watch = Watch()
                self._watch.add(queue.awaited)
            for event in list(self._watch.occurred(session, changes.roomier)):
                queue.notify(event)
        return list(iter(lambda: queue.pop(now), None))

    def _awaits_room(self, job: Job) -> bool:
        entry = self.queue._entries.get(job)
        return entry is not None and _LAYOUT in entry.events and job in self._parked_last

    def park(self, session: Session, jobs: Sequence[Job]) -> None:
        needs = Needs(session)
        self._parked_last = set(jobs)
        for job in jobs:
            events: list[Hashable] = []
            # A job that was placed stays here until the host answers, to count its refusals.
            if job._waits and job in session._held and session._policy.only_places:
                events.append(_LAYOUT)
            elif job._waits:
                if session._policy.only_places and job.phase is not JobPhase.PENDING:
                    events = needs.of(job)
                self._watch.add(events)
                events.append(_LAYOUT if events else _ANY_CHANGE)
            self.queue.park(job, events)
        self._alarm = earliest(self._alarm, session._alarm)
        self._restless = session._restless
        self.last_cycle = session._now

    def abandon(self, jobs: Iterable[Job]) -> None:
        """End attempts that a failure cut short. They start again in the next cycle."""
        for job in jobs:
            if self.queue.pool(job) == "in flight":
                self.queue.add(job)
                self.queue.park(job, ())


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
