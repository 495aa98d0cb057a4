"""The cluster at one moment, with the plugins' combined advice."""

from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, TypeVar

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.table import Mask
from batchsched.cluster.task import Moment
from batchsched.errors import NotFoundError, UsageError, suggestion
from batchsched.framework.domains import offered
from batchsched.framework.eviction.holders import Holders
from batchsched.framework.eviction.hope import Hope
from batchsched.framework.eviction.victims import smallest_victim
from batchsched.framework.order import Line, job_key, queue_rank
from batchsched.framework.overview import Overview, cached
from batchsched.framework.policy import blamed, first_answer
from batchsched.framework.result import CycleResult
from batchsched.framework.rules import Filter, Reads, Rule
from batchsched.framework.shapes import Shape
from batchsched.framework.statement import Statement
from batchsched.framework.supposition import Supposition
from batchsched.framework.terms import Domain, Limit, Refusal
from batchsched.framework.workspace import Workspace
from batchsched.model import JobPhase

T = TypeVar("T")

_UNADMITTED = JobPhase.PENDING
_EVERYWHERE = Domain("cluster")


class Session(Overview):
    """What actions and plugins work with. It changes the books in place, through statements."""

    def __init__(self, workspace: Workspace, now: float):
        super().__init__(workspace, now)
        self._policy = workspace.policy
        self._moment = Moment(now)
        self._awake: list[Job] = []
        self._hopes: dict[Job, Hope] | None = None
        self._hopeless: Collection[Job] = ()
        self._evictors: set[Job] = set()
        self._held: set[Job] = set()
        self._statement: Statement | None = None
        self._committed: list[Statement] = []
        self._cursors: dict[Job, tuple[list[Task], int]] = {}
        self._result: CycleResult | None = None
        self._rephased: list[Job] = []
        self._closed = False
        self._unfinished = False
        """Whether anything changed after the actions had run."""
        self._commits = self._setbacks = 0
        """How many statements were kept, and how many plans with victims were undone."""
        self._follow_books()

    def _follow_books(self) -> None:
        self._table = self._workspace.follow_nodes()
        self._shapes, self._rankings = self._workspace.shapes, self._workspace.rankings
        self._once.clear()
        self._plans: dict[Hashable, Any] = {}
        self._limits: dict[Queue, Sequence[Limit]] = {}

    def __repr__(self) -> str:
        return f"<Session at {self._now}>"

    @property
    def result(self) -> CycleResult:
        """The decisions, once the session has closed."""
        if self._result is None:
            raise UsageError("a session has its result only once it has closed")
        return self._result

    def hold(self, job: Job) -> None:
        """Leave a waiting job parked until it or the layout changes: the action remembers it."""
        self._held.add(job)

    def suppose(self) -> Supposition:
        """A `with` block for looking ahead. Ask for `limits` first: shares follow the books."""
        return Supposition(self)

    def job_key(self, job: Job) -> tuple[Any, ...]:
        """The job's place in line. No two are equal."""
        return job_key(self, job)

    def queue_key(self, queue: Queue) -> tuple[Any, ...]:
        """The plugins' keys for the queue."""
        return queue_rank(self, queue)

    def starts_whole(self, job: Job) -> bool:
        """Whether any plugin holds the job to its minimums."""
        return any([hook(job) for hook in self._policy.starts_whole])

    def eligible(self, task: Task) -> Mask | None:
        """The nodes whose descriptions pass the task's filters, as in `columns`. None if all do."""
        return self._shape(task).core.allowed(self._books)

    def reach(self, task: Task) -> Reads:
        """The most that any of the task's filters reads."""
        shape = self._shape(task)
        if shape.wide_filters:
            return max(check.reads for check in shape.wide_filters)
        return Reads.NODE_LOAD if shape.core.load_filters else Reads.NODE_DESCRIPTION

    def statement(self, job: Job | str) -> Statement:
        """Start a statement that serves the job. One may be open at a time."""
        if self._closed or self._statement is not None:
            problem = "the session has closed" if self._closed else f"{self._statement} is open"
            raise UsageError(f"cannot start a statement: {problem}")
        served = job if isinstance(job, Job) else _find("job", self.jobs, job)
        self._statement = Statement(self, served)
        return self._statement

    def admit(self, where: Callable[[Job], object] | None = None) -> None:
        """Admit, with no vote, all the jobs that await it and pass `where`."""
        jobs = (j for j in self._awake if j.phase is _UNADMITTED and j.queue._known)
        for job in filter(where, jobs):
            self._journal.set_phase(job, JobPhase.INQUEUE)

    def unadmitted_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The jobs that await admission, in turn. Like the next two, it leaves parked jobs out."""
        jobs = (j for j in self._awake if j.phase is _UNADMITTED and j.queue._known)
        return Line(self, filter(where, jobs))

    def waiting_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The admitted jobs that have pending or nominated tasks, and pass `where`, in turn."""
        jobs = (job for job in self._awake if job.counts.pending or job.counts.pipelined)
        return Line(
            self, filter(where, (j for j in jobs if j.phase is not _UNADMITTED and j.queue._known))
        )

    def starving_jobs(self, where: Callable[[Job], object] | None = None) -> Line:
        """The jobs that may have others evicted, admitted or not, in turn."""
        jobs = (j for j in self._awake if j.counts.pending or j.phase is _UNADMITTED)
        jobs = (job for job in jobs if job.queue._known and job not in self._hopeless)
        return Line(self, filter(self.starves, filter(where, jobs)))

    def domains(self, job: Job, *, evicting: bool = False) -> Iterator[Domain]:
        """The sets of nodes that the job may be placed within, tightest first.

        Those that clearly lack room are left out, unless `evicting` might make it.
        """
        tiers = offered(self, job, None, None, evicting=evicting) if job.info.topology else None
        if tiers is None:
            yield _EVERYWHERE
        elif not isinstance(tiers, Refusal):
            for tier in tiers:
                yield from tier

    def refusals(self, job: Job) -> list[Refusal]:
        """The votes that keep the job from being admitted. None if it may be."""
        return self._refusals(job, past_lack_of_room=False)

    def blocked(self, job: Job) -> str | None:
        """Why none of the job's tasks may be placed, whatever room there is."""
        info = job.info
        if not job.queue._known:
            missing = f"queue {info.queue!r}" if job._known else f"job {job.name!r}"
            return f"its {missing} does not exist"
        if (info.topology or info.subgroups) and not self._policy.domains:
            topologies = [info.topology, *(policy.topology for policy in info.subgroups)]
            if any(it and it.required for it in topologies):
                return "it has a hard topology limit, but network-topology-aware is not configured"
        reason: str | None = first_answer(self._policy.blocks, self, job)
        return reason

    def limits(self, queue: Queue) -> Sequence[Limit]:
        """The limits that the queue's tasks must stay within."""
        limits = self._limits.get(queue)
        if limits is None:
            limits = [limit for hook in self._policy.limits for limit in hook(self, queue)]
            self._limits[queue] = limits
        return limits

    def overused(self, queue: Queue) -> bool:
        """Whether any plugin says that the queue should get nothing more."""
        return any([hook(self, queue) for hook in self._policy.overused])

    def starves(self, job: Job) -> bool:
        """Whether the plugins let the job have others evicted."""
        for tier in self._policy.starving:
            if answers := [it for hook in tier if (it := hook(self, job)) is not None]:
                return all(answers)
        return False

    def deserved(self, queue: Queue) -> Units | None:
        """The queue's share in `Resource.units`, if a plugin gives it one."""
        deserved: Units | None = first_answer(self._policy.deserved, self, queue)
        return deserved

    def shuffle_victims(self) -> Iterator[tuple[Task, str]]:
        """The tasks that the first tier to name any wants evicted, each with the cause.

        A plugin is asked for each in turn, so it sees what became of the earlier ones.
        """
        for tier in self._policy.shuffle_victims:
            named = False
            for entry in tier:
                for victim in blamed(entry, "shuffle_victims", self):
                    named = True
                    yield victim
            if named:
                return

    def victim_with(self, task: Task) -> Sequence[Task]:
        """What must go to evict the task for a cause: itself, its subgroup or its whole gang.

        Empty if it is not running, or if any of those is protected.
        """
        return smallest_victim(self, task)

    def _refusals(self, job: Job, *, past_lack_of_room: bool) -> list[Refusal]:
        refusals: list[Refusal] = []
        for tier in self._policy.admits if job.info.min_resources is not None else ():
            votes = [hook(self, job) for hook in tier]
            refusals += [vote for vote in votes if isinstance(vote, Refusal)]
            if not (past_lack_of_room and refusals) and (refusals or any(votes)):
                break
        return refusals

    def _is_short(self, job: Job) -> bool:
        return not job.reaches_minimum() and self.starts_whole(job)

    def _excess(self, task: Task) -> dict[str, int]:
        """By how much the task would take its queue past a limit."""
        over: dict[str, int] = {}
        for limit in self.limits(task.job.queue) if task.job else ():
            over |= limit.excess(task.demand)
        return over

    def _within_limits(self, task: Task) -> bool:
        return not self._excess(task)

    def _shape(self, task: Task, filters: Sequence[Filter] = ()) -> Shape:
        shape = self._shapes.of(task)
        more: list[tuple[str, Rule]] = [("action", rule) for rule in filters] if filters else []
        for entry, hook in self._policy.rules:
            for rule in hook(self, task):
                flag = "enablePredicate" if isinstance(rule, Filter) else "enableNodeOrder"
                if flag not in entry.off:
                    more.append((entry.name, rule))
        if more:
            shape = self._shapes.extended(shape, more)
        self._restless |= shape.reads_anything
        return shape

    def _holders(self) -> Holders:
        workspace = self._workspace
        workspace.holders = workspace.holders or Holders(self._books)
        workspace.holders.refresh()
        return workspace.holders

    def _for_planner(self, key: Hashable, build: Callable[[], T]) -> T:
        """Kept until the action ends."""
        return cached(self._plans, key, build)

    def _task(self, task: Task | str) -> Task:
        return task if isinstance(task, Task) else _find("task", self.tasks, task)

    def _node(self, node: Node | str) -> Node:
        return _find("node", self.nodes, node.name if isinstance(node, Node) else node)

    def _close(self) -> None:
        self._books.in_session, self._closed = False, True
        # These point back here, and would leave each session to the garbage collector.
        self._committed, self._plans, self._once = [], {}, {}

    def _finish(self, statement: Statement, *, kept: bool) -> None:
        self._statement = None
        if kept:
            self._committed.append(statement)
            self._commits += 1
            if statement._victims:
                self._evictors.add(statement.job)


def _find(kind: str, views: Mapping[str, T], name: str) -> T:
    if name not in views:
        raise NotFoundError(f"no {kind} is named {name!r}{suggestion(name, views)}")
    return views[name]
