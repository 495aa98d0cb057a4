"""One job's state between its arrival and its end."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from batchsched.formats.traces import Submission
from batchsched.model import CardShare, JobInfo, TaskInfo
from batchsched.model.frozen import FrozenMap
from batchsched.sim.history import SHORT_JOB, JobRecord


class Hold(NamedTuple):
    node: str
    cards: Sequence[CardShare]
    since: float
    size: float
    until: float | None = None


@attrs.define(kw_only=True)
class Run:
    """It makes progress while `minimum` of its `tasks` are `placed`."""

    name: str
    queue: str
    job: JobInfo | None
    tasks: dict[str, TaskInfo]
    minimum: int
    submitted: float
    duration: float | None
    submission: Submission | None = None
    resident: bool = False
    size: float = 0
    saved: float = 0
    started: float | None = None
    running: bool = False
    since: float = 0
    """When it last began to run or to wait."""
    queued: float = 0
    speed: float = 1
    done: float = 0
    """The work of this attempt up to `paced_at`, from when it goes on at `speed`."""
    paced_at: float = 0
    attempt: int = 0
    """Counts the times that its planned finish became void."""
    placed: dict[str, Hold] = attrs.Factory(dict)
    leaving: dict[str, Hold] = attrs.Factory(dict)
    nodes: tuple[str, ...] = ()
    evictions: int = 0
    failures: int = 0
    lost_to_evictions: float = 0
    lost_to_failures: float = 0

    @classmethod
    def of(
        cls, submission: Submission, submitted: float, created: float, checkpoint: float | None
    ) -> "Run":
        name, minimum = submission.name, submission.min_tasks or submission.tasks
        job = JobInfo(
            name,
            queue=submission.queue,
            min_available=minimum,
            priority=submission.priority,
            created=created,
            estimate=submission.estimate,
            checkpoint=checkpoint,
            preemptable=submission.preemptable,
            topology=submission.topology,
            labels=_with_user(submission.labels, submission.user),
        )
        tasks = [
            TaskInfo(
                f"{name}-{index}",
                submission.requests,
                job=name,
                uid="0",
                created=created,
                card_requests=submission.card_requests,
                constraints=submission.constraints,
                labels=submission.labels,
            )
            for index in range(submission.tasks)
        ]
        return cls(
            name=name,
            queue=submission.queue,
            job=job,
            tasks={task.name: task for task in tasks},
            minimum=minimum,
            submitted=submitted,
            submission=submission,
            duration=submission.duration,
        )

    def copy(self) -> "Run":
        return attrs.evolve(
            self, tasks=dict(self.tasks), placed=dict(self.placed), leaving=dict(self.leaving)
        )

    def progress(self, now: float) -> float:
        """The seconds of its duration that it has got through in this attempt."""
        return self.done + max(now - self.paced_at, 0) * self.speed

    def record(self, state: str, now: float) -> JobRecord:
        finished = completion_time = slowdown = None
        if state == "finished":
            finished, completion_time = now, now - self.submitted
            slowdown = max(1, completion_time / max(SHORT_JOB, self.duration or 0))
        return JobRecord(
            name=self.name,
            queue=self.queue,
            state=state,
            tasks=len(self.tasks),
            size=self.size,
            duration=self.duration,
            estimate=self.job.estimate if self.job else None,
            submitted=self.submitted,
            started=self.started,
            finished=finished,
            wait=None if self.started is None else self.started - self.submitted,
            completion_time=completion_time,
            bounded_slowdown=slowdown,
            evictions=self.evictions,
            failures=self.failures,
            lost_to_evictions=self.lost_to_evictions,
            lost_to_failures=self.lost_to_failures,
            nodes=self.nodes,
            queued=self.queued + (now - self.since if state == "waiting" else 0),
            user=self.submission.user if self.submission else "",
        )


@functools.lru_cache(maxsize=1024)
def _with_user(labels: Mapping[str, str], user: str) -> Mapping[str, str]:
    return FrozenMap({"user": user, **labels}) if user else labels
