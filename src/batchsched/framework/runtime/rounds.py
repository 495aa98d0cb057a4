"""Running a cycle's actions so that no work is wasted.

The actions run once, in order. An evicting action may take back what an earlier one placed, since
the host has not seen it yet. Four things then remain to do, and most cycles need none of them.

1. A job that lost its new place gets another round of the actions. So do those whose queue has
   lost so much that they may reclaim.
2. A job must not evict if one that already waits would then take its room: it would never start,
   and the two could take turns for ever. So the waiting jobs that might are tried once more, on
   trial, against the new nominees. If one has no other way, the evictor is vetoed: its
   statement is taken back, with whatever relied on it, and those jobs are tried again.
3. A victim is given back if a later plan has freed enough room to do without it.
4. A new task whose partner has been taken back waits again.
"""

import itertools
import time
from collections.abc import Iterable, Sequence

from batchsched.cluster import Job
from batchsched.framework.api.result import ActionStats
from batchsched.framework.eviction.aftermath import (
    evictors_keep_their_places,
    newly_entitled,
    rivals_of,
    spare_needless,
)
from batchsched.framework.eviction.orphans import release_orphans
from batchsched.framework.eviction.plan import Plan
from batchsched.framework.eviction.shortlist import shortlist
from batchsched.framework.eviction.victims import Victim
from batchsched.framework.extension.plugin import Action
from batchsched.framework.extension.session import Session
from batchsched.framework.queueing.requeue import Requeuer
from batchsched.framework.runtime import monitoring, recheck
from batchsched.framework.runtime.observer import Observer
from batchsched.framework.transactions.statement import Statement

_MOST_ROUNDS = 4
"""Claims can run in a circle, so further rounds and vetoes are both bounded."""
_FEW_STATEMENTS = 16


def run_action(session: Session, action: Action) -> None:
    statements = session._statements
    statements.cursors.clear()
    session._context.action_cache.clear()
    session._worklist.shortlisted_for = action.evicts if session._context.hooks.parks else ()
    action.run(session)
    session._worklist.shortlisted_for = ()
    statements.expect_none_open()


