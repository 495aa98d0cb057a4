"""Keep a job's tasks close together in the network."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from batchsched.cluster import TaskStatus
from batchsched.errors import InputError
from batchsched.framework import (
    Domain,
    FrozenMap,
    Job,
    Mask,
    Plugin,
    Refusal,
    Scorer,
    Session,
    Subgroup,
    Task,
    argument,
    format_units,
    register_plugin,
    suggestion,
)
from batchsched.model import Topology
from batchsched.plugins.names import CPU, MEMORY
from batchsched.plugins.topology.network import Floats, Network, Rows
from batchsched.plugins.topology.scores import (
    HOLDING,
    MEMBERS,
    InFullDomains,
    NearMembers,
    Parts,
    fill,
)

_FADING = 0.8
_MOST_FADING = 100
_ROUNDING = 1 - 1e-12


@register_plugin("network-topology-aware")
@attrs.frozen(kw_only=True)
class NetworkTopologyAware(Plugin):
    """Place a job or subgroup in the lowest and fullest domain that holds it, up to its limit.

    Domains are the HyperNodes, and the nodes that agree in `labels`, listed from tier 1 up.
    A negative number means the default. Eviction considers every domain, whatever `most_domains`.
    """

    weight: int = 1
    cpu: int = argument("hypernode.binpack.cpu", 1)
    memory: int = argument("hypernode.binpack.memory", 1)
    resources: Sequence[str] = argument("hypernode.binpack.resources", ())
    weights: Mapping[str, int] = argument("hypernode.binpack.resources.", FrozenMap())
    packs_others: bool = argument("hypernode.binpack.normal-pod.enable", True)
    fading: float = argument("hypernode.binpack.normal-pod.fading", _FADING)
    most_domains: int = argument("hypernode.gradient.evict.max-hypernodes", 8)
    labels: Sequence[str] = argument("hypernode.labels", ())
    start_with_minimum: bool = argument("hypernode.start-with-minimum", False)

    def __attrs_post_init__(self) -> None:
        if not self.fading <= _MOST_FADING:
            problem = f"must be at most {_MOST_FADING}, got {self.fading}"
            raise InputError(problem, field="hypernode.binpack.normal-pod.fading")
        if isinstance(self.labels, str) or len(set(self.labels)) < len(self.labels):
            problem = f"expected a list of distinct label keys, got {self.labels!r:.60}"
            raise InputError(problem, field="hypernode.labels")

    def blocks(self, session: Session, job: Job) -> str | None:
        info = job.info
        if info.topology is None and not any(it.topology for it in info.subgroups):
            return None
        network = self._network(session)
        if info.topology and (problem := _problem(session, network, info.topology, job)):
            return problem
        for group in job.subgroups:
            topology = group.policy.topology
            if topology and (problem := _problem(session, network, topology, group)):
                return f"subgroup {group.name}: {problem}"
        return None

    def domains(
        self,
        session: Session,
        job: Job,
        subgroup: Subgroup | None,
        within: Domain | None,
        room: Callable[[str], Floats],
    ) -> Iterable[Iterable[Domain]] | Refusal | None:
        network, whose = self._network(session), subgroup or job
        if not session.nodes:
            return None
        topology = job.info.topology if subgroup is None else subgroup.policy.topology
        offer = _DomainOffer(network, _ceiling(network, topology), within)
        if not offer.open.any():
            return ()
        if whose.counts.placed and (cells := _anchor(session, network, whose)):
            return offer.around(cells)

        pending = [task for task in whose.tasks.values() if task.status is TaskStatus.PENDING]
        # A job's subgroups each look for their own room.
        together = [task for task in pending if task.subgroup is subgroup]
        demand, nodes = _sum(together), session.columns
        rooms = {resource: offer.sums(room(resource)) for resource in demand}
        holds_all = offer.covering(rooms, demand)
        if not (holds_all.any() or offer.is_unlimited or self.start_with_minimum):
            return offer.refusal(rooms, demand, subgroup, len(together))
        parts = self._parts(demand if len(together) == len(pending) else _sum(pending))
        used = functools.cache(lambda resource: network.sums(nodes.used(resource)))
        scores = np.round(self._points * fill(network, nodes, parts, used), 6)
        # Where the room is free already, the job need not wait for terminating tasks.
        idle = {it: network.capacity(it, nodes.allocatable) - used(it) for it in demand}
        order = np.lexsort((-scores, ~offer.covering(idle, demand)))
        return offer.tiers(order, scores, holds_all, others=self.start_with_minimum)

    def rules(self, session: Session, task: Task) -> Iterable[Scorer]:
        job, group = task.job, task.subgroup
        if job is None or not self.weight or not (self.labels or session.hypernodes):
            return ()
        network = self._network(session)
        if len(network.levels) < 2:
            return ()
        whose: Job | Subgroup = job
        topology = job.info.topology
        if group is not None and group.policy.topology is not None:
            whose, topology = group, group.policy.topology
        if topology is None:
            parts = self._parts(task.demand) if self.packs_others else ()
            fading = _FADING if self.fading < 0 else self.fading
            return (InFullDomains(network, parts, fading, self._points),) if parts else ()
        if not whose.counts.placed or _ceiling(network, topology) <= network.tiers[0]:
            return ()
        return (NearMembers(network, whose, len(whose.tasks), self._points),)

    @property
    def _points(self) -> int:
        return 100 * _or_one(self.weight)

    def _network(self, session: Session) -> Network:
        return session.derived((Network, *self.labels), lambda: Network(session, self.labels))

    def _parts(self, demand: Mapping[str, int]) -> Parts:
        weights = {CPU: self.cpu, MEMORY: self.memory}
        weights |= {name: self.weights.get(name, 1) for name in self.resources}
        return tuple(
            [
                (name, demand[name], _or_one(n))
                for name, n in weights.items()
                if n and name in demand
            ]
        )


class _DomainOffer:
    """The domains up to a ceiling, cut down to the nodes of `within`."""

    def __init__(self, network: Network, ceiling: float, within: Domain | None):
        self._network = network
        self._ceiling = ceiling
        self.is_unlimited = ceiling >= network.top
        self.open = np.zeros(len(network.domains), dtype=bool)
        for tier, level in network.levels.items():
            self.open[level] = tier <= ceiling
        self._within = within
        self._inside: Mask | None = None
        self._sizes = network.sizes
        if within is not None and within.rows is not None:
            self._inside = network.mask(within.rows)
            self._sizes = network.sums(self._inside)
            self.open &= self._sizes > 0
        # Of the domains that hold every node on offer, only the lowest is worth a trial.
        self._widest = np.flatnonzero(self.open & (self._sizes == self._sizes[-1:]))[:1]
        self._distinct = self.open & (self._sizes < self._sizes[-1:])
        self._distinct[self._widest] = True

    def sums(self, column: Floats) -> Floats:
        inside = self._inside
        return self._network.sums(column if inside is None else np.where(inside, column, 0))

    def covering(self, rooms: Mapping[str, Floats], demand: Mapping[str, int]) -> Mask:
        covers = self._distinct.copy()
        for resource, amount in demand.items():
            covers &= rooms[resource] >= amount * _ROUNDING
        return covers

    def around(self, cells: Iterable[int]) -> Iterator[list[Domain]]:
        """The domains that hold tasks which are already placed, each a tier of its own."""
        for position in self._network.around(cells):
            if self.open[position]:
                yield [self._domain(position)]
                if self._sizes[position] == self._sizes[-1]:
                    return

    def tiers(
        self, order: Rows, scores: Floats, preferred: Mask, *, others: bool
    ) -> Iterator[Iterator[Domain]]:
        """Tier by tier, the `preferred` domains in `order`; then the `others`."""
        if self.is_unlimited:
            preferred[self._widest] = True
            others = others and not len(self._widest)
        for chosen in [preferred, self._distinct & ~preferred][: 1 + others]:
            ranked = order[chosen[order]]
            for level in self._network.levels.values():
                if tier := ranked[(level.start <= ranked) & (ranked < level.stop)].tolist():
                    yield (self._domain(position, float(scores[position])) for position in tier)

    def _domain(self, position: int, score: float = 0) -> Domain:
        domain, inside = self._network.domains[position], self._inside
        if (
            self._within
            and inside is not None
            and self._sizes[position] < self._network.sizes[position]
        ):
            if domain.rows is None:
                return Domain(self._within.name, self._within.rows, score=score, parts=domain.parts)
            rows = domain.rows[inside[domain.rows]]
            return Domain(domain.name, rows, score=score, parts=domain.parts)
        return (
            Domain(domain.name, domain.rows, score=score, parts=domain.parts) if score else domain
        )

    def refusal(
        self,
        rooms: Mapping[str, Floats],
        demand: Mapping[str, int],
        subgroup: Subgroup | None,
        tasks: int,
    ) -> Refusal:
        """What the domain that comes closest to holding `demand` is short of."""
        covered = np.min([rooms[name] / float(amount) for name, amount in demand.items()], axis=0)
        best = int(np.where(self.open, covered, -1).argmax())
        short = {
            name: int(rooms[name][best]) for name in demand if rooms[name][best] < demand[name]
        }
        figures = " and ".join(
            f"{format_units(name, room)} of {format_units(name, demand[name])} {name}"
            for name, room in short.items()
        )
        whose = "its" if subgroup is None else f"subgroup {subgroup.name}'s"
        what = f"{whose} task" if tasks == 1 else f"all {tasks} of {whose} waiting tasks"
        return Refusal(
            f"no domain up to tier {self._ceiling} has room for {what}; "
            f"the roomiest, {self._network.domains[best].name}, has {figures}",
            short,
        )


def _ceiling(network: Network, topology: Topology | None) -> float:
    """The highest tier allowed; below all, if that is not known."""
    if topology is None or not topology.required:
        return network.top
    tier = topology.tier
    return tier if isinstance(tier, int) else network.tier_names.get(tier or "", -math.inf)


def _nodes_held(network: Network, whose: Job | Subgroup) -> set[str]:
    tasks = whose.tasks.values() if whose.counts.placed else ()
    known = network.cell_by_name
    return {task.node for task in tasks if task.status in HOLDING and task.node in known}


def _anchor(session: Session, network: Network, whose: Job | Subgroup) -> Collection[int]:
    """The cells with bound or nominated tasks. A growing job asks before each task."""
    members = network.cell_sums(session.columns.tally(MEMBERS, whose, terminating=False))
    if members.sum() == whose.counts.bound + whose.counts.pipelined:
        return set(np.flatnonzero(members).tolist())
    # The tally also counts stuck tasks, which anchor nothing.
    return {network.cell_by_name[node] for node in _nodes_held(network, whose)}


def _problem(
    session: Session, network: Network, topology: Topology, whose: Job | Subgroup
) -> str | None:
    ceiling, tier = _ceiling(network, topology), topology.tier
    if ceiling == -math.inf:
        if tier is None:
            return "its hard topology limit names no tier"
        return f"no topology tier is named {tier!r}{suggestion(tier, network.tier_names)}"
    nodes = _nodes_held(network, whose)
    if network.fault and (fault := _fault(session, network, ceiling, whose, nodes)):
        return f"the network topology that it needs is broken: {fault}"
    if network.tiers and network.tiers[0] > ceiling:
        return f"its topology limit is tier {ceiling}, and no domain up to that tier has a node"
    if nodes:
        lowest = network.around({network.cell_by_name[node] for node in nodes})[0]
        if network.tiers[lowest] > ceiling:
            return (
                f"its placed tasks share no domain below {network.domains[lowest].name} "
                f"(tier {network.tiers[lowest]}), and its topology limit is tier {ceiling}"
            )
    return None


def _fault(
    session: Session, network: Network, ceiling: float, whose: Job | Subgroup, nodes: set[str]
) -> str | None:
    """A broken tree touches those that have tasks in it, or that no sound domain could hold."""
    if nodes:
        return min((network.faults[node] for node in nodes & network.faults.keys()), default=None)
    offer = _DomainOffer(network, ceiling, None)
    demand = _sum(task for task in whose.tasks.values() if task.status is TaskStatus.PENDING)
    rooms = {name: network.capacity(name, session.columns.allocatable) for name in demand}
    return None if offer.covering(rooms, demand).any() else network.fault


def _sum(tasks: Iterable[Task]) -> dict[str, int]:
    total: dict[str, int] = {}
    for demand, count in Counter([task.demand for task in tasks]).items():
        for resource, amount in demand.items():
            total[resource] = total.get(resource, 0) + amount * count
    return total


def _or_one(weight: int) -> int:
    return 1 if weight < 0 else weight
