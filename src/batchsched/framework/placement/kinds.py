"""A gang's waiting tasks, sorted into kinds whose members can stand in for each other."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.amounts import Units
from batchsched.framework.api.rules import BoundedFilter, Filter
from batchsched.framework.core.context import Context
from batchsched.framework.core.shapes import Check, Shape
from batchsched.model import Selector, Spread
from batchsched.model.constraints import TaskTerm


class Kind(NamedTuple):
    """Tasks that the same nodes take, and that have the same effect on their fellows.

    Attributes:
        likeness: Equal for kinds that differ only in their role or subgroup.
        seen_as: What of it other tasks' filters can see.
    """

    tasks: Sequence[Task]
    shape: Shape
    likeness: Hashable
    role: str | None
    subgroup: Subgroup | None
    seen_as: Hashable

    @property
    def demand(self) -> Units:
        return self.shape.core.demand


def load_checks(shape: Shape) -> tuple[Check, ...]:
    """The filters whose verdicts other tasks can change."""
    return shape.core.load_filters + shape.cross_node_filters


def is_opaque(shape: Shape) -> bool:
    """Whether one of its filters can be judged only by trial."""
    return not all([isinstance(check.rule, BoundedFilter) for check in load_checks(shape)])


def order_matters(shape: Shape) -> bool:
    """Whether the task may pass on a node only before some of its fellows, or only after."""
    return is_opaque(shape) or any([check.rule.order_matters for check in load_checks(shape)])


def kinds_of(context: Context, tasks: Sequence[Task], filters: Sequence[Filter] = ()) -> list[Kind]:
    """In the order of their first tasks."""
    shapes = [context.shape(task, filters) for task in tasks]
    selectors = _selectors(tasks)
    opaque = any(map(is_opaque, set(shapes)))
    members: dict[Hashable, list[Task]] = {}
    kinds = []
    for task, shape in zip(tasks, shapes, strict=True):
        info = task.info
        # Labels often differ in an index, which only an unknown filter could read.
        seen_as = info.namespace, (info.labels, info.role) if opaque else _matches(task, selectors)
        rules = shape.core.fixed_filters, load_checks(shape)
        claims = info.card_requests, info.device_claims, info.volume_claims
        likeness = task.demand, rules, claims, seen_as
        key = likeness, _counted_role(task), task.subgroup
        if key not in members:
            kinds.append(Kind(members.setdefault(key, []), shape, *key, seen_as))
        members[key].append(task)
    return kinds


def rough_kinds_of(context: Context, tasks: Sequence[Task]) -> list[Kind]:
    """Quicker, and good enough for a bound: it heeds only rules that follow from a task's info."""
    shapes = list(map(context.shapes.of, tasks))
    selectors = _selectors(tasks) if any([shape.cross_node_filters for shape in shapes]) else ()
    members: dict[tuple[Shape, str | None, Hashable], list[Task]] = {}
    for task, shape in zip(tasks, shapes, strict=True):
        seen_as = (task.info.namespace, _matches(task, selectors)) if selectors else None
        members.setdefault((shape, _counted_role(task), seen_as), []).append(task)
    return [Kind(alike, key[0], key, key[1], None, key[2]) for key, alike in members.items()]


def pending_kinds(context: Context, job: Job) -> list[Kind]:
    """The rough kinds of all the job's pending tasks, kept for as long as those stay the same."""
    tasks, known = job.missing_tasks, context.shapes.by_job
    source = job.info, tasks, [task.info for task in tasks]
    entry = known.get(job)
    if entry is None or entry[0] != source:
        if len(known) > 2 * (len(context.books.jobs) + len(context.books.solo_jobs)):
            known.clear()  # most of those jobs have gone
        entry = known[job] = source, rough_kinds_of(context, tasks)
    kinds: list[Kind] = entry[1]
    return kinds


def _counted_role(task: Task) -> str | None:
    role = task.info.role
    return role if task.job is not None and role in task.job.role_minimums else None


def _selectors(tasks: Iterable[Task]) -> list[Selector]:
    """Those by which any of the tasks requires or rules out the company of others."""
    distinct = {id(task.info.constraints): task.info.constraints for task in tasks}
    selectors = {
        constraint.selector: None
        for constraints in distinct.values()
        for constraint in constraints
        if (isinstance(constraint, TaskTerm) and constraint.weight is None)
        or (isinstance(constraint, Spread) and constraint.required)
    }
    return list(selectors)


def _matches(task: Task, selectors: Sequence[Selector]) -> tuple[bool, ...]:
    return tuple([selector.matches(task.info.labels) for selector in selectors])
