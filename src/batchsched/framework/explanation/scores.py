"""What each plugin makes of a placed task's node, and of its rivals."""

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Task
from batchsched.cluster.status import PIPELINED
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.core.fit import FUTURE, NOW, core_fits
from batchsched.framework.core.ranking import scores_among
from batchsched.framework.explanation.values import Score
from batchsched.framework.extension.session import Session

_RIVALS = 3


def scores_of(session: Session, task: Task) -> tuple[Score, ...]:
    """The scores if the task were taken off its node and placed again, that node first."""
    node = session.nodes.get(task.node or "")
    if node is None:
        return ()
    future, mark = task.status is PIPELINED, session._context.journal.mark()
    session._context.journal.release(task)
    try:
        return _scores(session, task, node._row, future=future)
    finally:
        session._context.journal.unwind(mark)


def _scores(session: Session, task: Task, own_row: int, *, future: bool) -> tuple[Score, ...]:
    shape, everywhere = session._context.shape(task), Nodes(session._context.books, future=future)
    fits = core_fits(shape.core, everywhere, FUTURE if future else NOW)
    for check in shape.cross_node_filters:
        fits &= check.run(everywhere)
    fits[own_row] = True
    rows = np.flatnonzero(fits)
    nodes = Nodes(session._context.books, future=future, candidates=fits)
    points: dict[str, NDArray[np.float64]] = {}
    for check in shape.checks:
        if not check.is_filter:
            points.setdefault(check.plugin, np.zeros(len(rows)))
            points[check.plugin] += scores_among(check, nodes, rows)
    totals = sum(points.values(), np.zeros(len(rows)))
    best_first = np.lexsort((-totals.round(6), rows != own_row))[: 1 + _RIVALS]
    return tuple(
        Score(
            session._context.table.nodes[rows[i]].name,
            float(totals[i]),
            {plugin: float(column[i]) for plugin, column in points.items()},
        )
        for i in best_first
    )
