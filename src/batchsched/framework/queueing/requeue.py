"""Which jobs a cycle tries.

A job that cannot be placed is parked, and is tried again only after an event that could help it.
When it parks, it names conditions without which it must fail again: enough room for its minimum,
or enough quota in its queue. Each is necessary for success, so skipping
the job until one holds changes no decision: a fork, which has nothing parked, decides the same.
A job for which no such condition is known is tried after every change. Whether eviction might
help is asked of all waiting jobs at once, before each evicting action.
"""

from collections.abc import Collection, Hashable

from batchsched.cluster import Job
from batchsched.cluster.books import Changes
from batchsched.framework.core.context import Context
from batchsched.framework.core.worklist import Clock, Worklist, earliest
from batchsched.framework.placement.nominations import may_move
from batchsched.framework.queueing.demand_index import UnschedulableIndex, first_in_line
from batchsched.framework.queueing.eviction_index import EvictionIndex
from batchsched.framework.queueing.scheduling_queue import SchedulingQueue
from batchsched.framework.queueing.wake_events import QueueingHints
from batchsched.model import JobPhase

_UNADMITTED = JobPhase.PENDING
_ANY_CHANGE = "any change"
_ADMISSION = "an action asks for the jobs that await admission"
_LAYOUT = "the inventory changed"
_NOMINEES_MOVE = "room may come free in the middle of the cycle"


class Requeuer:
    """Only a cache: a new one, told that every job has changed, leads to the same decisions."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.queue = SchedulingQueue[Job]()
        self._unschedulable = UnschedulableIndex()
        self._eviction_index = EvictionIndex()
        self._parked_last: set[Job] = set()
        self._next_wakeup: float | None = None
        self._retry_every_cycle = self._cluster_changed = False

    @property
    def wake_at(self) -> float | None:
        return self._next_wakeup

    def is_due(self, now: float) -> bool:
        """Whether time alone may have changed an outcome."""
        return self._retry_every_cycle or (self.wake_at is not None and self.wake_at <= now)

    def wake(
        self, context: Context, now: float, changes: Changes, *, cluster_changed: bool
    ) -> list[Job]:
        """Start an attempt for each job that may now fare differently."""
        queue, self._cluster_changed = self.queue, cluster_changed
        if context.hooks.evicts and context.hooks.parks:
            self._eviction_index.note([*changes.jobs, *changes.decided])
        for job in changes.jobs:
            self._unschedulable.forget(job)
            if job._waits:
                queue.add(job)
            else:
                queue.remove(job)
        for job in changes.decided:
            self._unschedulable.forget(job)
            # A job parked for room or quota stays parked: deciding about it freed neither.
            if job._waits and not self._awaits_room(job):
                queue.add(job)
        if changes.layout:
            queue.notify(_LAYOUT)
        if cluster_changed and context.books.nominees and may_move(context):
            queue.notify(_NOMINEES_MOVE)
        if cluster_changed:
            queue.notify(_ANY_CHANGE)
            for job in context.journal.phases_before():  # a plugin may admit when a session opens
                if job in queue._waiting_for.get(_ADMISSION, ()):
                    queue.add(job)
            self._next_wakeup = None
            for signature, count in self._unschedulable.possible(
                context, changes.freed_nodes, queue.awaited
            ):
                jobs = list(queue._waiting_for[signature])
                if count is not None and context.hooks.serves_in_order:
                    jobs = first_in_line(context, signature, jobs, count)
                for job in jobs:
                    queue.add(job)
        # The end of a back-off comes as a change of its job.
        for job in filter(context.books.backs_off, context.books.backoffs):
            queue.remove(job)
        return queue._pop_all(now)

    def offer_unadmitted(self, worklist: Worklist) -> None:
        """They stay parked until an action admits them or asks for them."""
        if self._cluster_changed and (parked := self.queue._waiting_for.get(_ADMISSION)):
            worklist.offer(parked, self.queue._start_parked)

    def _awaits_room(self, job: Job) -> bool:
        entry = self.queue._entries.get(job)
        return entry is not None and _NOMINEES_MOVE in entry.events and job in self._parked_last

    def before_evicting(self, context: Context, worklist: Worklist, kinds: Collection[str]) -> None:
        """Wake the parked jobs that eviction might help, and set aside the others that it cannot.

        The same test serves both, so being parked changes no outcome.
        """
        if not self._cluster_changed and not worklist.jobs:
            return
        hopeful = self._eviction_index.hopeful(context, worklist.jobs, kinds)
        hopeful = [job for job in hopeful if not context.books.backs_off(job)]
        worklist.jobs += self.queue._start_parked(hopeful)
        worklist.unresolvable = set(worklist.jobs).difference(hopeful)

    def park(self, context: Context, worklist: Worklist, clock: Clock) -> None:
        hints, jobs = QueueingHints(context), worklist.jobs
        self._parked_last = set(jobs)
        if context.hooks.evicts and context.hooks.parks:
            self._eviction_index.follow(jobs)  # a plan that it saw may have been undone since
        for job in jobs:
            events = self._awaited_by(job, context, worklist, hints) if job._waits else []
            self.queue.park(job, events)
        self._next_wakeup = earliest(self._next_wakeup, clock.next_wakeup)
        self._retry_every_cycle = clock.retry_every_cycle or context.reads_anything

    def _awaited_by(
        self, job: Job, context: Context, worklist: Worklist, hints: QueueingHints
    ) -> list[Hashable]:
        hooks = context.hooks
        if not hooks.parks:
            return [_ANY_CHANGE]
        if job.phase is _UNADMITTED:
            return [_ADMISSION if job.queue._known else _ANY_CHANGE]
        if job in worklist.held and not job.counts.pipelined:  # a later action may nominate it
            return [_LAYOUT, _NOMINEES_MOVE]
        signature = self._unschedulable.of(context, job)
        if signature is None or not self._unschedulable.watch(signature, hints):
            return [_ANY_CHANGE]
        usable = sum([tasks for core, tasks in signature.cores if core.has_nodes(context.books)])
        events: list[Hashable] = [signature, *[_NOMINEES_MOVE] * (usable >= signature.needed)]
        # An action with a line of its own may keep it in `Session.derived`, which may be dropped.
        return events if hooks.serves_in_order else [*events, _LAYOUT]