class Rounds:
    def __init__(self, session: Session, requeuer: Requeuer, observer: Observer | None):
        self._session = session
        self._context = session._context
        self._actions = session._state.config._actions
        self._requeuer = requeuer
        self._observer = observer
        self._runs: list[tuple[str, float, int]] = []
        self._made_by: dict[Statement, int] = {}

    def run(self) -> None:
        context, count = self._context, len(self._actions)
        first = context.hooks.first_evicting
        for position in range(first):
            self._run(position)
        if first == count:
            return
        start, committed = _Checkpoint(self._session), self._session._statements.committed
        retry: list[Job] | None = None
        for attempts_left in reversed(range(_MOST_ROUNDS)):
            settled = len(committed)
            if retry is None:
                for position in range(first, count):
                    self._run(position)
            else:
                self._again(retry)
            self._serve_displaced(settled)
            vetoed = self._vetoes(settled) if context.evictors and attempts_left else ()
            if not vetoed:
                return
            context.vetoed.update(vetoed)
            retry = self._take_back_vetoed(start)

    @property
    def stats(self) -> list[ActionStats]:
        """An entry for each action: the time of all its runs, and the statements that stand."""
        if not self._made_by:
            return list(itertools.starmap(ActionStats, self._runs))
        kept: list[list[Statement]] = [[] for _ in self._runs]
        for statement in self._session._statements.committed:
            if statement in self._made_by:
                kept[self._made_by[statement]].append(statement)
        return [monitoring.stats_of(*run, own) for run, own in zip(self._runs, kept, strict=True)]

    def _run(self, position: int, *, again: bool = False) -> None:
        session, (name, action) = self._session, self._actions[position]
        committed, worklist = session._statements.committed, session._worklist
        started, earlier = time.perf_counter(), len(committed)
        if self._observer is not None:
            self._observer.before_action(session, name, action)
        if action.evicts and self._context.hooks.parks and not again:
            self._requeuer.before_evicting(self._context, worklist, action.evicts)
        run_action(session, action)
        seconds = time.perf_counter() - started
        for statement in committed[earlier:]:
            self._made_by[statement] = position
        if position == len(self._runs):
            self._runs.append((name, seconds, len(worklist.jobs)))
        else:
            _, so_far, jobs = self._runs[position]
            self._runs[position] = name, so_far + seconds, jobs

    def _take_back_vetoed(self, start: "_Checkpoint") -> list[Job] | None:
        """Of many statements, keep those that still stand, and give the jobs that lost theirs.

        Any job that failed because of the vetoed then waits for the next cycle, which the
        statements bring about. After a few, or if none stands, it gives None: start over.
        """
        session, committed = self._session, self._session._statements.committed
        since = committed[start.committed :]
        repeatable = all(self._actions[self._made_by[it]][1].only_places for it in since)
        many = repeatable and len(since) > _FEW_STATEMENTS
        plans, _ = recheck.take_back(session, start.mark) if many else ([], [])
        start.restore()
        retry: dict[Job, None] = {}
        for plan in plans:
            job, before = plan.statement.job, len(committed)
            if job in self._context.vetoed or recheck.repeat(session, plan) is not None:
                retry[job] = None
            self._made_by |= dict.fromkeys(committed[before:], self._made_by[plan.statement])
        return [job for job in retry if job._waits] if len(committed) > start.committed else None

    def _again(self, jobs: list[Job], *, evicting_only: bool = False, watched: bool = True) -> None:
        """Run the actions that do nothing but place, for these jobs alone."""
        worklist = self._session._worklist
        active, unresolvable = worklist.jobs, worklist.unresolvable
        worklist.jobs = jobs
        try:
            for position, (_, action) in enumerate(self._actions):
                if action.only_places and (action.evicts or not evicting_only):
                    shortlisted = (
                        shortlist(self._context, action.evicts, jobs) if action.evicts else jobs
                    )
                    worklist.unresolvable = set(jobs).difference(shortlisted)
                    if watched:
                        self._run(position, again=True)
                    else:
                        run_action(self._session, action)
        finally:
            worklist.jobs, worklist.unresolvable = active, unresolvable

    def _serve_displaced(self, since: int) -> None:
        committed, journal = self._session._statements.committed, self._context.journal
        for _ in range(_MOST_ROUNDS):
            victims, since = _victims(committed[since:]), len(committed)
            taken_back = (victim for victim in victims if journal.was_unissued(victim.before))
            jobs = {victim.job: None for victim in taken_back if victim.job.counts.pending}
            jobs |= dict.fromkeys(newly_entitled(self._context, victims))
            if not jobs:
                return
            before = _Checkpoint(self._session)
            self._again(list(jobs))
            if not evictors_keep_their_places(self._context):
                before.restore()  # they went back to where a nominee's spread rules them out
                return

    def _vetoes(self, since: int) -> list[Job]:
        """The evictors whose room a waiting job would take, for want of any other."""
        context, committed = self._context, self._session._statements.committed
        rivals = rivals_of(context, _plans(committed[since:]))
        if not rivals:
            return []
        before, evictors = _Checkpoint(self._session), set(context.evictors)
        vetoed, context.vetoed = context.vetoed, set()  # taking a nominee's room needs no eviction
        try:
            context.held_for.update(t for plan in _plans(committed) for t in plan.placed)
            context.held_for.update(
                t for job in context.books.placeholder_jobs for t in job.placeholders
            )
            context.evictors.clear()
            self._again(rivals, evicting_only=True, watched=False)
            ousted = [
                victim
                for victim in _victims(committed[before.committed :])
                if victim.job in evictors
            ]
        finally:
            before.restore()
            context.vetoed = vetoed
        winners = {
            victim.claim.job: victim.claim.job.counts.placed for victim in ousted if victim.claim
        }
        if winners:
            self._again(list(winners), evicting_only=True)
            self._serve_displaced(before.committed)
        still_waiting = {job for job, placed in winners.items() if job.counts.placed == placed}
        return [v.job for v in ousted if v.claim and v.claim.job in still_waiting]


def tidy_up(session: Session) -> None:
    """Points 3 and 4, once the statements are final."""
    context = session._context
    if context.served_queues and release_orphans(context, _victims(session._statements.committed)):
        context.late_changes = True
    if len(context.evictors) > 1:
        context.action_cache.clear()
        spare_needless(context, _plans(session._statements.committed))


class _Checkpoint:
    """A point between two statements to return to."""

    def __init__(self, session: Session):
        context = self._context = session._context
        self._statements = session._statements
        self.committed = len(session._statements.committed)
        self.mark = context.journal.mark()
        self._evictors, self._held_for = set(context.evictors), set(context.held_for)
        self._served = {queue: dict(jobs) for queue, jobs in context.served_queues.items()}

    def restore(self) -> None:
        context = self._context
        context.journal.unwind(self.mark)
        del self._statements.committed[self.committed :]
        context.evictors, context.held_for = set(self._evictors), set(self._held_for)
        context.served_queues = {queue: dict(jobs) for queue, jobs in self._served.items()}
        context.commits += 1


def _victims(statements: Iterable[Statement]) -> list[Victim]:
    return [victim for one in statements if one._victims for victim in one._victims.since()]


def _plans(statements: Sequence[Statement]) -> list[Plan]:
    return [plan for statement in statements for plan in statement._plans if plan.victims]
