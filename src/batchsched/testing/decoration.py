"""Generated objects with a user's own labels on them."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from batchsched import Info, InputError, JobInfo, NodeInfo, QueueInfo, TaskInfo
from batchsched.testing.makers import Maker
from batchsched.testing.promises import Features

Decorate = Callable[[Info, random.Random], Info]
InfoT = TypeVar("InfoT", bound=Info)


def expect_decorator(decorate: object) -> None:
    if decorate is not None and not callable(decorate):
        problem = f"expected a function of an object and a Random, got {decorate!r:.60}"
        raise InputError(problem, field="decorate")


def maker_for(dice: random.Random, features: Features, decorate: Decorate | None) -> Maker:
    return Maker(dice, features) if decorate is None else _Decorating(dice, features, decorate)


class _Decorating(Maker):
    """Each object is decorated once, when it is made, so later reports about it agree."""

    def __init__(self, dice: random.Random, features: Features, decorate: Decorate):
        super().__init__(dice, features)
        self._decorate = decorate

    def node(self, name: str) -> NodeInfo:
        return self._decorated(super().node(name))

    def queue(self, name: str) -> QueueInfo:
        return self._decorated(super().queue(name))

    def loner(self, name: str, now: float) -> TaskInfo:
        return self._decorated(super().loner(name, now))

    def job(self, name: str, tasks: Sequence[TaskInfo], now: float) -> JobInfo:
        return self._decorated(super().job(name, tasks, now))

    def gang(self, name: str, now: float) -> list[JobInfo | TaskInfo]:
        made = super().gang(name, now)
        return [self._decorated(info) if isinstance(info, TaskInfo) else info for info in made]

    def _decorated(self, info: InfoT) -> InfoT:
        decorated = self._decorate(info, self.dice)
        if not isinstance(decorated, type(info)) or decorated.name != info.name:
            expected = f"a {type(info).__name__} named {info.name!r}"
            raise InputError(
                f"expected it to give {expected}, got {decorated!r:.60}", field="decorate"
            )
        return decorated
