"""Every new place meets the task's hard constraints and its job's topology."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from batchsched import (
    HostPort,
    NodeAffinity,
    NodeInfo,
    Spread,
    Taint,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
    Topology,
)
from batchsched.testing.checks.room import companies
from batchsched.testing.ledger import Ledger
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat, job_name, subgroup_of

_NAME = "metadata.name"
_CORDON = Taint("node.kubernetes.io/unschedulable")


def check_filters(scene: Scene) -> None:
    if scene.promises.on("predicates", "enablePredicate"):
        for seat in scene.newcomers:
            for fault in _faults(scene, seat):
                details = f"{seat.info.name} on {seat.node}"
                raise BrokenGuaranteeError(4, f"a place against {fault}", details)


def conflicts(scene: Scene, seat: Seat, company: Sequence[Seat]) -> Iterator[str]:
    """What bars the place, in whichever order the task and its `company` came."""
    task, node, on = seat.info, scene.ledger.nodes[seat.node], scene.promises.filters_by
    taints = [it for it in node.taints if it.effect is not TaintEffect.PREFER_NO_SCHEDULE]
    tolerations = [it for it in task.constraints if isinstance(it, Toleration)]
    for taint in taints * on("taints") + [_CORDON] * node.unschedulable:
        if not any(toleration.tolerates(taint) for toleration in tolerations):
            yield "a taint or cordon"
    if on("node_affinity") and not _selects(task, node):
        yield "node affinity"
    for other in company:
        if not (task.constraints or other.info.constraints):
            continue
        if on("ports") and other.node == seat.node and _share_a_port(task, other.info):
            yield "a port"
        pairs = ((seat, other), (other, seat))
        if on("task_affinity") and any(_repels(scene.ledger, *pair) for pair in pairs):
            yield "anti-affinity"


def _faults(scene: Scene, seat: Seat) -> Iterator[str]:
    task, on = seat.info, scene.promises.filters_by
    others = [it for it in scene.seats.values() if it is not seat and it.node in scene.ledger.nodes]
    for company in companies(seat, others):
        yield from conflicts(scene, seat, company)
    # Room that is held for a replacement counts as a peer, and the host does not see it.
    for it in () if scene.holds_room else task.constraints:
        if isinstance(it, TaskAffinity) and it.weight is None and on("task_affinity"):
            if not _may_be_beside(scene, seat, it, others):
                yield "affinity"
        elif isinstance(it, Spread) and it.required and on("spread"):
            yield from ["spread"] * _surely_skewed(scene, seat, it)


def _label(node: NodeInfo, key: str) -> str | None:
    return node.name if key == _NAME else node.labels.get(key)


def _selects(task: TaskInfo, node: NodeInfo) -> bool:
    labels = {**node.labels, _NAME: node.name}
    return all(
        any(selector.matches(labels) for selector in (it.selector, *it.alternatives))
        for it in task.constraints
        if isinstance(it, NodeAffinity) and it.weight is None
    )


def _share_a_port(task: TaskInfo, other: TaskInfo) -> bool:
    return any(isinstance(it, HostPort) and it in other.constraints for it in task.constraints)


def _picks(ledger: Ledger, seat: Seat, term: TaskAffinity | TaskAntiAffinity, other: Seat) -> bool:
    """Whether the term picks the other task, and that is in the same domain."""
    here, there = (_label(ledger.nodes[it.node], term.topology_key) for it in (seat, other))
    return (
        here is not None
        and here == there
        and other.info.namespace in (term.namespaces or [seat.info.namespace])
        and term.selector.matches(other.info.labels)
    )


def _repels(ledger: Ledger, seat: Seat, other: Seat) -> bool:
    return any(
        isinstance(it, TaskAntiAffinity) and it.weight is None and _picks(ledger, seat, it, other)
        for it in seat.info.constraints
    )


def _may_be_beside(scene: Scene, seat: Seat, term: TaskAffinity, others: Sequence[Seat]) -> bool:
    """A task that its own term picks may be the first. Its partner may since have been evicted."""
    displaced = [
        Seat(scene.before[name].info, node, (), False, False)
        for name, node in scene.promised.items()
        if name in scene.before and node in scene.ledger.nodes
    ]
    return any(_picks(scene.ledger, seat, term, it) for it in (seat, *others, *displaced))


def surely_beside(scene: Scene, seat: Seat, term: TaskAffinity, others: Sequence[Seat]) -> bool:
    """Whether the task may come after the `others`: beside a peer, or as the first of its kind."""
    if any(_picks(scene.ledger, seat, term, other) for other in others):
        return True
    peers = any(term.selector.matches(other.info.labels) for other in others)
    return not peers and _picks(scene.ledger, seat, term, seat)


def surely_even(scene: Scene, seat: Seat, spread: Spread, others: Sequence[Seat]) -> bool:
    """Whether the task may come after the `others` within the skew."""
    domains = _spread_domains(scene, seat.info, spread)
    counts = Counter(
        domains.get(other.node)
        for other in others
        if other.info.namespace == seat.info.namespace
        and spread.selector.matches(other.info.labels)
    )
    if seat.node not in domains:
        return False
    here = counts[domains[seat.node]] + spread.selector.matches(seat.info.labels)
    return here - min(counts[domain] for domain in domains.values()) <= spread.max_skew


def _spread_domains(scene: Scene, task: TaskInfo, spread: Spread) -> dict[str, str]:
    keys = [it.topology_key for it in task.constraints if isinstance(it, Spread) and it.required]
    return {
        name: domain
        for name, node in scene.ledger.nodes.items()
        if (domain := _label(node, spread.topology_key)) is not None and _selects(task, node)
        if all(_label(node, key) is not None for key in keys)
    }


def _surely_skewed(scene: Scene, seat: Seat, spread: Spread) -> bool:
    """Whether the skew is too great in whichever order the cycle took its steps."""
    task, domains = seat.info, _spread_domains(scene, seat.info, spread)
    if seat.node not in domains:
        return True
    least, most = Counter[str](), Counter[str]()
    for name, entry in scene.ledger.tasks.items():
        if entry.info.namespace == task.namespace and spread.selector.matches(entry.info.labels):
            places = {scene.promised.get(name), name in scene.seats and scene.seats[name].node}
            most.update(domain for node, domain in domains.items() if node in places)
            if entry.state == scene.before[name].state == "running" and entry.node in domains:
                least[domains[entry.node]] += 1
    here = least[domains[seat.node]] + spread.selector.matches(task.labels)
    return here - min(most[domain] for domain in domains.values()) > spread.max_skew


def check_topology(scene: Scene) -> None:
    for seat in scene.newcomers:
        job = scene.job(job_name(seat.info))
        group = subgroup_of(job, seat.info)
        if job.topology is None and group is None:
            continue
        held = [
            scene.seats[task.name]
            for task in scene.placed(job.name)
            if task.name in scene.seats and scene.seats[task.name].node in scene.ledger.nodes
        ]
        limits = [(job.topology, held)]
        if group is not None:
            fellows = [it for it in held if subgroup_of(job, it.info) == group]
            limits.append((group[0].topology, fellows))
        for topology, seats in limits:
            nodes = {it.node for it in seats}
            if topology and not within(scene.ledger, topology, nodes):
                details = f"{seat.info.name} makes {sorted(nodes)} of {topology}"
                raise BrokenGuaranteeError(4, "a place beyond a hard topology limit", details)


def within(ledger: Ledger, topology: Topology, nodes: set[str]) -> bool:
    if not topology.required or topology.tier is None:
        return True
    hypernodes = ledger.hypernodes.values()
    named = [it.tier for it in hypernodes if it.tier_name == topology.tier]
    ceiling = topology.tier if isinstance(topology.tier, int) else max(named, default=-1)
    top = max((it.tier for it in hypernodes), default=0) + 1
    return ceiling >= top or any(
        it.tier <= ceiling and nodes <= _beneath(ledger, it.name, ()) for it in hypernodes
    )


def _beneath(ledger: Ledger, name: str, path: tuple[str, ...]) -> set[str]:
    hypernode = ledger.hypernodes.get(name)
    if hypernode is None or name in path:
        return set()
    own = {
        node.name
        for node in ledger.nodes.values()
        if node.name in hypernode.nodes
        or any(re.search(pattern, node.name) for pattern in hypernode.patterns)
        or any(selector.matches(node.labels) for selector in hypernode.selectors)
    }
    return own.union(*(_beneath(ledger, child, (*path, name)) for child in hypernode.children))
