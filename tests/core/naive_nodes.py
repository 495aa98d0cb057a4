"""The default filters and scorers, one node at a time, for the naive scheduler.

`placed` is a list of (TaskInfo, NodeInfo, TaskStatus). Nothing outlives one question.
"""

import math
from collections import Counter

from batchsched import (
    HostPort,
    NodeAffinity,
    Spread,
    Taint,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    TaskStatus,
    Toleration,
)

GPU = "nvidia.com/gpu"
MI = 2**20
NOMINAL = {"cpu": 100, "memory": 200 * MI}


def label(node, key):
    return node.name if key == "metadata.name" else node.labels.get(key)


def of_kind(task, kind):
    return [it for it in task.constraints if isinstance(it, kind)]


def required(task, kind):
    return [it for it in of_kind(task, kind) if it.weight is None]


def selects(affinity, node):
    labels = {**node.labels, "metadata.name": node.name}
    return any(it.matches(labels) for it in (affinity.selector, *affinity.alternatives))


def is_selected(task, node):
    return all(selects(it, node) for it in required(task, NodeAffinity))


def untolerated(task, taints):
    return [it for it in taints if not any(t.tolerates(it) for t in of_kind(task, Toleration))]


def is_tolerable(task, node):
    return all(it.effect is TaintEffect.PREFER_NO_SCHEDULE for it in untolerated(task, node.taints))


def picks(term, owner, other):
    namespaces = term.namespaces or [owner.namespace]
    return other.namespace in namespaces and term.selector.matches(other.labels)


def together(key, node, other):
    return label(node, key) is not None and label(node, key) == label(other, key)


def clash(one, other):
    everywhere = {one.address, other.address} & {"", "0.0.0.0"}
    same_port = (one.port, one.protocol) == (other.port, other.protocol)
    return same_port and (everywhere or one.address == other.address)


def spread_counts(task, spread, nodes, placed):
    """How many of the tasks that `spread` selects are in each domain that counts."""
    keys = [it.topology_key for it in of_kind(task, Spread) if it.required == spread.required]
    domains = {
        node.name: label(node, spread.topology_key)
        for node in nodes
        if all(label(node, key) is not None for key in keys)
        and (not spread.honor_affinity or is_selected(task, node))
        and (not spread.honor_taints or is_tolerable(task, node))
    }
    counts = Counter(dict.fromkeys(domains.values(), 0))
    for other, node, status in placed:
        selected = other.namespace == task.namespace and spread.selector.matches(other.labels)
        if selected and node.name in domains and status is not TaskStatus.TERMINATING:
            counts[domains[node.name]] += 1
    return counts


def feasible(task, candidates, nodes, placed):
    """The `candidates` that pass every filter."""
    cordon = untolerated(task, [Taint("node.kubernetes.io/unschedulable")])
    left = [it for it in candidates if is_selected(task, it) and is_tolerable(task, it)]
    left = [it for it in left if not (it.unschedulable and cordon)]
    for other, at, _ in placed:
        if any(clash(a, b) for a in of_kind(task, HostPort) for b in of_kind(other, HostPort)):
            left = [it for it in left if it is not at]
        for owner, subject in ((task, other), (other, task)):
            for term in required(owner, TaskAntiAffinity):
                if picks(term, owner, subject):
                    left = [it for it in left if not together(term.topology_key, it, at)]
    if terms := required(task, TaskAffinity):
        keys = [term.topology_key for term in terms]
        peers = [at for other, at, _ in placed if all(picks(it, task, other) for it in terms)]
        nobody = not any(label(at, key) is not None for at in peers for key in keys)
        if nobody and all(picks(term, task, task) for term in terms):
            left = [it for it in left if all(label(it, key) is not None for key in keys)]
        else:
            left = [it for it in left if all(any(together(k, it, p) for p in peers) for k in keys)]
    for spread in (it for it in of_kind(task, Spread) if it.required):
        counts, key = spread_counts(task, spread, nodes, placed), spread.topology_key
        emptiest = min(counts.values()) if len(counts) >= spread.min_domains else 0
        most = emptiest + spread.max_skew - spread.selector.matches(task.labels)
        left = [it for it in left if label(it, key) is not None and counts[label(it, key)] <= most]
    return left


