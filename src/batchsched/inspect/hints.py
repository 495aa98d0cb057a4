"""What the nodes do have, where a task's filters turn them away."""

from collections.abc import Iterator

from batchsched.cluster import Cluster
from batchsched.errors import suggestion
from batchsched.inspect.new_nodes import required_selectors, selected_keys
from batchsched.inspect.taints import CORDON, hard_taints, is_fault
from batchsched.model import Taint, TaskInfo, Toleration
from batchsched.model.selector import NODE_NAME


def node_hints(cluster: Cluster, task: TaskInfo) -> Iterator[str]:
    nodes = [node.info for _, node in sorted(cluster.nodes.items())]
    for rule in task.constraints:
        selectors = required_selectors(rule)
        matching = [
            node
            for node in nodes
            if any(s.matches({**node.labels, NODE_NAME: node.name}) for s in selectors)
        ]
        if selectors and not matching:
            yield from _label_values(cluster, selected_keys(rule))
        nodes = matching if selectors else nodes
    tolerations = [rule for rule in task.constraints if isinstance(rule, Toleration)]
    tainted: dict[Taint, list[str]] = {}
    for node in nodes:
        for taint in hard_taints(node):
            if taint != CORDON and not any(rule.tolerates(taint) for rule in tolerations):
                tainted.setdefault(taint, []).append(node.name)
    for taint, names in sorted(tainted.items(), key=lambda pair: (-len(pair[1]), str(pair[0]))):
        advice = "; it marks a fault, so repair the node" * is_fault(taint)
        yield f"the taint {taint} is on {', '.join(names)}{advice}"


def _label_values(cluster: Cluster, keys: list[str]) -> Iterator[str]:
    labels = [node.info.labels for node in cluster.nodes.values()]
    for key in dict.fromkeys(key for key in keys if key != NODE_NAME):
        if values := sorted({each[key] for each in labels if key in each}):
            yield f"the label {key} has the value{'s' * (len(values) > 1)} {', '.join(values)}"
        else:
            yield f"no node has the label {key}{suggestion(key, set[str]().union(*labels))}"
