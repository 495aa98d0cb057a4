"""Putting one task on its best node."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from batchsched.cluster import Node, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.framework.fit import FUTURE, NOW, SOON, When, fits
from batchsched.framework.nodes import Nodes
from batchsched.framework.policy import first_answer
from batchsched.framework.rules import Filter
from batchsched.framework.terms import Domain
from batchsched.model import CardShare

if TYPE_CHECKING:
    from batchsched.framework.session import Session


def occupy(session: "Session", task: Task, node: Node, when: When) -> bool:
    """Bind or pipeline a task on a node that it fits. False if no plugin finds it cards."""
    cards: Sequence[CardShare] = ()
    if task.info.card_requests:
        view = Nodes(session._books, np.array([node._row]), future=when is FUTURE)
        assigned = first_answer(session._policy.assign_cards, task.info, view)
        if assigned is None:
            return False
        cards = tuple(assigned)
    status = BOUND if when is NOW else PIPELINED
    session._journal.move(task, (status, node.name, cards, session._moment))
    return True


def occupy_if_fits(session: "Session", task: Task, node: Node, when: When) -> bool:
    return (
        session._within_limits(task)
        and fits(session._books, session._shape(task), node, when)
        and occupy(session, task, node, when)
    )


class Placer:
    """Places tasks in room that is free, or soon will be."""

    def __init__(
        self, session: "Session", filters: Sequence[Filter] = (), times: Sequence[When] = ()
    ):
        self.session = session
        self.filters = filters
        self.times = times or ((NOW, SOON) if session._books.terminating else (NOW,))

    def put(self, task: Task, within: Domain | None, more: int) -> bool:
        """Place one task. Its gang needs `more` after it."""
        session = self.session
        if not session._within_limits(task):
            return False
        shape = session._shape(task, self.filters)
        rankings = session._rankings
        rows = None if within is None else within.rows
        if task.info.card_requests:
            more = 0
        for when in self.times:
            row = rankings.best_row(shape, when, rows, more)
            if row >= 0:
                placed = occupy(session, task, session._table.nodes[row], when)
                if placed and when is NOW and rankings.last is not None:
                    rankings.last.advance(row)
                return placed
        return False
