"""Guarantee 1: the books say what the host knows, and decisions are about things that exist."""

from collections import defaultdict
from collections.abc import Mapping

from batchsched import Cluster, CycleResult, Decision, TaskInfo, TaskStatus
from batchsched.testing.checks.moves import placeholders
from batchsched.testing.ledger import Ledger, State, total
from batchsched.testing.scene import BrokenGuaranteeError

_STATUSES: dict[State, tuple[TaskStatus, ...]] = {
    "waiting": (TaskStatus.PENDING, TaskStatus.PIPELINED),
    "running": (TaskStatus.BOUND,),
    "leaving": (TaskStatus.TERMINATING, TaskStatus.STUCK),
    "lost": (TaskStatus.STUCK,),
    "succeeded": (TaskStatus.SUCCEEDED,),
    "failed": (TaskStatus.FAILED,),
    "absent": (TaskStatus.ABSENT,),
}


def check_books(cluster: Cluster, ledger: Ledger) -> None:
    tasks = cluster.tasks
    _expect("tasks", "names", tasks.keys(), ledger.tasks.keys())
    _expect("nodes", "names", cluster.nodes.keys(), ledger.nodes.keys())
    _expect("queues", "names", cluster.queues.keys(), ledger.queues.keys())
    on_node: dict[str, list[TaskInfo]] = defaultdict(list)
    in_queue: dict[str, list[TaskInfo]] = defaultdict(list)
    lineages = {name: ledger.lineage(name) for name in ledger.queues}
    for name, entry in ledger.tasks.items():
        task, state = tasks[name], entry.state
        gated = state == "waiting" and entry.info.gates
        if task.status not in ((TaskStatus.GATED,) if gated else _STATUSES[state]):
            _expect("a task's status", name, task.status.value, "gated" if gated else state)
        _expect("a task's description", name, task.info, entry.info)
        if entry.node is not None:
            _expect("a task's place", name, (task.node, *task.cards), (entry.node, *entry.cards))
            on_node[entry.node].append(entry.info)
        if state == "running" or task.status is TaskStatus.PIPELINED:
            for queue in lineages.get(ledger.queue_of(entry) or "", ()):
                in_queue[queue].append(entry.info)
    for task in placeholders(cluster):
        for queue in lineages.get(task.job.queue.name if task.job else "", ()):
            in_queue[queue].append(task.info)
    for name, node in cluster.nodes.items():
        _expect("a node's description", name, node.info, ledger.nodes[name])
        _expect("a node's use", name, _amounts(node.used.units), _amounts(total(on_node[name])))
    for name, view in cluster.queues.items():
        held = _amounts(total(in_queue[name]))
        _expect("a queue's allocation", name, _amounts(view.allocated.units), held)


def check_phases(result: CycleResult, cluster: Cluster) -> None:
    for name, phase in result.phases.items():
        job = cluster.jobs.get(name)
        if job is None or job.phase is not phase:
            raise BrokenGuaranteeError(1, "the result has a wrong phase", f"{phase} for {job}")


def check_decisions(result: CycleResult, ledger: Ledger) -> None:
    """Run before the ledger assumes them."""
    decisions: list[Decision] = [*result.binds, *result.pipelined, *result.evictions]
    if len({decision.task for decision in decisions}) < len(decisions):
        raise BrokenGuaranteeError(2, "two decisions about one task", str(result))
    for position, decision in enumerate(decisions):
        entry = ledger.tasks.get(decision.task)
        if entry is None or (entry.info.uid, entry.job) != (decision.uid, decision.job):
            raise BrokenGuaranteeError(2, "a decision about a task that is gone", str(decision))
        if position < len(result.binds) + len(result.pipelined):
            possible = entry.state == "waiting" and not entry.info.gates
        else:
            possible = entry.state == "running" and entry.node == decision.node
        if not possible:
            details = f"{decision}, while it is {entry.state} on {entry.node}"
            raise BrokenGuaranteeError(2, "a decision that the task's state rules out", details)


def _amounts(units: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in units.items() if amount and name != "pods"}


def _expect(what: str, name: str, booked: object, known: object) -> None:
    if booked is not known and booked != known:
        details = f"{name}: the books have {booked}, the host knows {known}"
        raise BrokenGuaranteeError(1, f"the books are wrong about {what}", details)
