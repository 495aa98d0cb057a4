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
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import Cluster, Job, Task, TaskStatus
from batchsched.errors import InputError
from batchsched.framework import Reads, Session
from batchsched.framework.runtime import cycle
from batchsched.inspect.changes import Change
from batchsched.inspect.new_nodes import NodeFactory, price_of, types_in
from batchsched.inspect.packing import Amounts, Packing, holds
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
    trial = search.without_idle_nodes(trial)
    add = [
        Purchase(node.name, count, price)
        for node, count, price in zip(types, trial.counts, search.prices, strict=True)
        if count
    ]
    unhelped = search.reasons(trial) | search.unknowable
    return Scaling(
        add=tuple(add),
        remove=tuple(sorted(trial.removed)),
        cost=search.cost(trial.counts),
        helped=tuple(sorted(set(search.job_of.values()) - unhelped.keys())),
        unhelped=dict(sorted(unhelped.items())),
        rounds=trial.rounds,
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
    counts: Counts
    started: frozenset[str]
    removed: frozenset[str] = frozenset()
    rounds: int = 1


class _Search:
    def __init__(self, scheduler: Scheduler, types: list[NodeInfo], now: float):
        self.prices = [price_of(node) for node in types]
        self._now, self._work = now, _WORK
        self._origin = scheduler
        self._base = base = scheduler.fork(without_eviction(scheduler.config))
        cluster, factory = base.cluster, NodeFactory(base.cluster)
        self._supplies = [factory.nodes(node) for node in types]
        self._made: list[list[Sequence[Info]]] = [[] for _ in types]
        self._idle = {
            node.name
            for node in cluster.nodes.values()
            if all(is_daemon(task.info) for task in node.tasks.values())
        }
        create_missing_pods(cluster)
        self._bound_at_once = {bind.task for bind in settle(base, now).binds}
        self.unknowable = {
            job.name: "it has neither pods nor minimum resources to judge it by"
            for job in cluster.jobs.values()
            if awaits_pods(job)
        }
        waiting = (TaskStatus.PENDING, TaskStatus.GATED)
        tasks = [task for task in cluster.tasks.values() if task.status in waiting and task.job]
        self.job_of = {task.name: task.job.name for task in tasks if task.job}
        self.wanted = frozenset(self.job_of)
        self._survey([task for task in tasks if task.status is TaskStatus.PENDING])

    def _survey(self, tasks: list[Task]) -> None:
        """Ask the scheduler's filters which tasks each type takes, with one such node at hand."""
        cluster = self._base.cluster
        samples = [self._new_nodes(i, 1)[0] for i in range(len(self.prices))]
        for info in itertools.chain(*samples):
            cluster.apply(info)
        with cycle.dry_session(self._base._state, self._now) as session:
            self._classify(session, tasks, [sample[0].name for sample in samples])
        for info in reversed(list(itertools.chain(*samples))):
            cluster.remove(type(info), info.name)

    def _classify(self, session: Session, tasks: list[Task], samples: list[str]) -> None:
        context = session._context
        classes: dict[object, list[Task]] = {}
        for task in tasks:
            classes.setdefault(context.shape(task), []).append(task)
        self._classes = [[task.name for task in members] for members in classes.values()]
        firsts = [members[0] for members in classes.values()]
        resources = sorted({name for task in firsts for name in task.demand})
        demands = np.array(
            [[task.demand.get(name, 0) for name in resources] for task in firsts], float
        )
        room = np.array([context.table.columns(name).future for name in resources], float).T
        room = room.reshape(context.table.size, len(resources))
        most = np.zeros((len(room), len(firsts)))
        for column, task in enumerate(firsts):
            eligible = session.eligible(task)
            # Amounts do not say how many such tasks share a node, so one is the guess.
            simple = session.reach(task) is Reads.NODE_DESCRIPTION and not task.info.card_requests
            most[slice(None) if eligible is None else eligible, column] = math.inf if simple else 1
        rows = [session.nodes[name]._row for name in samples]
        self._packing = Packing(demands, room[rows], most[rows], np.array(self.prices))
        most[rows] = 0
        self._free_room, self._most_on_nodes = room, most
        # An idle node that a waiting task could use may be reserved for it, now or later.
        for name in list(self._idle) if firsts else ():
            row = session.nodes[name]._row
            empty = np.array([context.table.columns(each).allocatable[row] for each in resources])
            if ((demands <= empty).all(axis=1) & (most[row] > 0)).any():
                self._idle.remove(name)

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

    def _pack(self, tasks: frozenset[str], *, using_free_room: bool) -> Counts:
        counts = np.array([len(tasks.intersection(names)) for names in self._classes], float)
        if not counts.any() or not self.prices:
            return (0,) * len(self.prices)
        return tuple(
            self._packing.cheapest(self._beyond_free_room(counts) if using_free_room else counts)
        )

    def _beyond_free_room(self, counts: Amounts) -> Amounts:
        """A gang that waits may have room for some of its members already."""
        room, counts, demands = self._free_room.copy(), counts.copy(), self._packing.demands
        for column in np.lexsort(-demands.T):
            if counts[column]:
                takes = np.minimum(holds(room, demands[column]), self._most_on_nodes[:, column])
                takes = np.diff(
                    np.minimum(np.minimum(takes, counts[column]).cumsum(), counts[column]),
                    prepend=0,
                )
                room -= takes[:, None] * demands[column]
                counts[column] -= takes.sum()
        return counts

    def _try(self, counts: Counts, removed: frozenset[str] = frozenset()) -> _Trial:
        """Nodes to remove may have taken tasks in the base, so that starts from the origin."""
        change = self.change(counts, removed)
        if removed:
            fork = self._origin.fork(self._base.config)
            create_missing_pods(fork.cluster)
        else:
            fork = self._base.fork()
        change._make(fork.cluster)
        settle(fork, self._now)
        self._work -= _WORK_OF_A_TRIAL + len(fork.cluster.tasks) + len(fork.cluster.nodes)
        return _Trial(fork, counts, _bound(fork.cluster, self.wanted), removed)

    def grow(self) -> _Trial:
        """A plan that starts all that any would. It may well have nodes to spare."""
        counts = self._pack(self.wanted, using_free_room=True)
        trial = self._try(counts) if any(counts) else _Trial(self._base, counts, frozenset())
        fork, fruitless = trial.fork, 0
        for _ in range(_MOST_ROUNDS):
            more = self._pack(self._may_start(trial), using_free_room=False)
            if not any(more) or fruitless == 2:
                break
            fork = self._base.fork() if fork is self._base else fork
            # A share or an allowance may need more nodes than the tasks themselves fill.
            grown = tuple(
                had + extra * (1 + 2 * fruitless) for had, extra in zip(counts, more, strict=True)
            )
            for i, (had, count) in enumerate(zip(counts, grown, strict=True)):
                for info in itertools.chain(*self._new_nodes(i, count)[had:]):
                    fork.cluster.apply(info)
            settle(fork, self._now)
            counts, started = grown, _bound(fork.cluster, self.wanted)
            fruitless = 0 if started > trial.started else fruitless + 1
            if not fruitless:
                trial = _Trial(fork, counts, started, rounds=trial.rounds + any(trial.counts))
        return attrs.evolve(trial, fork=fork)

    def _may_start(self, trial: _Trial) -> frozenset[str]:
        """The tasks that still wait, less those that a stated capability keeps out."""
        tasks = [trial.fork.cluster.tasks[name] for name in self.wanted - trial.started]
        capped = {
            job for job in {task.job for task in tasks} if job and _capability_in_the_way(job)
        }
        return frozenset(task.name for task in tasks if task.job not in capped)

    def reasons(self, trial: _Trial) -> dict[str, str]:
        """Why each job still waits. That the nodes are full says little once they are chosen."""
        waiting = sorted(self.wanted - trial.started, reverse=True)
        reasons, tasks = trial.fork.reasons() if waiting else {}, trial.fork.cluster.tasks
        by_job = {tasks[name].job: reasons.get(name, "it waits for its gang") for name in waiting}
        return {job.name: _capability_in_the_way(job) or why for job, why in by_job.items() if job}

    def shrink(self, trial: _Trial) -> _Trial:
        def is_enough(counts: Counts) -> bool:
            nonlocal trial
            candidate = self._try(counts)
            if candidate.started >= trial.started:
                trial = candidate
            return trial is candidate

        if not any(trial.counts):
            return trial
        guesses = {self._pack(trial.started, using_free_room=free) for free in (True, False)}
        in_use = self._in_use(trial)
        guesses |= {in_use, trial.counts}
        if self._work <= 0:
            guesses = {in_use} if in_use != trial.counts else set()
        for counts in sorted(guesses, key=lambda counts: (self.cost(counts), sum(counts), counts)):
            is_new = counts != trial.counts or trial.rounds > 1
            if self.cost(counts) <= self.cost(trial.counts) and (not is_new or is_enough(counts)):
                break
        for i in sorted(range(len(self.prices)), key=lambda i: -self.prices[i]):
            too_few = -1
            while self._work > 0 and (count := trial.counts[i]) > too_few + 1:
                # Most plans have no node to spare, which one trial shows.
                fewer = count - 1 if too_few < 0 and count == in_use[i] else (too_few + count) // 2
                if not is_enough(_with(trial.counts, i, fewer)):
                    too_few = fewer
        while any(
            map(is_enough, itertools.takewhile(lambda _: self._work > 0, self._swaps(trial.counts)))
        ):
            pass
        return trial

    def _in_use(self, trial: _Trial) -> Counts:
        used = Counter(trial.fork.cluster.tasks[name].node for name in trial.started)
        return tuple(
            sum(node[0].name in used for node in self._new_nodes(i, count))
            for i, count in enumerate(trial.counts)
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
        unused = {
            name
            for name in self._idle
            if all(is_daemon(task.info) for task in nodes[name].tasks.values())
        }
        for names in [unused, *({name} for name in sorted(self._idle))] if self._idle else ():
            if not names <= trial.removed and (names is unused or self._work > 0):
                candidate = self._try(trial.counts, trial.removed | names)
                at_once = _bound(candidate.fork.cluster, self._bound_at_once)
                if candidate.started >= trial.started and at_once == self._bound_at_once:
                    trial = candidate
        return trial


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
