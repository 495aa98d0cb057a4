"""Put the roles of a job that attract each other on one node, and keep others apart."""

import itertools
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import TaskStatus
from batchsched.errors import ConfigWarning
from batchsched.framework import (
    Job,
    Nodes,
    Plugin,
    Reads,
    Scorer,
    Scores,
    Session,
    Tally,
    Task,
    argument,
    register_plugin,
    suggestion,
)
from batchsched.plugins.names import CPU, MEMORY, SLOTS
from batchsched.plugins.topology.scores import HOLDING

_AFFINITY = "volcano.sh/task-topology-affinity"
_ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
_ORDER = "volcano.sh/task-topology-task-order"

Demand = Mapping[str, int]
Pairs = set[tuple[str, str]]


@register_plugin("task-topology")
@attrs.frozen(kw_only=True)
class TaskTopology(Plugin):
    """Sort a job's tasks into buckets by its annotations, and prefer one node for each bucket."""

    weight: int = argument("task-topology.weight", 1)

    def task_key(self, session: Session, task: Task) -> tuple[int, ...]:
        buckets = _buckets(session, task.job)
        return () if buckets is None else buckets.key(task)

    def rules(self, session: Session, task: Task) -> Iterable[Scorer]:
        buckets = _buckets(session, task.job)
        if buckets is None or not self.weight or task not in buckets.number:
            return ()
        row_of = session.derived(_rows, lambda: _rows(session))
        fellows = [it for it in buckets.members[buckets.number[task]] if it is not task]
        placed = [row_of[it.node] for it in fellows if it.status in HOLDING and it.node in row_of]
        waiting = Counter([it.demand for it in fellows if it.status is TaskStatus.PENDING])
        rule = _WithBucket(
            task.demand,
            tuple(Counter(placed).items()),
            tuple(sorted(waiting.items(), key=lambda it: (_size(it[0]), sorted(it[0].items())))),
            tuple((task.job, other) for role, other in buckets.repel if role == task.info.role),
            points=100 * self.weight / buckets.largest,
        )
        return (rule,)


@attrs.frozen
class _Roles(Tally):
    """The tasks of each role, in jobs whose roles repel each other."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        job = task.job
        if job is None or _ANTI_AFFINITY not in job.info.annotations:
            return ()
        return (((job, task.info.role), 1),)


@attrs.frozen
class _WithBucket(Scorer):
    """How many of a bucket a node has or could take, less the tasks there that repel this one.

    `placed` counts members by row. `waiting` counts them by demand, smallest first.
    """

    demand: Demand
    placed: tuple[tuple[int, int], ...]
    waiting: tuple[tuple[Demand, int], ...]
    repelling: tuple[Hashable, ...]
    points: float

    reads = Reads.ALL_NODES

    def score(self, nodes: Nodes) -> Scores:
        together = np.ones(len(nodes))
        if self.placed:
            rows, counts = np.array(self.placed).T
            together[rows] += counts
        for key in self.repelling:
            together -= nodes.tally(_Roles(), key, terminating=False)
        room = {
            name: nodes.idle(name) + nodes.releasing(name) - float(self.demand.get(name, 0))
            for name in {name for demand, _ in self.waiting for name in demand}
        }
        for demand, count in self.waiting:
            fitting = np.min([room[name] / float(n) for name, n in demand.items()], axis=0)
            fitting = np.floor(fitting).clip(0, count)
            together += fitting
            for name, amount in demand.items():
                room[name] -= fitting * float(amount)
        return together * self.points


class _Buckets:
    """A job's tasks of related roles: those bound by node, and each other in the best for it."""

    def __init__(self, job: Job, attract: Pairs, repel: Pairs, order: Sequence[str]):
        self.repel = sorted(repel)
        self._ranks = _ranks(attract, repel, order)
        roles = {role: i for i, role in enumerate(sorted({role for role, _ in attract | repel}))}
        pull = np.zeros((len(roles), len(roles)))
        for pairs, sign in ((attract, 1), (repel, -1)):
            for role, other in pairs:
                pull[roles[role], roles[other]] += sign

        tasks = [task for task in job.tasks.values() if task.info.role in roles]
        bound = [task for task in tasks if task.status is TaskStatus.BOUND]
        waiting = [it for it in tasks if it.status in (TaskStatus.PENDING, TaskStatus.PIPELINED)]
        waiting.sort(key=lambda task: (self._ranks[task.info.role], task.name))
        by_node = {node: i for i, node in enumerate(sorted({task.node or "" for task in bound}))}
        self.number: dict[Task, int] = {task: by_node[task.node or ""] for task in bound}
        pulls, requested = np.zeros((len(roles), len(tasks))), np.zeros(len(tasks))
        for task in bound:
            pulls[:, self.number[task]] += pull[roles[task.info.role]]
        opened = len(by_node)
        for task in waiting:
            kind = roles[task.info.role]
            scores = pulls[kind, :opened]
            if (best := scores.max(initial=-1)) < 0:
                number, opened = opened, opened + 1
            else:
                number = int(np.where(scores == best, requested[:opened], np.inf).argmin())
            self.number[task] = number
            pulls[:, number] += pull[kind]
            requested[number] += _size(task.demand)

        self.members: list[list[Task]] = [[] for _ in range(opened)]
        for task, number in self.number.items():
            self.members[number].append(task)
        self.largest = max(map(len, self.members), default=1)
        self._waiting = Counter(self.number[task] for task in waiting)

    def key(self, task: Task) -> tuple[int, ...]:
        number = self.number.get(task)
        rank = self._ranks.get(task.info.role, (1, 0))
        return (1, 0, 0, *rank) if number is None else (0, -self._waiting[number], number, *rank)


