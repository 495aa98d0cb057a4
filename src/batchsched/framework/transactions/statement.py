"""A job's decisions, which take effect together or not at all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

from batchsched.cluster import Job, Node, Task
from batchsched.cluster.status import ALLOCATED, PENDING, PIPELINED
from batchsched.cluster.task import State
from batchsched.errors import InputError, PluginError, UsageError
from batchsched.framework.api.rules import Filter
from batchsched.framework.api.values import Claim, Domain, Kind, VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, NOW, When
from batchsched.framework.core.hooks import about
from batchsched.framework.eviction.cost import FREE
from batchsched.framework.eviction.entitled import reclaim_entitlement
from batchsched.framework.eviction.plan import Plan, keep_their_places
from batchsched.framework.eviction.planner import Planner
from batchsched.framework.eviction.request import Request
from batchsched.framework.eviction.sources import sources_for
from batchsched.framework.eviction.victims import (
    Victim,
    Victims,
    prohibition,
    protection,
    protection_from_claims,
    unit_of,
)
from batchsched.framework.placement.gang import GangPlacement, in_order
from batchsched.framework.placement.nominations import bind_nominees
from batchsched.framework.placement.placer import Placer, occupy_if_fits
from batchsched.framework.placement.refused_nodes import attempts
from batchsched.framework.transactions.gang_checks import enforce_min_available, spares_gangs
from batchsched.model import JobPhase


class Statements:
    """A session's statements: the one that is open, and those that were kept, in order."""

    __slots__ = ("_closed", "committed", "cursors", "on_begin", "open")

    def __init__(self) -> None:
        self.open: Statement | None = None
        self.committed: list[Statement] = []
        self.cursors: dict[Job, tuple[list[Task], int]] = {}
        """Each job's tasks in order, and how many of them `place_next` has tried."""
        self.on_begin: Callable[[Job], None] | None = None
        """Tells a dry cycle's observer whose turn it is."""
        self._closed = False

    def begin(self, statement: "Statement", job: Job) -> None:
        if self._closed or self.open is not None:
            problem = "the session has closed" if self._closed else f"{self.open} is open"
            raise UsageError(f"cannot start a statement: {problem}")
        if self.on_begin is not None:
            self.on_begin(job)
        self.open = statement

    def expect_none_open(self) -> None:
        if self.open is not None:
            raise UsageError(f"an action left {self.open} open")

    def close(self) -> None:
        self.open, self.committed, self._closed = None, [], True


