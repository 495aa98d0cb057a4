"""Watching a dry cycle as it runs."""

from typing import Protocol

from batchsched.cluster import Job
from batchsched.framework.extension.plugin import Action
from batchsched.framework.extension.session import Session


class StopCycle(Exception):
    """An observer has seen enough. What was decided so far stays in the books."""


class Observer(Protocol):
    def before_cycle(self, session: Session) -> None: ...

    def before_action(self, session: Session, name: str, action: Action) -> None: ...

    def before_statement(self, job: Job) -> None: ...
