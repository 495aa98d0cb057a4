"""What `kubectl drain` does to a node's tasks, and what disruption budgets say to that.

The command evicts every pod but the daemons, and tries again while a budget refuses. So a budget
that allows one disruption only slows it down, as long as each replacement starts. It is blocked if
a budget allows none, or is spent on pods that do not come back.
"""

import re
from collections.abc import Collection, Iterator

from batchsched.cluster import Budget, Cluster, Node, Task, TaskStatus
from batchsched.cluster.placeholders import Placeholder
from batchsched.errors import InputError, NotFoundError, suggestion
from batchsched.inspect.names import resolve
from batchsched.inspect.pods import is_daemon
from batchsched.inspect.taints import CORDON
from batchsched.model import Operator, Requirement, Selector, TaskInfo, Toleration

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>!=|==?)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,(?!\s*\Z)|\Z)"
)


def nodes_named(cluster: Cluster, text: str) -> list[Node]:
    """The node of this name or prefix, or those that this label selector matches."""
    keys = {key for node in cluster.nodes.values() for key in node.info.labels}
    if text in cluster.nodes or not (text in keys or re.search(r"[=!(,]", text)):
        return [cluster.nodes[resolve("node", text, cluster.nodes)]]
    selector = _selector(text)
    nodes = [
        node for _, node in sorted(cluster.nodes.items()) if selector.matches(node.info.labels)
    ]
    if not nodes:
        key = selector.requirements[0].key
        known = {f"{key}={node.info.labels.get(key)}" for node in cluster.nodes.values()}
        hint = suggestion(text, known - {f"{key}=None"}) if key in keys else suggestion(key, keys)
        raise NotFoundError(f"no node matches the selector {text!r}{hint}")
    return nodes


def _selector(text: str) -> Selector:
    requirements, position = [], 0
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            problem = "expected a label selector such as 'pool=a100,zone in (a,b)'"
            raise InputError(f"{problem}, got {text!r:.60}", field="node")
        position = term.end()
        if term["sign"] or term["word"]:
            negated = term["sign"] == "!=" or term["word"] == "notin"
            values = (term["value"] if term["sign"] else term["values"]).replace(" ", "").split(",")
            operator = Operator.NOT_IN if negated else Operator.IN
            requirements.append(Requirement(term["key"], operator, values))
        elif term["key"]:
            requirements.append(Requirement(term["key"], Operator.EXISTS))
        else:
            requirements.append(Requirement(term["absent"], Operator.DOES_NOT_EXIST))
    return Selector(requirements=requirements)


def evictees(node: Node) -> list[Task]:
    """The tasks that a drain tries to remove."""
    tasks = (task for _, task in sorted(node.tasks.items()) if not isinstance(task, Placeholder))
    return [task for task in tasks if not _stays(task.info)]


def _stays(task: TaskInfo) -> bool:
    if task.owner is not None or task.managed:
        return is_daemon(task)
    return any(isinstance(rule, Toleration) and rule.tolerates(CORDON) for rule in task.constraints)


def comes_back(task: Task) -> bool:
    """If the host names no owners, our tasks are taken to have one, and others' not."""
    if task.status is not TaskStatus.BOUND:
        return task.status is TaskStatus.PIPELINED
    return task.info.managed if task.info.owner is None else bool(task.info.owner)


def budgets_of(cluster: Cluster, task: Task) -> list[Budget]:
    """To the API server, unlike to Volcano, an empty selector covers the whole namespace."""
    info = task.info
    return [
        budget
        for budget in cluster._books.budgets.by_name.values()
        if task.status is TaskStatus.BOUND
        and budget.info.namespace == info.namespace
        and budget.info.selector.matches(info.labels)
        and info.name not in budget.info.disrupted
    ]


def is_refused(cluster: Cluster, task: Task) -> bool:
    budgets = budgets_of(cluster, task)
    return len(budgets) > 1 or any(budget.remaining <= 0 for budget in budgets)


def budget_verdicts(
    cluster: Cluster, tasks: list[Task], running: Collection[str]
) -> Iterator[tuple[bool, str]]:
    """For each budget that matters: whether it blocks the drain of these tasks, and why."""
    covered: dict[Budget, list[str]] = {}
    for task in tasks:
        budgets = budgets_of(cluster, task)
        if len(budgets) > 1:
            names = " and ".join(sorted(budget.name for budget in budgets))
            yield True, f"{task.name} cannot be evicted, as several budgets cover it: {names}"
        elif budgets:
            covered.setdefault(budgets[0], []).append(task.name)
    for budget, members in covered.items():
        allowed, gone = budget.remaining, [name for name in members if name not in running]
        allows = f"the disruption budget {budget.name} allows"
        if allowed <= 0:
            yield True, f"{allows} no disruption, so the drain cannot evict {', '.join(members)}"
        elif len(members) > allowed <= len(gone):
            outcome = "stalls" if len(gone) > allowed else "may stall"
            stuck = f"no replacement starts for {', '.join(gone)}"
            yield True, f"{allows} {allowed} at a time and {stuck}, so the drain {outcome}"
        elif len(members) > allowed:
            yield False, f"{allows} {allowed} at a time, so its {len(members)} pods go in turn"