def least_requested(task, node, residents):
    percents = []
    for name, default in NOMINAL.items():
        if size := node.allocatable.units.get(name):
            load = sum(it.requests.units.get(name, default) for it in (task, *residents))
            percents.append(100 * max(size - load, 0) // size)
    return sum(percents) // max(len(percents), 1)


def fullness(name, node, tasks):
    return sum(it.requests.units.get(name, 0) for it in tasks) / node.allocatable.units[name]


def balanced(task, node, residents):
    names = ["cpu", "memory", GPU] if task.requests[GPU] else ["cpu", "memory"]
    if not any(task.requests[name] for name in names):
        return 0

    def evenness(tasks):
        parts = [min(fullness(name, node, tasks), 1) for name in names if node.allocatable[name]]
        deviation = abs(parts[0] - parts[1]) / 2 if len(parts) == 2 else 0
        if len(parts) == 3:
            gaps = [part - (parts[0] + parts[1] + parts[2]) / 3 for part in parts]
            deviation = math.sqrt((gaps[0] * gaps[0] + gaps[1] * gaps[1] + gaps[2] * gaps[2]) / 3)
        return math.floor((1 - deviation) * 100)

    return 50 + (50 + evenness([task, *residents]) - evenness(residents)) // 2


def binpack(task, node, residents):
    parts = [fullness(it, node, [task, *residents]) for it in NOMINAL if task.requests[it]]
    score = 100 * sum(parts) / len(parts) if parts and max(parts) <= 1 else 0
    return round(score * 2**20) / 2**20


def percent_of_highest(values):
    highest = max(values) or 1
    return [100 * value // highest for value in values]


def preferred_nodes(task, candidates):
    terms = of_kind(task, NodeAffinity)
    weights = [sum(it.weight or 0 for it in terms if selects(it, node)) for node in candidates]
    return percent_of_highest(weights)


def fewest_taints(task, candidates):
    counts = [len(untolerated(task, node.taints)) for node in candidates]
    return [100 - percent for percent in percent_of_highest(counts)]


def attraction(task, candidates, placed):
    pulls = [
        (term.topology_key, at, term.weight * (1 if isinstance(term, TaskAffinity) else -1))
        for other, at, _ in placed
        for owner, subject in ((task, other), (other, task))
        for term in of_kind(owner, TaskAffinity | TaskAntiAffinity)
        if term.weight and picks(term, owner, subject)
    ]
    sums = [sum(pull for key, at, pull in pulls if together(key, it, at)) for it in candidates]
    lowest = min(sums)
    return percent_of_highest([it - lowest for it in sums])


def levelling(task, candidates, nodes, placed):
    spreads = [it for it in of_kind(task, Spread) if not it.required]
    keyed = [n for n in candidates if all(label(n, it.topology_key) is not None for it in spreads)]
    crowding = Counter()
    for spread in spreads:
        counts, key = spread_counts(task, spread, nodes, placed), spread.topology_key
        weight = math.log(len({label(node, key) for node in keyed}) + 2)
        for node in keyed:
            crowding[node.name] += counts[label(node, key)] * weight + (spread.max_skew - 1)
    whole = {name: math.floor(it + 0.5) for name, it in crowding.items()}
    low, high = min(whole.values(), default=0), max(whole.values(), default=0)
    scores = {name: 100 * (high + low - it) // high if high else 100 for name, it in whole.items()}
    return [scores.get(node.name, 0) for node in candidates]


def images_at_hand(task, candidates, nodes):
    if not task.images:
        return [0] * len(candidates)
    common = {it: sum(it in node.images for node in nodes) / len(nodes) for it in task.images}
    held = [sum(int(n.images.get(it, 0) * common[it]) for it in task.images) for n in candidates]
    span = 1000 * MI * len(task.images) - 23 * MI
    return [100 * min(max(it - 23 * MI, 0), span) // span for it in held]


def best_node(task, candidates, nodes, placed):
    """The candidate with the highest sum of scores; of equal ones, the first by name."""
    residents = {node.name: [] for node in nodes}
    for other, node, status in placed:
        if status is not TaskStatus.PIPELINED:
            residents[node.name].append(other)
    weighted = [
        (1, [least_requested(task, node, residents[node.name]) for node in candidates]),
        (1, [balanced(task, node, residents[node.name]) for node in candidates]),
        (1, [binpack(task, node, residents[node.name]) for node in candidates]),
        (2, preferred_nodes(task, candidates)),
        (3, fewest_taints(task, candidates)),
        (2, attraction(task, candidates, placed)),
        (2, levelling(task, candidates, nodes, placed)),
        (1, images_at_hand(task, candidates, nodes)),
    ]
    totals = [sum(weight * it[i] for weight, it in weighted) for i in range(len(candidates))]
    return min(zip(candidates, totals, strict=True), key=lambda it: (-it[1], it[0].name))[0]
