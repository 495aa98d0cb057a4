"""The cheapest nodes that start the waiting jobs, and the nodes that can go.

Eviction is off throughout, since a victim needs a node too. The waiting jobs first take the room
that there is. A bin packer then proposes nodes for the rest, and the real scheduler runs on a fork
that has them. It knows what the packer does not, such as queues' limits and affinity, so nodes are
added for what it leaves waiting, until more would start no more. Then cheaper plans are tried, each
on a fresh fork, and kept if they start the same tasks. The work is bounded by a count of objects
copied, so on a large cluster few plans are tried.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from batchsched.cluster import Cluster, Job, Node, TaskStatus
from batchsched.errors import InputError
from batchsched.inspect.changes import Change
from batchsched.inspect.estimator import NodeEstimator
from batchsched.inspect.new_nodes import NodeFactory, is_control_plane, price_of, types_in
from batchsched.inspect.pods import awaits_pods, create_missing_pods, is_daemon
from batchsched.inspect.settling import settle
from batchsched.inspect.validation import check_scheduler, listed_objects
from batchsched.inspect.variants import without_eviction
from batchsched.model import Info, NodeInfo, TaskInfo
from batchsched.model.growing import Growing
from batchsched.model.quantity import format_units
from batchsched.scheduler import Scheduler, _time

_WORK = 40_000
_WORK_OF_A_TRIAL = 150
_MOST_ROUNDS = 12

Counts = tuple[int, ...]
"""How many nodes of each type."""
Stages = tuple[Counts, ...]
"""How many there are after each round of adding."""


@attrs.frozen
class Purchase:
    """So many nodes of one `type`, at a `price` for each."""

    type: str
    count: int
    price: float


@attrs.frozen(kw_only=True)
class Scaling(Growing):
    """The nodes to `add` for a `cost` in all, and those to `remove`.

    Attributes:
        helped: The jobs whose waiting tasks all start with the new nodes, and not without.
        unhelped: The jobs that still wait, each with its reason.
        rounds: 1 if the jobs started with all nodes added at once; else in how many rounds.
        change: The new nodes with their daemons, and the removals, to try with `diff`.
    """

    add: Sequence[Purchase]
    remove: Sequence[str]
    cost: float
    helped: Sequence[str]
    unhelped: Mapping[str, str]
    rounds: int
    change: Change


def scale(
    scheduler: Scheduler, node_types: Iterable[NodeInfo] | None = None, now: float | None = None
) -> Scaling:
    """Find nodes to add for the waiting jobs, and nodes that nobody needs. Nothing is changed.

    Each of the `node_types` is a node that can be bought, named by its type and priced by the
    annotation `batchsched/price`, else at 1. By default they are the types that the cluster has.
    """
    check_scheduler(scheduler)
    now = _time(now)
    types = types_in(scheduler.cluster) if node_types is None else _checked(node_types)
    search = _Search(scheduler, types, now)
    trial = search.shrink(search.grow())
    unhelped = search.reasons(trial) | search.unknowable
    trial = search.without_idle_nodes(trial)
    add = [
        Purchase(node.name, count, price)
        for node, count, price in zip(types, trial.counts, search.prices, strict=True)
        if count
    ]
    return Scaling(
        add=tuple(add),
        remove=tuple(sorted(trial.removed)),
        cost=search.cost(trial.counts),
        helped=tuple(sorted(set(search.job_of.values()) - unhelped.keys())),
        unhelped=dict(sorted(unhelped.items())),
        rounds=len(trial.stages),
        change=search.change(trial.counts, trial.removed),
    )


def _checked(node_types: Iterable[NodeInfo]) -> list[NodeInfo]:
    types = []
    for info in listed_objects("node_types", node_types):
        if not isinstance(info, NodeInfo):
            raise InputError(f"expected a NodeInfo, got {info!r:.60}", field="node_types")
        if not info.allocatable:
            raise InputError("has nothing allocatable", subject=f"node type {info.name}")
        types.append(info)
    if len({info.name for info in types}) < len(types):
        raise InputError("two types have the same name", field="node_types")
    return sorted(types, key=lambda info: info.name)


@attrs.frozen
class _Trial:
    """A `fork` that has settled with some new nodes, and the wanted tasks that `started` there."""

    fork: Scheduler
    stages: Stages
    started: frozenset[str]
    removed: frozenset[str] = frozenset()

    @property
    def counts(self) -> Counts:
        return self.stages[-1]


class _Search:
    def __init__(self, scheduler: Scheduler, types: list[NodeInfo], now: float):
        self.prices = [price_of(node) for node in types]
        self._now, self._work = now, _WORK
        self._origin = scheduler
        self._base = base = scheduler.fork(without_eviction(scheduler.config))
        cluster, factory = base.cluster, NodeFactory(base.cluster)
        self._supplies = [factory.nodes(node) for node in types]
        self._made: list[list[Sequence[Info]]] = [[] for _ in types]
        idle = [n for n in cluster.nodes.values() if _is_idle(n) and not is_control_plane(n.info)]
        create_missing_pods(cluster)
        self.unknowable = {
            job.name: "it has neither pods nor minimum resources to judge it by"
            for job in cluster.jobs.values()
            if awaits_pods(job)
        }
        self._bound_at_once = {bind.task for bind in settle(base, now).binds}
        waiting = (TaskStatus.PENDING, TaskStatus.GATED)
        tasks = [task for task in cluster.tasks.values() if task.status in waiting and task.job]
        self.job_of = {task.name: task.job.name for task in tasks if task.job}
        self.wanted = frozenset(self.job_of)
        pending = [task for task in tasks if task.status is TaskStatus.PENDING]
        samples = [self._new_nodes(i, 1)[0] for i in range(len(types))]
        self._estimator = NodeEstimator(base, pending, samples, self.prices, now)
        self._idle = {node.name for node in idle}
        if idle:
            # A task that waits for running jobs to end will need those that it can use.
            hopeful = self._may_start(_Trial(base, (), frozenset()))
            self._idle -= self._estimator.of_use(idle, hopeful) | _reserved(base)

    def _new_nodes(self, node_type: int, count: int) -> list[Sequence[Info]]:
        made = self._made[node_type]
        made += itertools.islice(self._supplies[node_type], max(count - len(made), 0))
        return made[:count]

    def cost(self, counts: Counts) -> float:
        return round(
            sum(count * price for count, price in zip(counts, self.prices, strict=True)), 9
        )

    def change(self, counts: Counts, removed: Iterable[str]) -> Change:
        nodes = [self._origin.cluster.nodes[name] for name in sorted(removed)]
        added = (node for i, count in enumerate(counts) for node in self._new_nodes(i, count))
        return Change(
            f"add {sum(counts):,} nodes and remove {len(nodes):,}",
            apply=list(itertools.chain(*added)),
            remove=[
                *((TaskInfo, name) for node in nodes for name in node.tasks),
                *((NodeInfo, node.name) for node in nodes),
            ],
        )

    def _try(self, stages: Stages, removed: frozenset[str] = frozenset()) -> _Trial:
        """Nodes to remove may have taken tasks in the base, so that starts from the origin."""
        if removed:
            fork = self._origin.fork(self._base.config)
            create_missing_pods(fork.cluster)
            self.change((), removed)._make(fork.cluster)
        else:
            fork = self._base.fork()
        for counts in stages:
            self._extend(fork, counts)
        self._work -= _WORK_OF_A_TRIAL + len(fork.cluster.tasks) + len(fork.cluster.nodes)
        return _Trial(fork, stages, _bound(fork.cluster, self.wanted), removed)

    def _extend(self, fork: Scheduler, counts: Counts) -> None:
        for i, count in enumerate(counts):
            for objects in self._new_nodes(i, count):
                for info in () if objects[0].name in fork.cluster.nodes else objects:
                    fork.cluster.apply(info)
        settle(fork, self._now)

    def grow(self) -> _Trial:
        """A plan that starts all that any would. It may well have nodes to spare."""
        counts = self._estimator.nodes_for(self.wanted, using_free_room=True)
        trial = self._try((counts,)) if any(counts) else _Trial(self._base, (counts,), frozenset())
        fork, fruitless = trial.fork, 0
        for _ in range(_MOST_ROUNDS):
            more = self._estimator.nodes_for(self._may_start(trial), using_free_room=False)
            if not any(more) or fruitless == 2:
                break
            fork = self._base.fork() if fork is self._base else fork
            # A share or an allowance may need more nodes than the tasks themselves fill.
            pairs = zip(counts, more, strict=True)
            counts = tuple(had + extra * (1 + 2 * fruitless) for had, extra in pairs)
            self._extend(fork, counts)
            started = _bound(fork.cluster, self.wanted)
            fruitless = 0 if started > trial.started else fruitless + 1
            if not fruitless:
                trial = _Trial(fork, (*filter(any, trial.stages), counts), started)
        return attrs.evolve(trial, fork=fork)

    def _may_start(self, trial: _Trial) -> frozenset[str]:
        """The tasks that still wait, less those that their queue keeps out whatever the nodes."""
        tasks = [trial.fork.cluster.tasks[name] for name in self.wanted - trial.started]
        jobs = filter(None, {task.job for task in tasks})
        capped = {job for job in jobs if _capability_in_the_way(job) or not job.queue.info.open}
        return frozenset(task.name for task in tasks if task.job not in capped)

    def reasons(self, trial: _Trial) -> dict[str, str]:
        """Why each job still waits. That the nodes are full says little once they are chosen."""
        waiting = sorted(self.wanted - trial.started, reverse=True)
        reasons, tasks = trial.fork.reasons() if waiting else {}, trial.fork.cluster.tasks
        by_job = {tasks[name].job: reasons.get(name, "it waits for its gang") for name in waiting}
        beyond = self._estimator.beyond_all_types() if self.prices else set()
        for job, name in {tasks[name].job: name for name in waiting if name in beyond}.items():
            by_job[job] = f"no type of node takes {name}; as it is, {by_job[job]}"
        return {job.name: _capability_in_the_way(job) or why for job, why in by_job.items() if job}

    def shrink(self, trial: _Trial) -> _Trial:
        tried = {trial.stages}

        def is_enough(*stages: Counts) -> bool:
            nonlocal trial
            if stages in tried:
                return False
            tried.add(stages)
            candidate = self._try(stages)
            if candidate.started >= trial.started:
                trial = candidate
            return trial is candidate

        def first_enough(plans: Iterable[Counts]) -> bool:
            return any(self._work > 0 and is_enough(counts) for counts in plans)

        if not any(trial.counts):
            return trial
        is_enough(*self._in_use(trial))
        guesses = {
            self._estimator.nodes_for(trial.started, using_free_room=f) for f in (True, False)
        }
        cheaper = [
            plan for plan in {*guesses, trial.counts} if self.cost(plan) <= self.cost(trial.counts)
        ]
        first_enough(sorted(cheaper, key=lambda plan: (self.cost(plan), sum(plan), plan)))
        for i in sorted(range(len(self.prices)), key=lambda i: -self.prices[i]):
            # Most plans have no node to spare, which one trial shows. For the others, bisect.
            too_few, fewer = -1, trial.counts[i] - 1
            while self._work > 0 and fewer > too_few:
                if not is_enough(_with(trial.counts, i, fewer)):
                    too_few = fewer
                fewer = (too_few + trial.counts[i]) // 2
        while first_enough(self._swaps(trial.counts)):
            pass
        return trial

    def _in_use(self, trial: _Trial) -> Stages:
        """The trial's plan without the nodes that stayed empty."""
        used = {trial.fork.cluster.tasks[name].node for name in trial.started}
        return tuple(
            tuple(
                sum(objects[0].name in used for objects in self._new_nodes(i, count))
                for i, count in enumerate(counts)
            )
            for counts in trial.stages
        )

    def _swaps(self, counts: Counts) -> Iterator[Counts]:
        """Cheaper plans in which a few nodes of one type give way to some of another."""
        for old, new in itertools.permutations(range(len(counts)), 2):
            for fewer in range(1, min(counts[old], 4) + 1) if self.prices[new] else ():
                more = min(math.ceil(fewer * self.prices[old] / self.prices[new]) - 1, 8)
                swapped = _with(_with(counts, old, counts[old] - fewer), new, counts[new] + more)
                if more > 0 and self.cost(swapped) < self.cost(counts):
                    yield swapped

    def without_idle_nodes(self, trial: _Trial) -> _Trial:
        """First all that stay idle, at once. Then each other that was idle to begin with."""
        nodes = trial.fork.cluster.nodes
        unused = {name for name in self._idle if _is_idle(nodes[name])}
        for names in [unused, *({name} for name in sorted(self._idle))] if self._idle else ():
            if not names <= trial.removed and (names is unused or self._work > 0):
                candidate = self._try(trial.stages, trial.removed | names)
                at_once = _bound(candidate.fork.cluster, self._bound_at_once)
                if candidate.started >= trial.started and at_once == self._bound_at_once:
                    trial = candidate
        return trial


def _is_idle(node: Node) -> bool:
    return all(is_daemon(task.info) for task in node.tasks.values())


def _reserved(fork: Scheduler) -> set[str]:
    return {node for place in fork.line() for node in place.reserved_nodes}


def _bound(cluster: Cluster, names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name in names if cluster.tasks[name].status is TaskStatus.BOUND)


def _with(counts: Counts, position: int, count: int) -> Counts:
    return (*counts[:position], count, *counts[position + 1 :])


def _capability_in_the_way(job: Job) -> str | None:
    """The stated capability that keeps the job from its minimum, or from one more task."""
    needed, tasks = max(job.info.min_available - job.counts.placed, 1), job.missing_tasks
    for queue in (job.queue, *job.queue.ancestors):
        for name, most in queue.info.capability.units.items():
            least = sum(sorted(task.demand.get(name, 0) for task in tasks)[:needed])
            if least and (held := queue.total.allocated.get(name, 0)) + least > most:
                figures = (format_units(name, amount) for amount in (held, least, most))
                sums = "{} allocated + {} > {}".format(*figures)
                return f"queue {queue.name!r} would exceed its capability: {name} {sums}"
    return None
