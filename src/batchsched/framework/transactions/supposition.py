"""Looking ahead: the books as they would be, for the length of a `with` block."""

from collections.abc import Sequence
from typing import Self

from batchsched.cluster import Job, Task
from batchsched.cluster.status import BOUND
from batchsched.cluster.task import Assignment
from batchsched.errors import UsageError
from batchsched.framework.api.rules import Filter
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import NOW, fits
from batchsched.framework.placement.gang import GangPlacement, in_order
from batchsched.framework.placement.placer import Placer, occupy


class Supposition:
    """Steps that show in the books and are always undone. They nest, also within a statement."""

    __slots__ = ("_context", "_depth", "_mark")

    def __init__(self, context: Context):
        self._context = context
        self._mark = context.journal.mark()
        self._depth = 0

    def __enter__(self) -> Self:
        if not self._depth:
            self._mark = self._context.journal.mark()
        self._depth += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        self._context.journal.unwind(self._mark)

    @property
    def moved(self) -> list[Task]:
        """The tasks that it has moved, in that order."""
        return list(self._context.journal.moved_since(self._mark))

    def end(self, task: Task) -> None:
        """Suppose that the task has gone."""
        self._open().journal.vanish(task)

    def put(self, task: Task, node: str, cards: Assignment = ()) -> None:
        """Suppose that the task runs there, whether or not it fits.

        `cards` may be a whole `Task.assignment`, with devices and volumes.
        """
        self._open().journal.put(task, BOUND, node, cards)

    def allocate(self, task: Task, node: str) -> bool:
        """As `Statement.allocate`, but whatever its queue's limits."""
        context, target = self._open(), self._context.node(node)
        fitting = fits(context.books, context.shape(task), target, NOW)
        return fitting and occupy(context, task, target, NOW)

    def start(self, job: Job, *, filters: Sequence[Filter] = ()) -> bool:
        """Place the job's minimum in idle room: one task, unless it starts whole."""
        context = self._open()
        gang = GangPlacement(context, job, Placer(context, filters, times=(NOW,)))
        tasks = in_order(context, job, job._tasks.values())
        if context.starts_whole(job):
            return gang.start(tasks, None)
        return any(gang.grow(task, None) for task in tasks)

    def _open(self) -> Context:
        if not self._depth:
            raise UsageError("this step needs a block, as in `with session.suppose() as future:`")
        return self._context

    def __repr__(self) -> str:
        return f"<Supposition in {self._context.session!r}>"
