"""Changes to the nodes."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from batchsched.framework.explanation.eviction import possible_rows
from batchsched.inspect.changes import Change, cordoned
from batchsched.inspect.remedies.waiting_job import WaitingJob, some
from batchsched.model import NodeInfo
from batchsched.plugins.rules.description import Schedulable, Tolerable

_HOSTNAME = "kubernetes.io/hostname"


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
        yield Change(f"uncordon {some([info.name for info in opened])}", apply=opened)


def add_nodes(waiting: WaitingJob) -> Iterator[Change]:
    """More of the kind of node that holds the most such tasks."""
    task, table = waiting.cause.task, waiting.session._context.table
    rows = possible_rows(waiting.session, waiting.cause) if task else []
    if task is None or not rows or not (waiting.unplaced_task or waiting.unadmitted):
        return
    holds = np.min(
        [table.columns(name).allocatable[rows] // float(n) for name, n in task.demand.items()], 0
    )
    model = table.nodes[rows[int(holds.argmax())]].info
    each = int(holds.max()) if waiting.session._context.shape(task).is_plain else 1
    count = -(-waiting.missing // max(each, 1))
    names = (f"{model.name}-new-{i}" for i in itertools.count(1))
    unused = (name for name in names if name not in waiting.session.nodes)
    added = [_copy(model, name) for name in itertools.islice(unused, count)]
    yield Change(f"add {count:,} node{'s' * (count > 1)} like {model.name}", apply=added)


def _copy(model: NodeInfo, name: str) -> NodeInfo:
    labels = {**model.labels, _HOSTNAME: name} if _HOSTNAME in model.labels else model.labels
    return attrs.evolve(model, name=name, labels=labels, usage=None)
