"""What a simulation writes down as it goes. Every metric and figure is derived from this."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import attrs

SHORT_JOB = 10
"""Bounded slowdown treats a job as at least this many seconds long."""


class JobRecord(NamedTuple):
    """What became of one job. Read it by field name: fields may be added.

    Attributes:
        state: "finished", "running", "waiting" or "gave up".
        size: The GPUs that it asks for in all, or the cores if the workload uses no GPUs.
        started: When it first had all the tasks that it needs.
        wait: From submission to `started`.
        completion_time: From submission to `finished`.
        bounded_slowdown: max(1, completion_time / max(10, duration)).
        evictions: How many of its tasks were evicted.
        failures: How many of its tasks died with a node or GPU.
        lost_to_evictions: The work that it had to do again, as size times seconds.
        nodes: Where it last ran.
        queued: All the time that it waited so far, after interruptions too.
    """

    name: str
    queue: str
    state: str
    tasks: int
    size: float
    duration: float | None
    estimate: float | None
    submitted: float
    started: float | None
    finished: float | None
    wait: float | None
    completion_time: float | None
    bounded_slowdown: float | None
    evictions: int
    failures: int
    lost_to_evictions: float
    lost_to_failures: float
    nodes: tuple[str, ...]
    queued: float | None = None
    user: str = ""


class Span(NamedTuple):
    """A time during which a task held room on `node`, or a job waited for room."""

    queue: str
    node: str
    start: float
    end: float
    size: float
    cpu: float = 0


@attrs.define
class History:
    """`capacity` is each node's size, in the `unit` that jobs are measured in too."""

    unit: str
    capacity: Mapping[str, float]
    cores: float
    start: float
    end: float
    jobs: list[JobRecord] = attrs.Factory(list)
    residents: list[JobRecord] = attrs.Factory(list)
    held: list[Span] = attrs.Factory(list)
    waited: list[Span] = attrs.Factory(list)

    def copy(self) -> "History":
        return History(*map(copy.copy, attrs.astuple(self, recurse=False)))

    @property
    def queues(self) -> list[str]:
        return sorted({job.queue for job in (*self.jobs, *self.residents)})
