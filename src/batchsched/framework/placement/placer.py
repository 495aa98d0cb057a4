"""Putting one task on its best node."""

from collections.abc import Sequence

import numpy as np

from batchsched.cluster import Node, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.cluster.task import Assignment
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Filter
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import NOW, SOON, When, fits
from batchsched.framework.core.hooks import first_answer
from batchsched.model import TaskInfo


def occupy(context: Context, task: Task, node: Node, when: When) -> bool:
    """Bind or pipeline a task on a node that it fits. False if no plugin assigns what it needs."""
    info = task.info
    assignment: Assignment | None = ()
    if info.card_requests or info.device_claims or info.volume_claims:
        view = Nodes(context.books, np.array([node._row]), future=when is not NOW)
        assignment = _assignment(context, info, view)
    if assignment is None:
        return False
    status = BOUND if when is NOW else PIPELINED
    context.journal.put(task, status, node.name, assignment)
    return True


def _assignment(context: Context, task: TaskInfo, node: Nodes) -> Assignment | None:
    hooks = context.hooks
    cards = first_answer(hooks.assign_cards, task, node) if task.card_requests else ()
    has_claims = hooks.assign_claims and (task.device_claims or task.volume_claims)
    claimed = first_answer(hooks.assign_claims, task, node) if has_claims else ()
    return None if cards is None or claimed is None else (*cards, *claimed)


def occupy_if_fits(context: Context, task: Task, node: Node, when: When) -> bool:
    return (
        context.within_limits(task)
        and fits(context.books, context.shape(task), node, when)
        and occupy(context, task, node, when)
    )


class Placer:
    """Places tasks in room that is free, or soon will be."""

    def __init__(
        self, context: Context, filters: Sequence[Filter] = (), times: Sequence[When] = ()
    ):
        self.context = context
        self.filters = filters
        self.times = times or ((NOW, SOON) if context.books.terminating else (NOW,))

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        """Place one task. Its gang needs `more` after it."""
        context = self.context
        if not context.within_limits(task):
            return False
        shape = context.shape(task, self.filters)
        rankings = context.rankings
        rows = None if within is None else within.rows
        if task.info.card_requests:
            more = 0
        for when in self.times:
            row = rankings.best_row(shape, when, rows, more)
            if row >= 0:
                placed = occupy(context, task, context.table.nodes[row], when)
                if placed and when is NOW and rankings.last is not None:
                    rankings.last.advance(row)
                return placed
        return False
