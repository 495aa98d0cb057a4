"""The cluster at one moment, with the plugins' combined advice."""

import weakref
from collections.abc import (
    Callable,
    Iterator,
    Sequence,
)
from typing import Any

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import Mask
from batchsched.errors import UsageError
from batchsched.framework.api.result import CycleResult
from batchsched.framework.api.rules import Reads
from batchsched.framework.api.values import Domain, Limit, Refusal, in_units
from batchsched.framework.core.admission_line import admissible
from batchsched.framework.core.context import find
from batchsched.framework.core.hooks import blamed, first_answer
from batchsched.framework.core.order import Line, job_key, queue_rank
from batchsched.framework.core.worklist import Worklist
from batchsched.framework.eviction.thinning import ThinningLine
from batchsched.framework.eviction.victims import is_running, smallest_victim
from batchsched.framework.extension.overview import Overview
from batchsched.framework.extension.state import SchedulerState
from batchsched.framework.placement.domains import offered
from batchsched.framework.transactions.moves import consolidate
from batchsched.framework.transactions.statement import Statement, Statements
from batchsched.framework.transactions.supposition import Supposition
from batchsched.model import JobPhase

_UNADMITTED = JobPhase.PENDING
_EVERYWHERE = Domain("cluster")


class Session(Overview):
    """What actions and plugins work with. It changes the books in place, through statements."""

    def __init__(self, state: SchedulerState, now: float):
        super().__init__(state, now)
        self._worklist = Worklist()
        self._statements = Statements()
        self._result: CycleResult | None = None

    def __repr__(self) -> str:
        return f"<Session at {self.clock}>"

    @property
    def result(self) -> CycleResult:
        """The decisions, once the session has closed."""
        if self._result is None:
            raise UsageError("a session has its result only once it has closed")
        return self._result

    def hold(self, job: Job) -> None:
        """Leave a waiting job parked until it or the layout changes: the action remembers it."""
        self._worklist.held.add(job)

    def suppose(self) -> Supposition:
        """A `with` block for looking ahead. Ask for `limits` first: shares follow the books."""
        return Supposition(self._context)

    def job_key(self, job: Job) -> tuple[Any, ...]:
        """The job's place in line. No two are equal."""
        return job_key(self._context, job)

    def queue_key(self, queue: Queue) -> tuple[Any, ...]:
        """The plugins' keys for the queue."""
        return queue_rank(self._context, queue)

    def starts_whole(self, job: Job) -> bool:
        """Whether any plugin holds the job to its minimums."""
        return self._context.starts_whole(job)

    def is_running(self, task: Task) -> bool:
        """Whether the task is bound, and not only by this session, which could take that back."""
        return is_running(self._context, task)

    def eligible(self, task: Task) -> Mask | None:
        """The nodes whose descriptions pass the task's filters, as in `columns`. None if all do."""
        return self._context.shape(task).core.allowed(self._books)

    def reach(self, task: Task) -> Reads:
        """The most that any of the task's filters reads."""
        shape = self._context.shape(task)
        if shape.cross_node_filters:
            return max(check.reads for check in shape.cross_node_filters)
        return Reads.NODE_LOAD if shape.core.load_filters else Reads.NODE_DESCRIPTION

    def statement(self, job: Job | str) -> Statement:
        """Start a statement that serves the job. One may be open at a time."""
        served = job if isinstance(job, Job) else find("job", self.jobs, job)
        if served.phase is _UNADMITTED:
            self._worklist.wake([served])
        return Statement(self._context, self._statements, served)

    def consolidate(self, job: Job, *, max_moves: int) -> bool:
        """Move the cheapest tasks that give the job a place, each to room that is held.

        It makes its own statements. The whole cycle moves at most `max_moves` running tasks.
        """
        return consolidate(self._context, self.statement, self.store, job, max_moves)

    def admit(self, where: Callable[[Job], object] | None = None) -> None:
        """Admit, with no vote, all the jobs that await it and pass `where`."""
        jobs = self._unadmitted(where)
        self._worklist.wake(jobs)
        for job in jobs:
            self._context.journal.set_phase(job, JobPhase.INQUEUE)

    def unadmitted_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The jobs that await admission, in turn. As below, parked jobs may be left out."""
        jobs = self._unadmitted(where)
        self._worklist.wake(jobs)
        return Line(self._context, jobs)

    def admissible_jobs(self) -> Iterator[Job]:
        """Those of the `unadmitted_jobs` that have no `refusals` when their turn comes.

        It is for an action that admits them and does nothing else. The others cost next to nothing.
        """
        jobs = self._unadmitted(None)
        return admissible(self._context, jobs) if jobs else iter(())

    def _unadmitted(self, where: Callable[[Job], object] | None) -> list[Job]:
        worklist = self._worklist
        jobs = [j for j in worklist.jobs if j.phase is _UNADMITTED and j.queue._known]
        jobs += worklist.parked_unadmitted
        return jobs if where is None else list(filter(where, jobs))

    def waiting_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The admitted jobs that have pending or nominated tasks, and pass `where`, in turn."""
        jobs = [
            job
            for job in self._worklist.jobs
            if job.counts.pending or job.counts.pipelined
            if job.phase is not _UNADMITTED and job.queue._known
        ]
        return Line(self._context, filter(where, jobs))

    def starving_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The jobs that may have others evicted, admitted or not, in turn."""
        jobs = (j for j in self._worklist.jobs if j.counts.pending or j.phase is _UNADMITTED)
        jobs = (job for job in jobs if job.queue._known and job not in self._worklist.unresolvable)
        starving, kinds = filter(self.starves, filter(where, jobs)), self._worklist.shortlisted_for
        return (
            ThinningLine(self._context, starving, kinds) if kinds else Line(self._context, starving)
        )

    def domains(self, job: Job, *, evicting: bool = False) -> Iterator[Domain]:
        """The sets of nodes that the job may be placed within, tightest first.

        Those that clearly lack room are left out, unless `evicting` might make it.
        """
        tiers = (
            offered(self._context, job, None, None, evicting=evicting)
            if job.info.topology
            else None
        )
        if tiers is None:
            yield _EVERYWHERE
        elif not isinstance(tiers, Refusal):
            for tier in tiers:
                yield from tier

    def refusals(self, job: Job) -> list[Refusal]:
        """The votes that keep the job from being admitted. None if it may be."""
        return self._context.refusals(job)

    def blocked(self, job: Job) -> str | None:
        """Why none of the job's tasks may be placed, whatever room there is."""
        return self._context.blocked(job)

    def limits(self, queue: Queue) -> Sequence[Limit]:
        """The limits that the queue's tasks must stay within."""
        return self._context.limits(queue)

    def overused(self, queue: Queue) -> bool:
        """Whether any plugin says that the queue should get nothing more."""
        return any([hook(self, queue) for hook in self._context.hooks.overused])

    def borrows(self, job: Job) -> bool:
        """Whether any plugin puts the job's next turn behind those of the jobs that do not."""
        hooks = self._context.hooks.borrows
        return bool(hooks) and any([hook(self, job) for hook in hooks])

    def starves(self, job: Job) -> bool:
        """Whether the plugins let the job have others evicted."""
        return self._context.starves(job)

    def deserved(self, queue: Queue) -> Units | None:
        """The queue's share in `Resource.units`, if a plugin gives it one."""
        deserved: Units | None = first_answer(self._context.hooks.deserved, self, queue)
        return None if deserved is None else in_units(deserved)

    def shuffle_victims(self) -> Iterator[tuple[Task, str]]:
        """The tasks that the first tier to name any wants evicted, each with the cause.

        A plugin is asked for each in turn, so it sees what became of the earlier ones.
        """
        for tier in self._context.hooks.shuffle_victims:
            named = False
            for entry in tier:
                for victim in blamed(entry, "shuffle_victims", self):
                    named = True
                    yield victim
            if named:
                return

    def victim_with(self, task: Task, *, force: bool = False) -> Sequence[Task]:
        """What must go to evict the task for a cause: itself, its subgroup or its whole gang.

        Empty if it is not running, or if any of those is protected and there is no `force`.
        """
        return smallest_victim(self._context, task, force=force)

    def _close(self, result: CycleResult | None) -> None:
        self._books.in_session, self._result = False, result
        self._statements.close()
        # These point back here, and would leave each session to the garbage collector.
        context = self._context
        context.session, context.session_cache, context.action_cache = weakref.proxy(self), {}, {}
