"""What a simulation replays: a cluster as it starts, and the jobs that arrive."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from batchsched.model import CardRequest, Constraint, Info, Resource, Topology
from batchsched.model.checked import Checked
from batchsched.model.frozen import EMPTY
from batchsched.model.info import DEFAULT_QUEUE, Named

GPU = "nvidia.com/gpu"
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

    def _validate(self) -> None:
        Named._validate(self)
        self._not_negative("requests", self.requests)
        self._at_least(0, "duration", "estimate", "patience")
        if not 1 <= self.tasks <= MAX_TASKS:
            raise self._error("tasks", f"must be from 1 to {MAX_TASKS:,}, got {self.tasks}")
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

    def __repr__(self) -> str:
        return f"<Workload {self.name!r}: {len(self.objects)} objects, {len(self.jobs)} jobs>"
