"""Every change that a session makes, with the value that it replaced."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from batchsched.cluster import Job, Task
from batchsched.cluster.books import Books
from batchsched.cluster.status import ABSENT, PENDING, TERMINATING, TaskStatus
from batchsched.cluster.task import Assignment, Moment, State
from batchsched.model import JobPhase

Setter = Callable[[Any, Any], None]
JournalEntry = tuple[Setter, Any, Any, Any]
"""A setter, what it was called on, and the old and new value."""

_UNSET = object()


class Journal:
    def __init__(self, books: Books, now: float):
        self.moment = Moment(now)
        """Marks the states that this session gave."""
        self.entries: list[JournalEntry] = []
        self.mover = books.move
        self.phase_setter = books.set_phase

    def set(self, setter: Setter, subject: Any, old: Any, new: Any) -> None:
        self.entries.append((setter, subject, old, new))
        setter(subject, new)

    def move(self, task: Task, state: State) -> None:
        self.entries.append((self.mover, task, task._state, state))
        self.mover(task, state)

    def put(self, task: Task, status: TaskStatus, node: str, assignment: Assignment) -> None:
        self.move(task, (status, node, assignment, self.moment))

    def release(self, task: Task) -> None:
        """The task gives up its room, and waits again."""
        self.move(task, (PENDING, None, (), self.moment))

    def terminate(self, task: Task) -> None:
        self.move(task, (TERMINATING, task.node, task.assignment, self.moment))

    def vanish(self, task: Task) -> None:
        """The task is imagined to have gone."""
        self.move(task, (ABSENT, None, (), self.moment))

    def restate(self, task: Task, status: TaskStatus, since: Moment) -> None:
        """The task stays where it is, with another status."""
        self.move(task, (status, task.node, task.assignment, since))

    def was_unissued(self, states: Mapping[Task, State]) -> bool:
        """Whether this session gave any of these states."""
        return any([state[3] is self.moment for state in states.values()])

    def replay(self, entries: Iterable[JournalEntry]) -> None:
        """Make again what was unwound, from the state in which it was first made."""
        for entry in entries:
            self.set(*entry)

    def set_phase(self, job: Job, phase: JobPhase) -> None:
        self.entries.append((self.phase_setter, job, job.phase, phase))
        self.phase_setter(job, phase)

    def phases_before(self) -> dict[Job, JobPhase]:
        before = {}
        for setter, job, phase, _ in reversed(self.entries):
            if setter is self.phase_setter:
                before[job] = phase
        return before

    def mark(self) -> int:
        return len(self.entries)

    def unwind(self, mark: int) -> None:
        while len(self.entries) > mark:
            setter, subject, old, _ = self.entries[-1]
            setter(subject, old)
            del self.entries[-1]  # only now, or an interrupt could lose the old value

    def moved_since(self, mark: int) -> dict[Task, State]:
        """The tasks that are not where they were at `mark`, with their states then."""
        before: dict[Task, State] = {}
        if mark == len(self.entries):
            return before
        for setter, subject, old, _ in self.entries[mark:]:
            if setter is self.mover and subject not in before:
                before[subject] = old
        return {
            task: old
            for task, old in before.items()
            if old[0] is not task.status or old[1] != task.node
        }


class Store(MutableMapping[Hashable, Any]):
    """State that outlasts a session. Writes are undone with their statement or session."""

    def __init__(self, values: dict[Hashable, Any], journal: Journal):
        self._values = values
        self._journal = journal

    def _write(self, key: Hashable, value: Any) -> None:
        if value is _UNSET:
            self._values.pop(key, None)
        else:
            self._values[key] = value

    def __getitem__(self, key: Hashable) -> Any:
        return self._values[key]

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self._values.get(key, default)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._journal.set(self._write, key, self._values.get(key, _UNSET), value)

    def __delitem__(self, key: Hashable) -> None:
        self._journal.set(self._write, key, self._values[key], _UNSET)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Store {self._values!r}>"
