"""Parked jobs by what they ask for, so that freed room wakes only those that could use it."""

from collections.abc import Collection, Hashable, Iterable, Iterator

from batchsched.cluster import Job
from batchsched.framework.order import job_key
from batchsched.framework.parking import Needs, Watch, Wish
from batchsched.framework.session import Session


class Wishes:
    def __init__(self) -> None:
        self._of_job: dict[Job, Wish | None] = {}
        self._watch = Watch()
        self._behind: dict[Hashable, dict[Wish, None]] = {}
        """The wishes that each watched event stands in the way of."""
        self._open: dict[Wish, None] = {}
        """Those that nothing is known to stand in the way of."""

    def of(self, session: Session, job: Job) -> Wish | None:
        """Kept for a job that holds nothing, until `forget`."""
        if job.counts.placed or session._unfinished:
            return Wish.of(session, job)
        if job not in self._of_job:
            self._of_job[job] = Wish.of(session, job)
        return self._of_job[job]

    def forget(self, job: Job) -> None:
        self._of_job.pop(job, None)

    def watch(self, wish: Wish, needs: Needs) -> bool:
        """Wait for whatever the wish lacks. False if it lacks nothing that can be waited for."""
        events = needs.of(wish)
        self._watch.add(events, needs)
        for event in events:
            self._behind.setdefault(event, {})[wish] = None
        return bool(events)

    def possible(
        self, session: Session, roomier: Iterable[str], awaited: Collection[Hashable]
    ) -> Iterator[tuple[Wish, int | None]]:
        """The `awaited` wishes that now have both room and quota, and for at most how many jobs."""
        if not self._behind and not self._open:
            return
        if len(self._behind) > 2 * len(awaited) + 16:
            self._behind = {
                e: it for e, it in self._behind.items() if any(w in awaited for w in it)
            }
            self._watch.keep_only(self._behind)
        candidates, self._open, needs = self._open, {}, Needs(session)
        for event in list(self._watch.occurred(session, roomier)):
            candidates |= self._behind.pop(event, {})
        for wish in candidates:
            if wish in awaited and not self.watch(wish, needs):
                self._open[wish] = None
                yield wish, needs.jobs_that_fit(wish)


def first_in_line(session: Session, wish: Wish, jobs: list[Job], count: int) -> list[Job]:
    """Enough of these equal jobs to take all the room. The rest would surely fail after them."""
    if len(jobs) <= count:
        return jobs
    jobs.sort(key=lambda job: job_key(session, job))
    for position, job in enumerate(jobs):
        count -= _needs_only_room(session, wish, job)
        if not count:
            return jobs[: position + 1]
    return jobs


def _needs_only_room(session: Session, wish: Wish, job: Job) -> bool:
    if job.info.topology or job.info.subgroups or job.role_minimums or job.counts.placed:
        return False
    for task in job.missing_tasks:
        shape = session._shape(task)
        if shape.core is not wish.cores[0][0] or not shape.is_plain or task.info.card_requests:
            return False
    return job.counts.pending >= wish.needed and session.blocked(job) is None
