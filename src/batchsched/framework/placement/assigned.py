"""Putting tasks on nodes that are already chosen, in an order that their filters allow.

Affinity and spread judge a task by the fellows placed before it, so a sound placement passes in
some orders only. The given order nearly always is one. Else each order of the first few tasks is
tried, fewest first, with the rest placed as soon as they pass.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from batchsched.cluster import Node, Task
from batchsched.cluster.amounts import Sums, add
from batchsched.cluster.status import PENDING
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import When, fits, has_room_on
from batchsched.framework.placement.kinds import kinds_of, order_matters
from batchsched.framework.placement.placer import occupy_if_fits
from batchsched.framework.placement.search import OutOfSteps, Steps

_STEPS = 5000
_STEPS_PER_TASK = 20


def occupy_all(context: Context, nodes: Mapping[Task, Node], when: When) -> bool:
    """Place each of one job's pending tasks on its node. If False, some may have been placed."""
    if len(nodes) < 2 or any([context.shape(task).cross_node_filters for task in nodes]):
        return _occupy(context, nodes, when, alone=False)
    # No node's verdict depends on another's tasks, so each has an order of its own.
    by_node: dict[Node, dict[Task, Node]] = {}
    for task, node in nodes.items():
        by_node.setdefault(node, {})[task] = node
    return all([_occupy(context, some, when, alone=True) for some in by_node.values()])


def _occupy(context: Context, nodes: Mapping[Task, Node], when: When, *, alone: bool) -> bool:
    journal, mark = context.journal, context.journal.mark()
    left = _place_in_passes(context, nodes, nodes, when, None)
    if not left or not all(order_matters(context.shape(task)) for task in left):
        return not left
    if alone and len(kinds_of(context, list(nodes))) == 1:
        return False
    placed = journal.entries[mark:]
    journal.unwind(mark)
    if _has_room(context, nodes, when):
        try:
            if _OrderSearch(context, nodes, when).run():
                return True
        except OutOfSteps:
            journal.unwind(mark)
    journal.replay(placed)
    return False


def _place_in_passes(
    context: Context,
    tasks: Iterable[Task],
    nodes: Mapping[Task, Node],
    when: When,
    steps: Steps | None,
) -> list[Task]:
    """Returns the tasks that no further pass would place."""
    left = list(tasks)
    while left:
        if steps is not None:
            steps.take(len(left))
        failed = [task for task in left if not occupy_if_fits(context, task, nodes[task], when)]
        if len(failed) == len(left):
            break
        left = failed
    return left


def _has_room(context: Context, nodes: Mapping[Task, Node], when: When) -> bool:
    by_node: dict[Node, Sums] = {}
    total = Sums()
    for task, node in nodes.items():
        add(by_node.setdefault(node, {}), task.demand)
        add(total, task.demand)
    job = next(iter(nodes)).job
    if job is None or any(limit.excess(total) for limit in context.limits(job.queue)):
        return False
    return all(has_room_on(node, demand, when) for node, demand in by_node.items())


class _OrderSearch:
    def __init__(self, context: Context, nodes: Mapping[Task, Node], when: When):
        self._context = context
        self._nodes = nodes
        self._when = when
        self._steps = Steps()
        self._steps.limit = _STEPS + _STEPS_PER_TASK * len(nodes)
        kinds = sorted(kinds_of(context, list(nodes)), key=lambda kind: len(kind.tasks))
        self._key = {task: (i, nodes[task]) for i, kind in enumerate(kinds) for task in kind.tasks}
        self._workers = kinds[-1].tasks

    def run(self) -> bool:
        journal, mark = self._context.journal, self._context.journal.mark()
        starts: Sequence[tuple[Task, ...]] = [()]
        while starts:
            longer = {}
            for start in starts:
                _place_in_passes(self._context, start, self._nodes, self._when, self._steps)
                if self._finish():
                    return True
                for task in self._next_tasks():
                    keys = Counter(map(self._key.get, (*start, task)))
                    longer[frozenset(keys.items()), self._assignments()] = (*start, task)
                journal.unwind(mark)
            starts = list(longer.values())
        return False

    def _pending(self, tasks: Iterable[Task]) -> list[Task]:
        return [task for task in tasks if task.status is PENDING]

    def _finish(self) -> bool:
        """Place the rest, with the few others before the workers or after them."""
        journal, mark = self._context.journal, self._context.journal.mark()
        for first in ((), self._workers):
            for tasks in (first, self._key):
                left = _place_in_passes(
                    self._context, self._pending(tasks), self._nodes, self._when, self._steps
                )
            if not left:
                return True
            journal.unwind(mark)
        return False

    def _next_tasks(self) -> list[Task]:
        context, tasks = self._context, self._pending(self._key)
        distinct = {self._key[task]: task for task in tasks}.values()
        self._steps.take(len(distinct))
        books, nodes = context.books, self._nodes
        return [t for t in distinct if fits(books, context.shape(t), nodes[t], self._when)]

    def _assignments(self) -> Hashable:
        return tuple([task.assignment for task in self._key])
