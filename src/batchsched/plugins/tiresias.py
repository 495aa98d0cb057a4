"""Least attained service in a few levels, as in Tiresias (Gu et al., NSDI 2019).

Each level is a first-in-first-out line. A job drops to the tail of the next one when its size
times its attained service reaches a threshold, and after each cycle a level's waiting jobs move
behind its running ones. A line is not stored as a list, which each cycle would have to rewrite.
Each job has a place (level, waits, ticket) that sorts as the list would: a job that joins a tail
draws a ticket above all others, and one that was stopped, which goes before all that wait, draws
one below. So a cycle writes only the places of the jobs that it started, stopped or demoted.
"""

import bisect
import itertools
from collections.abc import Sequence

import attrs

from batchsched.errors import ConfigError
from batchsched.framework import Job, Plugin, Session, register_plugin
from batchsched.plugins.orders import size_of

_Place = tuple[int, bool, int]

_PLACE = "tiresias.place"
_TICKET = "tiresias.ticket"
_DEMOTIONS = "tiresias.demotions"
"""When each running job above the last level will drop, with its name, earliest first."""


@register_plugin("tiresias")
@attrs.frozen(kw_only=True)
class Tiresias(Plugin):
    """Order by level, and first in, first out within it. `thresholds` are in GPU seconds."""

    thresholds: Sequence[float] = (3250, 7200)

    stable_job_key = True

    def __attrs_post_init__(self) -> None:
        if not all(low < high for low, high in itertools.pairwise([0, *self.thresholds])):
            raise ConfigError("must be above 0, and rise", field="thresholds")

    def job_key(self, session: Session, job: Job) -> _Place:
        place: _Place | None = session.store.get((_PLACE, job.name))
        if place is None:
            service = job.attained(session.clock) * size_of(job)
            return bisect.bisect_right(self.thresholds, service), True, 0
        return place

    def begin(self, session: Session) -> None:
        demotions = session.store.get(_DEMOTIONS, ())
        due = [name for time, name in demotions if time <= session.clock]
        jobs = [job for name in due if (job := session.jobs.get(name)) and job.counts.bound]
        for job in sorted(jobs, key=lambda job: self.job_key(session, job)):
            # Its time has come, so it drops even if rounding leaves its service a hair short.
            service = job.attained(session.clock) * size_of(job)
            level = max(self.job_key(session, job)[0] + 1, bisect.bisect(self.thresholds, service))
            session.store[_PLACE, job.name] = level, True, _ticket(session)

    def end(self, session: Session) -> None:
        store, changed = session.store, session.changed_jobs(_PLACE)
        demotions = store.get(_DEMOTIONS, ())
        due = [name for time, name in demotions if time <= session.clock]
        jobs = {*(session.jobs.values() if changed is None else changed)}
        jobs.update(job for name in due if (job := session.jobs.get(name)))
        if jobs or due:
            self._move(session, sorted(jobs, key=session.job_key))
            stale = {*due, *[job.name for job in jobs]}
            kept = [demotion for demotion in demotions if demotion[1] not in stale]
            times = [(self._next_demotion(session, job), job.name) for job in jobs]
            demotions = tuple(sorted(kept + [pair for pair in times if pair[0] is not None]))
            store[_DEMOTIONS] = demotions
        if demotions:
            session.has_passed(demotions[0][0])

    def _move(self, session: Session, jobs: Sequence[Job]) -> None:
        store, stopped = session.store, []
        for job in jobs:
            level, waits, _ = self.job_key(session, job)
            if not job.tasks:
                store.pop((_PLACE, job.name), None)
            elif job.counts.placed and waits:
                store[_PLACE, job.name] = level, False, _ticket(session)
            elif not job.counts.placed and not waits:
                stopped.append((job, level))
        for job, level in reversed(stopped):
            store[_PLACE, job.name] = level, True, -_ticket(session)

    def _next_demotion(self, session: Session, job: Job) -> float | None:
        if not job.counts.bound or not job.reaches_minimum():
            return None
        level, size = self.job_key(session, job)[0], size_of(job)
        if level >= len(self.thresholds) or not size:
            return None
        return session.clock + self.thresholds[level] / size - job.attained(session.clock)


def _ticket(session: Session) -> int:
    ticket: int = session.store.get(_TICKET, 0) + 1
    session.store[_TICKET] = ticket
    return ticket
