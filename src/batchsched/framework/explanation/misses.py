"""The nodes that come nearest to taking a task."""

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Task
from batchsched.cluster.table import HUGE, Mask
from batchsched.framework.api.values import Domain
from batchsched.framework.core.fit import room_on
from batchsched.framework.explanation.causes import domain_mask, room_counted
from batchsched.framework.explanation.values import Miss
from batchsched.framework.extension.session import Session
from batchsched.model import Resource

_NEAREST = 4
_MOST = 6
_TOO_SMALL = 2
"""The distance that a node gains for each resource that it would lack even if it were empty."""


def nearest_misses(session: Session, task: Task, within: Domain | None) -> tuple[Miss, ...]:
    """The nearest few, and for each filter the nearest node that fails it and has room."""
    failures = _failures(session, task)
    shortfall = shortfalls(session, task)
    failed = sum(failures.values(), np.zeros(len(shortfall)))
    distance = shortfall + np.sqrt(failed)  # filters often fail together, for one cause
    missing = domain_mask(session, within) & (distance > 0)
    order = np.argsort(distance, kind="stable")
    order = order[missing[order]]
    rows = order[:_NEAREST].tolist()
    for fails in failures.values():
        rows += order[(fails & (shortfall == 0))[order]][:1].tolist()
    misses = []
    for row in list(dict.fromkeys(rows))[:_MOST]:
        node = session._context.table.nodes[row]
        lacks = {
            resource: short
            for resource, amount in task.demand.items()
            if (short := amount - room_on(node, resource, room_counted(session))) > 0
        }
        filters = tuple(reason for reason, fails in failures.items() if fails[row])
        misses.append(Miss(node.name, Resource.from_units(lacks), filters))
    return tuple(misses)


def shortfalls(session: Session, task: Task) -> NDArray[np.float64]:
    """For each node, the sum over resources of the share of the task's demand that it lacks."""
    total = np.zeros(session._context.table.size)
    for resource, amount in task.demand.items():
        columns, wanted = session._context.table.columns(resource), float(min(amount, 2 * HUGE))
        total += np.maximum(wanted - columns.future, 0) / wanted
        total += _TOO_SMALL * (columns.allocatable < wanted)
    return total


def _failures(session: Session, task: Task) -> dict[str, Mask]:
    shape, nodes = session._context.shape(task), session.columns
    failures: dict[str, Mask] = {}
    for check in (*shape.core.fixed_filters, *shape.core.load_filters, *shape.cross_node_filters):
        fails = ~check.run(nodes)
        failures[check.rule.reason] = fails | failures.get(check.rule.reason, fails)
    return failures
