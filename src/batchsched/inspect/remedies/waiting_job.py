"""What proposers know of a waiting job."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from batchsched.cluster import Job, Task
from batchsched.cluster.table import HUGE, Column, Mask
from batchsched.framework import Session
from batchsched.framework.explanation.causes import Cause
from batchsched.framework.explanation.eviction import gang_demand
from batchsched.framework.placement.gang import in_order
from batchsched.inspect.changes import Change, as_reported


@attrs.frozen
class Remedy:
    """A fix has at most one `change` of each `kind`."""

    kind: str
    change: Change


@attrs.frozen
class WaitingJob:
    """A `job` in its turn. Its `rivals` are those that were placed before it in this cycle."""

    session: Session
    job: Job
    cause: Cause
    unadmitted: bool
    rivals: frozenset[Job]
    priority_classes: Mapping[str, int] | None

    @property
    def demand(self) -> Mapping[str, int]:
        return gang_demand(self.job, self.cause)

    @property
    def unplaced_task(self) -> Task | None:
        """The member that no node takes, if that is the trouble."""
        return self.cause.task if self.cause.turned_away else None

    @property
    def missing(self) -> int:
        """How many tasks found no room, of those that the job needs."""
        placed = max(self.cause.placed, self.job.counts.placed)
        whole = self.session.starts_whole(self.job)
        return max(self.job.info.min_available - placed, 1) if whole else 1

    @property
    def pending(self) -> list[Task]:
        return in_order(self.session._context, self.job, self.job.tasks.values())

    def room_for(self, task: Task, demand: Mapping[str, int] | None = None) -> Column:
        """How many tasks like this one each node has room for, whatever its description."""
        table, shape = self.session._context.table, self.session._context.shape(task)
        takes: Column = np.full(table.size, len(self.job.tasks) if shape.is_plain else 1)
        for resource, amount in (demand or task.demand).items():
            takes = np.minimum(takes, table.columns(resource).future // min(amount, HUGE))
        return takes.clip(min=0)

    def passing(self, task: Task, *but: type) -> Mask:
        """The nodes whose descriptions pass the task's filters, `but` those of some classes."""
        passes = np.ones(self.session._context.table.size, dtype=bool)
        for check in self.session._context.shape(task).core.fixed_filters:
            if not isinstance(check.rule, but):
                passes &= check.on_descriptions(self.session._context.books)
        return passes

    def job_change(self, description: str, **fields: Any) -> Change:
        info = as_reported(self.job, attrs.evolve(self.job.info, **fields))
        return Change(description, apply=[info])