class Statement:
    """Steps on behalf of one `job`. Each shows in the books at once, and `commit` keeps them.

    A step that is not possible changes nothing and returns False. Leaving the `with` block
    without a commit discards them all.
    """

    __slots__ = (
        "_context",
        "_cursor",
        "_end",
        "_job",
        "_moved",
        "_plans",
        "_record",
        "_start",
        "_victims",
    )

    def __init__(self, context: Context, record: Statements, job: Job):
        record.begin(self, job)
        self._record = record
        self._context = context
        self._job = job
        self._start = self._end = context.journal.mark()
        self._victims = Victims(context)
        context.open_victims = self._victims.tasks
        self._plans: list[Plan] = []
        self._moved: dict[Task, State] = {}
        self._cursor: tuple[list[Task], int] | None = None

    @property
    def job(self) -> Job:
        """The job that it serves."""
        return self._job

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if exception and isinstance(exception[1], PluginError):
            about(exception[1], self._job)
        if self._record.open is self:
            self.discard()

    def __repr__(self) -> str:
        return f"<Statement for {self._job.name!r}>"

    def admit(self) -> None:
        """Let the job past admission, with no vote. A commit that places tasks does so too."""
        context, job = self._open(), self._job
        if job.phase is JobPhase.PENDING:
            context.journal.set_phase(job, JobPhase.INQUEUE)

    def allocate(self, task: Task | str, node: Node | str) -> bool:
        """Bind a waiting task to a node, if the room, the filters and its queue allow."""
        return self._put(task, node, NOW)

    def pipeline(self, task: Task | str, node: Node | str) -> bool:
        """Nominate a waiting task to a node that will take it once terminating tasks have gone."""
        return self._put(task, node, FUTURE)

    def evict(self, *tasks: Task | str, cause: str = "", force: bool = False) -> bool:
        """Evict tasks of one job as one victim, unless they are protected.

        They make way for this statement's job. With a `cause` they serve nobody. `force` needs a
        cause, and overrides every protection, as a time limit must; a gang still goes whole.
        """
        context = self._open()
        victims = list(dict.fromkeys(context.task(task) for task in tasks))
        if len({task.job for task in victims}) != 1:
            raise UsageError("evict takes one or more tasks of one job")
        if force and not cause:
            raise UsageError("evict with force needs a cause: nobody may be forced to make way")
        job = victims[0].job
        if job is None or any(task.status not in ALLOCATED for task in victims):
            return False
        context.limits(self._job.queue)  # shares are fixed before anyone is evicted
        return self._evict(job, victims, None if cause else self._claim_on(job), cause, force=force)

    def place(
        self,
        tasks: Iterable[Task | str] | None = None,
        *,
        within: Domain | None = None,
        filters: Sequence[Filter] = (),
    ) -> bool:
        """Place the gang's minimum and then as many more of `tasks` as fit, each on its best node.

        By default those are all its pending tasks. `filters` add to the plugins' own.
        """
        context, job = self._open(), self._job
        members = job._tasks.values() if tasks is None else map(self._member, tasks)
        ordered = in_order(context, job, dict.fromkeys(members))
        if not ordered or context.blocked(job) is not None:
            return False
        placed = False
        for attempt in attempts(context, job, filters):
            gang = GangPlacement(context, job, Placer(context, attempt))
            if self._needs_start():
                if not gang.start(ordered, within):
                    continue
                placed = True
            for task in ordered:
                placed |= task.status is PENDING and gang.grow(task, within)
        return placed

    def place_next(self, *, within: Domain | None = None, filters: Sequence[Filter] = ()) -> bool:
        """Take one turn as `allocate` does: start the gang, or add the next task that fits.

        Tasks that request nothing are placed only if the gang needs them.
        """
        for attempt in attempts(self._open(), self._job, filters):
            if self._place_next(within, attempt):
                return True
        return False

    def _place_next(self, within: Domain | None, filters: Sequence[Filter]) -> bool:
        context, job = self._context, self._job
        cursor = self._cursor or self._record.cursors.get(job)
        if cursor is None and (not job.counts.pending or context.blocked(job) is not None):
            return False
        gang = GangPlacement(context, job, Placer(context, filters))
        placed = self._needs_start()
        if placed and cursor is None and gang.is_ruled_out(within):
            return False
        tasks, position = cursor or (in_order(context, job, job._tasks.values()), 0)
        if placed and not gang.start(tasks, within):
            return False
        # If some members only have a nomination, others may yet let the gang start now.
        while position < len(tasks) and (not placed or context.is_short(job)):
            task, position = tasks[position], position + 1
            if task.status is PENDING and not task.best_effort:
                placed |= gang.grow(task, within)
        if placed:
            self._cursor = tasks, position
        return placed

    def bind_nominees(self, *, anywhere: bool = False) -> bool:
        """Bind the job's nominated tasks whose room is free: on their nodes, or `anywhere`.

        A task whose bind was refused on its node moves in either case, if it can.
        """
        return bind_nominees(self._open(), self._job, anywhere=anywhere)

    def make_room(
        self,
        kind: Kind = "preempt",
        *,
        within: Domain | None = None,
        own_tasks: bool = False,
        respect_gangs: bool = False,
        evict_whole: bool = True,
    ) -> bool:
        """Evict the cheapest permitted victims that give the whole gang a place, and nominate it.

        A job that admission refused for lack of room is admitted if that room can be made.

        Args:
            kind: `preempt` takes from the job's own queue, `reclaim` from the others.
            own_tasks: Preempt the job's own tasks of lower priority, not other jobs'.
            respect_gangs: Leave no gang half alive, whatever the gang plugin's flags.
            evict_whole: If False, gangs lose only their surplus.
        """
        if kind not in ("preempt", "reclaim"):
            raise InputError(f"expected 'preempt' or 'reclaim', got {kind!r:.60}", field="kind")
        context, job = self._open(), self._job
        if not context.books.may_evict(job) or job in context.vetoed:
            return False
        request = Request(context, job)
        for source in sources_for(context, kind, own_tasks, respect_gangs, evict_whole):
            planner = Planner(request, self._victims, source)
            if planner.make_room(within):
                self.admit()
                self._keep(planner.plan)
                return True
        if kind != "reclaim" or within is not None or not context.hooks.entitlements:
            return False
        rules = {"respect_gangs": respect_gangs, "evict_whole": evict_whole}
        if entitled := reclaim_entitlement(request, self._victims, **rules):
            self.admit()
            self._keep(entitled.plan)
        return entitled is not None

    def _keep(self, plan: Plan | None) -> None:
        victims = plan.victims if plan else ()
        if plan and any([victim.stopped for victim in victims]):
            self._plans.append(plan)
        elif any([self._context.journal.was_unissued(victim.before) for victim in victims]):
            # That room was free when the cycle began, so the job need not wait for it.
            bind_nominees(self._context, self._job, anywhere=False)

    def savepoint(self) -> "Savepoint":
        """A `with` block whose steps are undone unless it calls `keep`. They may be nested."""
        return Savepoint(self)

    def commit(self) -> bool:
        """Keep the steps, unless they leave a gang in part or evict in vain; then discard them.

        If the gang is whole only with its nominees, its new binds become nominations too.
        """
        context, job = self._open(), self._job
        journal = context.journal
        moved = journal.moved_since(self._start)
        placed = {t: old for t, old in moved.items() if t.status in ALLOCATED and t.job is job}
        sound = not placed or enforce_min_available(context, job, placed)
        if sound and self._victims:
            victims = self._victims.since()
            sound = spares_gangs(context, victims) and all(placed or it.cause for it in victims)
            # A victim may have been a new nominee's partner. The planner sees to that itself.
            if sound and not self._plans and any([victim.stopped for victim in victims]):
                sound = keep_their_places(context, [t for t in placed if t.status is PIPELINED])
        if not sound:
            self.discard()
            return False
        if placed:
            self.admit()
        if self._cursor is not None:
            self._record.cursors[job] = self._cursor
        self._moved, self._end = moved, journal.mark()
        self._finish(kept=self._end > self._start)
        return True

    def discard(self) -> None:
        """Undo all the steps."""
        context = self._open()
        context.journal.unwind(self._start)
        self._finish(kept=False)

    def _finish(self, *, kept: bool) -> None:
        context = self._context
        self._record.open, context.open_victims = None, list
        if kept:
            self._record.committed.append(self)
            context.commits += 1
            # An action may serve a parked job and then forget it, and this may yet be undone.
            context.books.changes.decided[self._job] = None
            if context.hooks.evicts:
                self._note_placements()
            if self._victims and any([victim.stopped for victim in self._victims.since()]):
                context.evictors.add(self._job)

    def _note_placements(self) -> None:
        """A later claim may take them back."""
        context, job = self._context, self._job
        for task, (status, _, _, since) in self._moved.items():
            if task.job is job and task.status in ALLOCATED:
                context.served_queues.setdefault(job.queue, {})[job] = None
                if status is PIPELINED and since is not context.journal.moment:
                    context.held_for.add(task)

    def _open(self) -> Context:
        if self._record.open is not self:
            raise UsageError(f"the statement for {self._job.name!r} has already ended")
        return self._context

    def _needs_start(self) -> bool:
        return not self._job.reaches_minimum("placed") and self._context.starts_whole(self._job)

    def _member(self, task: Task | str) -> Task:
        member = self._context.task(task)
        if member.job is not self._job:
            raise UsageError(f"task {member.name!r} is not of the job {self._job.name!r}")
        return member

    def _put(self, task: Task | str, node: Node | str, when: When) -> bool:
        context, member = self._open(), self._member(task)
        target, mark = context.node(node), context.journal.mark()
        if context.blocked(self._job) is not None:
            return False
        if member.status is PIPELINED:
            context.journal.release(member)
        fitted = member.status is PENDING and occupy_if_fits(context, member, target, when)
        if not fitted or context.blocked(self._job) is not None:  # such as by leaving its domain
            context.journal.unwind(mark)
            return False
        return True

    def _claim_on(self, victim: Job) -> Claim:
        job = self._job
        demand: dict[str, int] = {}
        for task in job.missing_tasks:
            demand |= {name: demand.get(name, 0) + n for name, n in task.demand.items()}
        kind: Kind = "preempt" if victim.queue is job.queue else "reclaim"
        return Claim(kind, job, None, demand, frozenset(demand))

    def _evict(
        self,
        job: Job,
        tasks: list[Task],
        claim: Claim | None,
        cause: str,
        *,
        again: Victim | None = None,
        force: bool = False,
    ) -> bool:
        context, kind = self._context, claim.kind if claim else None
        protects = protection_from_claims if again and claim else protection
        if not force and protects(context, tasks, kind):
            return False
        if claim and prohibition(context, claim, job, tasks):
            return False
        gang = unit_of(job, context.hooks.victim_hooks[kind].victim_unit) is not VictimUnit.TASK
        price = again.price if again else FREE
        self._victims.evict(job, tasks, claim, cause, gang=gang, price=price, forced=force)
        return True


class Savepoint:
    """A point in a statement to return to."""

    __slots__ = ("_kept", "_mark", "_statement")

    def __init__(self, statement: Statement):
        self._statement = statement
        self._mark = statement._open().journal.mark()
        self._kept = False

    def keep(self) -> None:
        """Leave the steps since the savepoint in the statement."""
        self._kept = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        statement = self._statement
        context = statement._context
        if statement._record.open is statement and (not self._kept or exception[0] is not None):
            statement._cursor = None
            context.journal.unwind(self._mark)

    def __repr__(self) -> str:
        return f"<Savepoint in {self._statement!r}>"
