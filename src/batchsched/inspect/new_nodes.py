"""Nodes that do not exist yet: their types, and the DaemonSets' pods that they would get."""

import itertools
import math
from collections.abc import Iterator, Sequence

import attrs

from batchsched.cluster import Cluster, TaskStatus
from batchsched.errors import InputError
from batchsched.inspect.pods import replacement
from batchsched.inspect.taints import hard_taints, is_fault, is_in_service
from batchsched.model import NodeAffinity, NodeInfo, Selector, TaskInfo, Toleration
from batchsched.model.selector import NODE_NAME

HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
PRICE = "batchsched/price"

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_NODE_GROUP = "volcano.sh/nodegroup-name"


def is_control_plane(node: NodeInfo) -> bool:
    return not node.labels.keys().isdisjoint(_CONTROL_PLANE)


def price_of(node_type: NodeInfo) -> float:
    text = node_type.annotations.get(PRICE, "1")
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price < math.inf:
        problem = f"expected a number such as 2.5, got {text!r:.60}"
        raise InputError(problem, subject=f"node type {node_type.name}", field=PRICE)
    return price


class NodeFactory:
    """Makes nodes for one cluster, each with its DaemonSets' pods."""

    def __init__(self, cluster: Cluster):
        self._taken = frozenset(cluster.nodes)
        self._daemons = _daemon_templates(cluster)

    def nodes(self, node_type: NodeInfo) -> Iterator[list[NodeInfo | TaskInfo]]:
        """As many as are asked for: each a node, followed by its pods."""
        daemons = [daemon for daemon in self._daemons if _runs_on(daemon, node_type)]
        for number in itertools.count(1):
            if (name := f"{node_type.name}-new-{number}") not in self._taken:
                labels = {**node_type.labels, HOSTNAME: name}
                yield [
                    attrs.evolve(node_type, name=name, labels=labels, usage=None, volumes=()),
                    *(attrs.evolve(pod, name=f"{pod.name}-{name}", node=name) for pod in daemons),
                ]


def _daemon_templates(cluster: Cluster) -> list[TaskInfo]:
    families: dict[str, list[TaskInfo]] = {}
    for task in cluster.tasks.values():
        info = task.info
        if info.owner and info.owner.startswith("DaemonSet/"):
            families.setdefault(f"{info.namespace}/{info.owner.partition('/')[2]}", []).append(info)
    return [_template(cluster, name, pods) for name, pods in sorted(families.items())]


def _template(cluster: Cluster, name: str, pods: list[TaskInfo]) -> TaskInfo:
    """A pod that has no node and names none is the DaemonSet's own template."""
    stated = [pod for pod in pods if not pod.node and not any(map(_names_node, pod.constraints))]
    sample = max(stated or pods, key=lambda pod: (pod.created or 0, pod.name))
    rules = [rule for rule in sample.constraints if not _names_node(rule)]
    template = attrs.evolve(
        replacement(sample), name=name, uid=None, job=None, managed=False, constraints=rules
    )
    hosts = {pod.node for pod in pods}
    served = [node.info for node in cluster.nodes.values() if node.name in hosts]
    if stated or not served:
        return template
    # The controller overwrites the template's node affinity. Nodes that it passes over betray one.
    shared = set(served[0].labels.items()).intersection(*(node.labels.items() for node in served))
    shared = {label for label in shared if label[0] != HOSTNAME}
    passed_over = [
        node.info.labels.items()
        for node in cluster.nodes.values()
        if node.name not in hosts and is_in_service(node.info) and _runs_on(template, node.info)
    ]
    telling = {label for label in shared if not any(label in labels for labels in passed_over)}
    if not passed_over or not telling:
        return template
    first, *others = (Selector({key: value}) for key, value in sorted(telling))
    return attrs.evolve(template, constraints=[*rules, NodeAffinity(first, alternatives=others)])


def required_selectors(rule: object) -> Sequence[Selector]:
    if isinstance(rule, NodeAffinity) and rule.weight is None:
        return rule.selector, *rule.alternatives
    return ()


def selected_keys(rule: object) -> list[str]:
    """The node labels that a constraint requires something of."""
    return [
        key
        for selector in required_selectors(rule)
        for key in (*selector.labels, *(test.key for test in selector.requirements))
    ]


def _names_node(rule: object) -> bool:
    return NODE_NAME in selected_keys(rule)


def _runs_on(pod: TaskInfo, node: NodeInfo) -> bool:
    tolerations = [rule for rule in pod.constraints if isinstance(rule, Toleration)]
    return all(
        any(toleration.tolerates(taint) for toleration in tolerations)
        for taint in hard_taints(node)
    ) and all(
        any(selector.matches(node.labels) for selector in selectors)
        for selectors in map(required_selectors, pod.constraints)
        if selectors
    )


def types_in(cluster: Cluster) -> list[NodeInfo]:
    """One healthy node of each kind that the waiting tasks could tell apart."""
    waiting = (task.info for task in cluster.tasks.values() if task.status is TaskStatus.PENDING)
    rules = {rule for constraints in {info.constraints for info in waiting} for rule in constraints}
    keys = {key for rule in rules for key in selected_keys(rule)}
    keys |= {getattr(rule, "topology_key", NODE_NAME) for rule in rules}
    telling = sorted({*keys, INSTANCE_TYPE, _NODE_GROUP} - {NODE_NAME, HOSTNAME})
    kinds: dict[object, NodeInfo] = {}
    infos = (node.info for node in cluster.nodes.values())
    for info in sorted(infos, key=lambda info: (not is_in_service(info), info.name)):
        if not is_control_plane(info):
            taints = tuple(taint for taint in info.taints if not is_fault(taint))
            # Machines of one type differ a little in what they report.
            size = {(name, f"{amount:.1e}") for name, amount in info.allocatable.units.items()}
            devices = tuple(sorted(tuple(device.classes) for device in info.devices))
            kind = (
                frozenset(size),
                frozenset(taints),
                devices,
                len(info.cards),
                *map(info.labels.get, telling),
            )
            if kind not in kinds:
                kinds[kind] = attrs.evolve(info, taints=taints, unschedulable=False)
    names = [info.labels.get(INSTANCE_TYPE) for info in kinds.values()]
    return [
        attrs.evolve(info, name=name) if name and names.count(name) == 1 else info
        for name, info in zip(names, kinds.values(), strict=True)
    ]
