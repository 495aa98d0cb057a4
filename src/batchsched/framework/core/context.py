"""What a planner works with: the books, the journal, and the plugins' combined answers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from batchsched.cluster import Job, Node, Queue, Task
from batchsched.cluster.amounts import Units
from batchsched.cluster.books import Books
from batchsched.errors import NotFoundError, suggestion
from batchsched.framework.api.rules import Filter, Rule
from batchsched.framework.api.values import Claim, Limit, Refusal
from batchsched.framework.core.caches import Caches, cached
from batchsched.framework.core.hooks import HookTable, first_answer
from batchsched.framework.core.journal import Journal
from batchsched.framework.core.shapes import Shape
from batchsched.framework.core.victim_table import VictimTable

T = TypeVar("T")


class Context:
    """The planners' side of one session.

    Attributes:
        session: What hooks get as their first argument. Planners only pass it on.
        open_victims: Gives the tasks that the open statement has evicted, and may yet restore.
        evictors: The jobs that a kept statement stopped running tasks for.
        commits: How many statements were kept.
        served_queues: The jobs that kept statements placed tasks of, by queue.
        held_for: The nominees of earlier sessions that this one has bound or moved.
        thwarted: The jobs that failed to reclaim, although sums gave them a chance.
        vetoed: The jobs that may not evict, since a waiting job would take their room.
        reads_anything: Whether a rule was used that may depend on the world outside.
        binds_nominees: Whether any action has tried to bind a nominee.
        late_changes: Whether anything changed after the actions had run.
    """

    def __init__(self, session: Any, books: Books, hooks: HookTable, caches: Caches, now: float):
        self.session = session
        self.books = books
        self.hooks = hooks
        self.caches = caches
        self.journal = Journal(books, now)
        self.open_victims: Callable[[], list[Task]] = list
        self.evictors: set[Job] = set()
        self.reads_anything = self.binds_nominees = self.late_changes = False
        self.served_queues: dict[Queue, dict[Job, None]] = {}
        self.held_for: set[Task] = set()
        self.thwarted: dict[Job, None] = {}
        self.vetoed: set[Job] = set()
        self.commits = 0
        self.follow_books()

    def follow_books(self) -> None:
        """Start afresh after the host's events."""
        caches = self.caches
        self.table = caches.follow_books()
        self.shapes, self.rankings = caches.shapes, caches.rankings
        self.session_cache: dict[Hashable, Any] = {}
        self.action_cache: dict[Hashable, Any] = {}
        self._limits: dict[Queue, Sequence[Limit]] = {}

    def for_action(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, kept until the action ends."""
        return cached(self.action_cache, key, build)

    @property
    def total(self) -> Units:
        return self.table.derived("total", self.books.total)

    def task(self, task: Task | str) -> Task:
        return task if isinstance(task, Task) else find("task", self.books.tasks, task)

    def node(self, node: Node | str) -> Node:
        return find("node", self.books.nodes, node.name if isinstance(node, Node) else node)

    def shape(self, task: Task, filters: Sequence[Filter] = ()) -> Shape:
        """The task's demand and all its rules, with an action's own `filters`."""
        shape = self.shapes.of(task)
        more: list[tuple[str, Rule]] = [("action", rule) for rule in filters] if filters else []
        for entry, hook in self.hooks.rules:
            for rule in hook(self.session, task):
                flag = "enablePredicate" if isinstance(rule, Filter) else "enableNodeOrder"
                if flag not in entry.off:
                    more.append((entry.name, rule))
        if more:
            shape = self.shapes.extended(shape, more)
        self.reads_anything |= shape.reads_anything
        return shape

    def victim_table(self) -> VictimTable:
        caches = self.caches
        caches.victim_table = caches.victim_table or VictimTable(self.books, self.journal.moment)
        caches.victim_table.refresh(self.journal.moment)
        return caches.victim_table

    def starts_whole(self, job: Job) -> bool:
        return any([hook(job) for hook in self.hooks.starts_whole])

    def is_short(self, job: Job) -> bool:
        """Whether it is a gang that has not reached its minimum."""
        return not job.reaches_minimum() and self.starts_whole(job)

    def starves(self, job: Job) -> bool:
        for tier in self.hooks.starving if self.books.may_evict(job) else ():
            answers = [vote for hook in tier if (vote := hook(self.session, job)) is not None]
            if answers:
                return all(answers)
        return False

    def blocked(self, job: Job) -> str | None:
        info = job.info
        if not job.queue._known:
            missing = f"queue {info.queue!r}" if job._known else f"job {job.name!r}"
            return f"its {missing} does not exist"
        if (info.topology or info.subgroups) and not self.hooks.domains:
            topologies = [info.topology, *(policy.topology for policy in info.subgroups)]
            if any(topology and topology.required for topology in topologies):
                return "it has a hard topology limit, but network-topology-aware is not configured"
        reason: str | None = first_answer(self.hooks.blocks, self.session, job)
        return reason

    def refusals(self, job: Job, *, past_lack_of_room: bool = False) -> list[Refusal]:
        """The votes against admission. `past_lack_of_room` asks the tiers behind a refusal too."""
        refusals: list[Refusal] = []
        for tier in self.hooks.admits if job.info.min_resources is not None else ():
            votes = [hook(self.session, job) for hook in tier]
            refusals += [vote for vote in votes if isinstance(vote, Refusal)]
            if not (past_lack_of_room and refusals) and (refusals or any(votes)):
                break
        return refusals

    def claim_keys(self, claim: Claim) -> tuple[Hashable, ...]:
        """What the plugins' verdicts on its victims depend on, beyond its queue and priority."""
        hooks = self.hooks.victim_hooks[claim.kind].claim_key
        return tuple([key(self.session, claim) for key in hooks])

    def limits(self, queue: Queue) -> Sequence[Limit]:
        limits = self._limits.get(queue)
        if limits is None:
            limits = [limit for hook in self.hooks.limits for limit in hook(self.session, queue)]
            self._limits[queue] = limits
        return limits

    def excess(self, task: Task) -> dict[str, int]:
        """By how much the task would take its queue past a limit."""
        over: dict[str, int] = {}
        for limit in self.limits(task.job.queue) if task.job else ():
            over |= limit.excess(task.demand)
        return over

    def within_limits(self, task: Task) -> bool:
        for limit in self.limits(task.job.queue) if task.job else ():
            if limit.excess(task.demand):
                return False
        return True


def find(kind: str, views: Mapping[str, T], name: str) -> T:
    if name not in views:
        raise NotFoundError(f"no {kind} is named {name!r}{suggestion(name, views)}")
    return views[name]
