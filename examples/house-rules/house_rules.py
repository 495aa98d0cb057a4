"""A plugin and an action for batchsched. The entry points in pyproject.toml give their names."""

from collections.abc import Iterator

import attrs

from batchsched import TaskInfo, TaskStatus
from batchsched.framework import (
    Action,
    Filter,
    Job,
    Mask,
    Nodes,
    Plugin,
    Reads,
    Session,
    Tally,
    Task,
)


@attrs.frozen
class TasksByJob(Tally):
    """How many tasks each job has on a node."""

    def amounts(self, task: Task) -> list[tuple[str, int]]:
        return [(task.info.job, 1)] if task.info.job else []


@attrs.frozen
class FewerThan(Filter):
    """Passes the nodes where the job has fewer than `most` tasks."""

    job: str
    most: int

    reads = Reads.NODE_LOAD

    def passes(self, nodes: Nodes) -> Mask:
        return nodes.tally(TasksByJob(), self.job) < self.most

    @property
    def reason(self) -> str:
        return f"with {self.most} of the job's tasks already"


@attrs.frozen(kw_only=True)
class PerNode(Plugin):
    """Put at most `most` tasks of a job on one node, so that losing a node costs it little."""

    most: int = attrs.field(default=1, validator=attrs.validators.ge(1))

    def filters(self, task: TaskInfo) -> Iterator[Filter]:
        if task.job is not None:
            yield FewerThan(task.job, self.most)


@attrs.frozen(kw_only=True)
class TimeLimit(Action):
    """Evict each task that has run for `seconds`, and with it a gang that cannot spare it.

    Only critical tasks are exempt: being not preemptable keeps off other jobs, not the clock.
    List it last, so that it sees the cycle's binds and asks to be woken when their time is up.
    """

    seconds: float = attrs.field(default=86400, validator=attrs.validators.gt(0))

    def run(self, session: Session) -> None:
        for name in sorted(session.tasks):
            task = session.tasks[name]
            if task.status is not TaskStatus.BOUND or task.job is None:
                continue
            if session.has_passed(task.started + self.seconds):
                self._evict(session, task.job, task)

    def _evict(self, session: Session, job: Job, task: Task) -> None:
        if victims := session.victim_with(task, force=True):
            if any(victim.info.critical for victim in victims):
                return
            cause = f"{task.name} ran for {self.seconds:g} s"
            with session.statement(job) as statement:
                if statement.evict(*victims, cause=cause, force=True):
                    statement.commit()