def _ranks(attract: Pairs, repel: Pairs, order: Sequence[str]) -> dict[str, tuple[int, int]]:
    """The given order; then self anti-affinity, mutual affinity, self affinity and the rest."""
    kinds = [(role, 4 if role == other else 1) for role, other in repel]
    kinds += [(role, 2 if role == other else 3) for role, other in attract]
    ranks = {role: (1, -kind) for role, kind in sorted(kinds)}
    return ranks | {role: (0, position) for position, role in enumerate(order)}


def _buckets(session: Session, job: Job | None) -> _Buckets | None:
    if job is None or not job.info.annotations:
        return None
    return session.once((_Buckets, job), lambda: _read(job))


def _read(job: Job) -> _Buckets | None:
    annotations = job.info.annotations
    listed = {key: _groups(annotations.get(key, "")) for key in (_AFFINITY, _ANTI_AFFINITY, _ORDER)}
    if not any(listed.values()):
        return None
    listed[_ORDER] = [[role for group in listed[_ORDER] for role in group]]
    known = {task.info.role for task in job.tasks.values()}.union(job.info.role_minimums) - {""}
    for key, groups in listed.items():
        for group in groups:
            if problem := _problem(group, known):
                ignored = f"job {job.name!r}: its task topology is ignored, as {key} {problem}"
                warnings.warn(ignored, ConfigWarning, stacklevel=1)
                return None
    attract, repel = _pairs(listed[_AFFINITY]), _pairs(listed[_ANTI_AFFINITY])
    return _Buckets(job, attract, repel, listed[_ORDER][0])


def _groups(text: str) -> list[list[str]]:
    groups = ([it.strip() for it in group.split(",") if it.strip()] for group in text.split(";"))
    return [group for group in groups if group]


def _problem(group: Sequence[str], known: set[str]) -> str | None:
    for role, count in Counter(group).items():
        if role not in known:
            return f"names the unknown role {role!r:.60}{suggestion(role, known)}"
        if count > 1:
            return f"repeats the role {role!r:.60}"
    return None


def _pairs(groups: Iterable[Sequence[str]]) -> Pairs:
    """A group of several relates different roles, and a group of one relates a role to itself."""
    pairs: Pairs = set()
    for group in groups:
        pairs.update(itertools.permutations(group, 2) if group[1:] else [(group[0], group[0])])
    return pairs


def _size(demand: Demand) -> float:
    """Millicores, MiB and thousandths of all else, added up."""
    scales = {CPU: 1, MEMORY: 2**-20, SLOTS: 0}
    return sum([amount * scales.get(name, 1000) for name, amount in demand.items()])


def _rows(session: Session) -> dict[str, int]:
    return {name: row for row, name in enumerate(sorted(session.nodes))}
