"""The books' view of disruption budgets."""

from collections.abc import Hashable, Iterable, Iterator

from batchsched.model import BudgetInfo, TaskInfo


class Budget:
    """A disruption budget as the books see it. Read-only, and always current."""

    __slots__ = ("_spent", "info", "name")

    def __init__(self, info: BudgetInfo):
        self.name = info.name
        self.info = info
        self._spent: set[tuple[str, str | None]] = set()

    @property
    def remaining(self) -> int:
        """What the host allowed, less the evictions decided since."""
        return self.info.allowed - len(self._spent)

    def __repr__(self) -> str:
        return f"<Budget {self.name!r} allows {self.remaining}>"


_NONE: Iterator[Budget] = iter(())


class Budgets:
    """Budgets filed under one label that they need, so that a task finds its own quickly."""

    def __init__(self) -> None:
        self.by_name: dict[str, Budget] = {}
        self._filed: dict[tuple[str, ...], dict[str, Budget]] = {}

    def apply(self, info: BudgetInfo) -> None:
        self.remove(info.name)
        self.by_name[info.name] = budget = Budget(info)
        self._filed.setdefault(file_of(info), {})[info.name] = budget

    def remove(self, name: str) -> None:
        if budget := self.by_name.pop(name, None):
            file = file_of(budget.info)
            del self._filed[file][name]
            if not self._filed[file]:
                del self._filed[file]

    def covering(self, task: TaskInfo) -> Iterator[Budget]:
        if not self._filed:
            return _NONE
        filed = [it for file in files_of(task) for it in self._filed.get(file, {}).values()]
        return iter([budget for budget in filed if budget.info.covers(task)])

    def has_any_in(self, files: Iterable[Hashable]) -> bool:
        return not self._filed.keys().isdisjoint(files)


def files_of(task: TaskInfo) -> list[tuple[str, ...]]:
    """Where the budgets that may cover the task are filed."""
    return [(task.namespace, *label) for label in ((), *task.labels.items())]


def file_of(info: BudgetInfo) -> tuple[str, ...]:
    return (info.namespace, *min(info.selector.labels.items(), default=()))
