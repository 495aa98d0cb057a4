"""The tasks whose going could let a task onto a node."""

from collections.abc import Iterator

from batchsched.cluster import Node, Tally, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.core.fit import FUTURE, failing_filters
from batchsched.framework.eviction.scope import Scope
from batchsched.framework.eviction.selector import Problem
from batchsched.model.selector import NODE_NAME


def candidates_for(problem: Problem, scope: Scope, node: Node, lack: Units) -> list[Task]:
    """The node's tasks and those that a filter holds against it, the most useful first."""
    culprits = set() if problem.shape.is_plain else set(_culprits(problem, node))
    near = culprits.union(node._tasks.values()) if culprits else node._tasks.values()
    tasks = scope.in_order(problem.context, near, problem.claim.job)
    if culprits or not all_alike(tasks):
        tasks.sort(key=lambda task: (task not in culprits, -_cover(task.demand, lack)))
    return tasks


def all_alike(tasks: list[Task]) -> bool:
    return len({id(task.demand) for task in tasks}) < 2


def _cover(demand: Units, lack: Units) -> float:
    """How much of what is lacking a victim would free: up to 1 for each resource."""
    return sum([min(demand.get(resource, 0), short) / short for resource, short in lack.items()])


def _culprits(problem: Problem, node: Node) -> Iterator[Task]:
    """The tasks in the node's domain that count in a tally which a failing filter reads."""
    books = problem.context.books
    for _, view in failing_filters(books, problem.shape, node, FUTURE):
        labels = [what for what, _ in view._read if isinstance(what, str) and what != NODE_NAME]
        for tally, key in view._read:
            if isinstance(tally, Tally):
                for other in books.tally(tally).sums.get(key, ()):
                    if other is node or any(_beside(node, other, label) for label in labels):
                        tasks = other._tasks.values()
                        yield from (task for task in tasks if key in dict(tally.amounts(task)))


def _beside(node: Node, other: Node, label: str) -> bool:
    return node.info.labels.get(label) == other.info.labels.get(label)
