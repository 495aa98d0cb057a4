"""Looking ahead: the books as they would be, for the length of a `with` block."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from batchsched.cluster import Job, Task
from batchsched.cluster.status import ABSENT, BOUND
from batchsched.framework.fit import NOW, fits
from batchsched.framework.placing import Placer, occupy
from batchsched.framework.rules import Filter
from batchsched.framework.turn import Turn, in_order
from batchsched.model import CardShare

if TYPE_CHECKING:
    from batchsched.framework.session import Session


class Supposition:
    """Steps that show in the books and are always undone. They nest, also within a statement."""

    __slots__ = ("_mark", "_session")

    def __init__(self, session: "Session"):
        self._session = session
        self._mark = session._journal.mark()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session._journal.unwind(self._mark)

    @property
    def moved(self) -> list[Task]:
        """The tasks that it has moved, in that order."""
        return list(self._session._journal.moved_since(self._mark))

    def end(self, task: Task) -> None:
        """Suppose that the task has gone."""
        self._session._journal.move(task, (ABSENT, None, (), self._session._moment))

    def put(self, task: Task, node: str, cards: Sequence[CardShare] = ()) -> None:
        """Suppose that the task runs there, whether or not it fits."""
        self._session._journal.move(task, (BOUND, node, cards, self._session._moment))

    def allocate(self, task: Task, node: str) -> bool:
        """As `Statement.allocate`, but whatever its queue's limits."""
        session, target = self._session, self._session._node(node)
        fitting = fits(session._books, session._shape(task), target, NOW)
        return fitting and occupy(session, task, target, NOW)

    def start(self, job: Job, *, filters: Sequence[Filter] = ()) -> bool:
        """Place the job's minimum in idle room: one task, unless it starts whole."""
        session = self._session
        turn = Turn(session, job, Placer(session, filters, times=(NOW,)))
        tasks = in_order(session, job, job._tasks.values())
        if session.starts_whole(job):
            return turn.start(tasks, None)
        return any(turn.grow(task, None) for task in tasks)

    def __repr__(self) -> str:
        return f"<Supposition in {self._session!r}>"
