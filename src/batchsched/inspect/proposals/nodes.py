"""Changes to the nodes."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from batchsched.framework.explanation.eviction import possible_rows
from batchsched.inspect.changes import Change, cordoned
from batchsched.inspect.proposals.case import Case, some
from batchsched.model import NodeInfo
from batchsched.plugins.rules.description import Schedulable, Tolerable

_HOSTNAME = "kubernetes.io/hostname"


def uncordon(case: Case) -> Iterator[Change]:
    """The fewest cordoned nodes that have room for the members that found none."""
    task = case.roomless or (case.pending[0] if case.cause.resources and case.pending else None)
    if task is None:
        return
    nodes = case.session._context.table.nodes
    takes = case.takes(task) * case.passing(task, Schedulable, Tolerable)
    takes *= case.session.columns.by_field("unschedulable", bool)
    rows = np.argsort(-takes, kind="stable")[: np.count_nonzero(takes)]
    enough = int(np.searchsorted(np.cumsum(takes[rows]), case.missing)) + 1
    # Which domain a node serves is not known here, so all are the second guess.
    for count in dict.fromkeys((min(enough, len(rows)), len(rows))) if len(rows) else ():
        opened = [cordoned(nodes[row].info, False) for row in sorted(rows[:count])]
        yield Change(f"uncordon {some([info.name for info in opened])}", apply=opened)


def add_nodes(case: Case) -> Iterator[Change]:
    """More of the kind of node that holds the most such tasks."""
    task, table = case.cause.task, case.session._context.table
    rows = possible_rows(case.session, case.cause) if task else []
    if task is None or not rows or not (case.roomless or case.unadmitted):
        return
    holds = np.min(
        [table.columns(name).allocatable[rows] // float(n) for name, n in task.demand.items()], 0
    )
    model = table.nodes[rows[int(holds.argmax())]].info
    each = int(holds.max()) if case.session._context.shape(task).is_plain else 1
    count = -(-case.missing // max(each, 1))
    names = (f"{model.name}-new-{i}" for i in itertools.count(1))
    unused = (name for name in names if name not in case.session.nodes)
    added = [_copy(model, name) for name in itertools.islice(unused, count)]
    yield Change(f"add {count:,} node{'s' * (count > 1)} like {model.name}", apply=added)


def _copy(model: NodeInfo, name: str) -> NodeInfo:
    labels = {**model.labels, _HOSTNAME: name} if _HOSTNAME in model.labels else model.labels
    return attrs.evolve(model, name=name, labels=labels, usage=None)
