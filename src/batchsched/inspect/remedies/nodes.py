"""Changes to the nodes."""

import itertools
from collections.abc import Iterator

import numpy as np

from batchsched.cluster.table import HUGE
from batchsched.framework.explanation.eviction import possible_rows
from batchsched.inspect.changes import Change, cordoned
from batchsched.inspect.new_nodes import NodeFactory
from batchsched.inspect.remedies.waiting_job import WaitingJob
from batchsched.model import TaskInfo
from batchsched.model.resource import SLOTS
from batchsched.plugins.rules.description import Schedulable, Tolerable


def uncordon(waiting: WaitingJob) -> Iterator[Change]:
    """The fewest cordoned nodes that have room for the members that found none."""
    task = waiting.unplaced_task or (
        waiting.pending[0] if waiting.cause.resources and waiting.pending else None
    )
    if task is None:
        return
    nodes = waiting.session._context.table.nodes
    takes = waiting.room_for(task) * waiting.passing(task, Schedulable, Tolerable)
    takes *= waiting.session.columns.by_field("unschedulable", bool)
    rows = np.argsort(-takes, kind="stable")[: np.count_nonzero(takes)]
    enough = int(np.searchsorted(np.cumsum(takes[rows]), waiting.missing)) + 1
    # Which domain a node serves is not known here, so all are the second guess.
    for count in dict.fromkeys((min(enough, len(rows)), len(rows))) if len(rows) else ():
        opened = [cordoned(nodes[row].info, False) for row in sorted(rows[:count])]
        yield Change(f"uncordon {', '.join(info.name for info in opened)}", apply=opened)


def add_nodes(waiting: WaitingJob) -> Iterator[Change]:
    """More of the kind of node that holds the most such tasks, beside its DaemonSets' pods."""
    session, task = waiting.session, waiting.cause.task
    rows = possible_rows(session, waiting.cause) if task else []
    if task is None or not rows or not (waiting.unplaced_task or waiting.unadmitted):
        return
    table = session._context.table
    sizes = [table.columns(name).allocatable[rows] // float(n) for name, n in task.demand.items()]
    model = table.nodes[rows[int(np.min(sizes, 0).argmax())]].info
    supply = NodeFactory(session._state.cluster).nodes(model)
    first = next(supply)
    daemons = [pod.requests.units for pod in first if isinstance(pod, TaskInfo)]
    each = min(
        (room - sum(units.get(name, name == SLOTS) for units in daemons)) // amount
        for name, amount in task.demand.items()
        for room in [model.allocatable.units.get(name, HUGE)]
    )
    if each > 0:
        count = -(-waiting.missing // (each if session._context.shape(task).is_plain else 1))
        added = itertools.chain(first, *itertools.islice(supply, count - 1))
        yield Change(f"add {count:,} node{'s' * (count > 1)} like {model.name}", apply=list(added))
