"""The states of a task, and what each counts for."""

import enum


class TaskStatus(enum.StrEnum):
    """What a task is doing, as far as the host has said or a cycle has decided."""

    PENDING = "pending"
    GATED = "gated"
    """Waiting, but not to be placed yet."""
    PIPELINED = "pipelined"
    """Nominated to a node, which holds room for it."""
    BOUND = "bound"
    TERMINATING = "terminating"
    """On its way out: its room may be promised to others."""
    STUCK = "stuck"
    """Occupies its node with no end in sight: out of contact, or terminating for too long."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ABSENT = "absent"
    """Takes no part: removed, withdrawn before it had a node, or another scheduler's to place."""


PENDING, GATED, PIPELINED, BOUND, TERMINATING, STUCK, SUCCEEDED, FAILED, ABSENT = TaskStatus

OCCUPYING = frozenset({BOUND, TERMINATING, STUCK})
ON_NODE = OCCUPYING | {PIPELINED}
ALLOCATED = frozenset({BOUND, PIPELINED})
REQUESTED = ALLOCATED | {PENDING, GATED}

COUNTED = {
    "pending": frozenset({PENDING}),
    "bound": frozenset({BOUND}),
    "ready": frozenset({BOUND, SUCCEEDED}),
    "placed": frozenset({BOUND, SUCCEEDED, PIPELINED}),
    "valid": REQUESTED | {SUCCEEDED},
    "started": frozenset({BOUND, TERMINATING, SUCCEEDED, FAILED}),
    "finished": frozenset({SUCCEEDED, FAILED}),
}

Shift = tuple[int, ...]

SHIFTS: dict[TaskStatus, dict[TaskStatus, tuple[Shift, int, int]]] = {
    old: {
        new: (
            tuple((new in counted) - (old in counted) for counted in COUNTED.values()),
            (new in ALLOCATED) - (old in ALLOCATED),
            (new in REQUESTED) - (old in REQUESTED),
        )
        for new in TaskStatus
    }
    for old in TaskStatus
}
"""What a change of status does to the `Counts`, to what is allocated and to what is requested."""


class Counts:
    """How many tasks of a job, role or subgroup are in which state.

    Attributes:
        pending: Waiting, and free to be placed.
        bound: Holding a node.
        ready: Bound or succeeded.
        placed: Ready or pipelined.
        valid: Placed, pending or gated.
        started: Bound, terminating or finished.
        finished: Succeeded or failed.
    """

    __slots__ = ("bound", "finished", "pending", "placed", "ready", "started", "valid")

    def __init__(self) -> None:
        self.pending = self.bound = self.ready = self.placed = 0
        self.valid = self.started = self.finished = 0

    @property
    def pipelined(self) -> int:
        """Nominated to a node."""
        return self.placed - self.ready

    def _shift(self, by: Shift) -> None:
        pending, bound, ready, placed, valid, started, finished = by
        self.pending += pending
        self.bound += bound
        self.ready += ready
        self.placed += placed
        self.valid += valid
        self.started += started
        self.finished += finished

    def __repr__(self) -> str:
        return f"Counts({', '.join(f'{name}={getattr(self, name)}' for name in COUNTED)})"
