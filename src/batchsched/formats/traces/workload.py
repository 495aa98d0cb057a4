"""What a simulation replays: a cluster as it starts, and the jobs that arrive."""

import graphlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from batchsched.model import CardRequest, Constraint, Info, Resource, Topology
from batchsched.model.checked import Checked
from batchsched.model.frozen import EMPTY
from batchsched.model.info import DEFAULT_QUEUE, Named

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
"""The label that names the model of a node's GPUs."""
MAX_TASKS = 1_000_000


@attrs.frozen(repr=False, kw_only=True)
class Submission(Named):
    """A job that arrives at the time `at`: `tasks` equal tasks, which run only all together.

    Attributes:
        requests: What each task needs.
        duration: How many seconds it runs once all its tasks are placed. None is for ever.
        estimate: The duration that the scheduler is told.
        patience: It gives up if it has not started so many seconds after its arrival.
        card_requests: The parts of cards that each task needs.
        min_tasks: Makes it elastic: it runs on this many tasks or more, slower than on all.
        after: The jobs that must have ended before it arrives, if that is later than `at`.
        think_time: How many seconds after the last of them it arrives.
        user: Who submitted it. The scheduler sees that as the job's label `user`.
    """

    name: str = attrs.field(kw_only=False)
    requests: Resource = attrs.field(kw_only=False)
    at: float = 0
    duration: float | None = None
    tasks: int = 1
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    estimate: float | None = None
    patience: float | None = None
    preemptable: bool = True
    card_requests: Sequence[CardRequest] = ()
    constraints: Sequence[Constraint] = ()
    topology: Topology | None = None
    labels: Mapping[str, str] = EMPTY
    min_tasks: int | None = None
    after: Sequence[str] = ()
    think_time: float = 0
    user: str = ""

    def _validate(self) -> None:
        Named._validate(self)
        self._not_negative("requests", self.requests)
        self._at_least(0, "duration", "estimate", "patience", "think_time")
        if not 1 <= self.tasks <= MAX_TASKS:
            raise self._error("tasks", f"must be from 1 to {MAX_TASKS:,}, got {self.tasks}")
        if self.min_tasks is not None and not 1 <= self.min_tasks <= self.tasks:
            problem = f"must be from 1 to its {self.tasks} tasks, got {self.min_tasks}"
            raise self._error("min_tasks", problem)
        if not self.queue:
            raise self._error("queue", "must not be empty")


@attrs.frozen(repr=False)
class Workload(Checked):
    """The `objects` that a cluster starts with, and the `jobs` that then arrive.

    A queue that a job names and `objects` lacks has default settings.

    Attributes:
        resident_duration: How many seconds a job among `objects` runs if it has no estimate.
            None is for ever.
        config: The scheduler configuration that came with a dump, for `Config.from_dict`.
        dropped: How many rows of the trace were left out, by cause.
        notes: What else its reader changed, assumed or ignored.
    """

    objects: Sequence[Info]
    jobs: Sequence[Submission] = ()
    name: str = attrs.field(default="workload", kw_only=True)
    resident_duration: float | None = attrs.field(default=None, kw_only=True)
    config: Mapping[str, Any] | None = attrs.field(default=None, kw_only=True)
    dropped: Mapping[str, int] = attrs.field(default=EMPTY, kw_only=True)
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "resident_duration")
        for name, count in Counter(job.name for job in self.jobs).items():
            if count > 1:
                raise self._error("jobs", f"{count} jobs are named {name!r}")
        if dependencies := {job.name: job.after for job in self.jobs if job.after}:
            self._check_dependencies(dependencies)

    def _check_dependencies(self, dependencies: Mapping[str, Sequence[str]]) -> None:
        names = {job.name for job in self.jobs}
        for name, after in dependencies.items():
            if unknown := [earlier for earlier in after if earlier not in names]:
                problem = f"job {name!r} comes after {unknown[0]!r}, which is not among them"
                raise self._error("jobs", problem)
        try:
            graphlib.TopologicalSorter(dependencies).prepare()
        except graphlib.CycleError as error:
            circle = ", ".join(map(repr, error.args[1][1:][:10]))
            raise self._error("jobs", f"these wait for each other: {circle}") from None

    def part(self, first: int, count: int) -> "Workload":
        """A copy with `count` consecutive jobs, from the one at the position `first`.

        They no longer wait for jobs that are left out.
        """
        if not 0 <= first < len(self.jobs) or count < 1:
            problem = f"cannot take {count} from position {first}, of {len(self.jobs):,}"
            raise self._error("jobs", problem)
        jobs = self.jobs[first : first + count]
        return attrs.evolve(self, jobs=without_lost_dependencies(jobs))

    def __repr__(self) -> str:
        return f"<Workload {self.name!r}: {len(self.objects)} objects, {len(self.jobs)} jobs>"


def without_lost_dependencies(jobs: Sequence[Submission]) -> list[Submission]:
    """The same jobs, each of which comes only after others among them."""
    names = {job.name for job in jobs}
    return [
        job
        if names.issuperset(job.after)
        else attrs.evolve(job, after=[name for name in job.after if name in names])
        for job in jobs
    ]
