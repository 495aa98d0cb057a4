"""Putting one task on its best node."""

from collections.abc import Sequence

import numpy as np

from batchsched.cluster import Node, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Filter
from batchsched.framework.api.values import Domain
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, NOW, SOON, When, fits
from batchsched.framework.core.hooks import first_answer
from batchsched.model import CardShare


def occupy(context: Context, task: Task, node: Node, when: When) -> bool:
    """Bind or pipeline a task on a node that it fits. False if no plugin finds it cards."""
    cards: Sequence[CardShare] = ()
    if task.info.card_requests:
        view = Nodes(context.books, np.array([node._row]), future=when is FUTURE)
        assigned = first_answer(context.hooks.assign_cards, task.info, view)
        if assigned is None:
            return False
        cards = tuple(assigned)
    status = BOUND if when is NOW else PIPELINED
    context.journal.put(task, status, node.name, cards)
    return True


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
