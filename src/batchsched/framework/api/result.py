"""What a cycle decided."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from batchsched.cluster import Bind, Eviction, Nomination
from batchsched.model import JobPhase
from batchsched.model.frozen import EMPTY
from batchsched.model.growing import Growing
from batchsched.model.plain import plain


@attrs.frozen(kw_only=True)
class Overtaken(Growing):
    """A job's statement that events overtook while it was planned. None of it took effect."""

    job: str
    tasks: Sequence[str]
    reason: str


@attrs.frozen
class ActionStats(Growing):
    """What the action `name` did in one cycle, before any late event overtook it.

    Attributes:
        seconds: The time that it took, by the wall clock.
        jobs: How many jobs it saw. Parked ones are not among them.
        binds: How many tasks it bound. `nominations` and `evictions` count likewise.
    """

    name: str
    seconds: float
    jobs: int
    binds: int = 0
    nominations: int = 0
    evictions: int = 0


@attrs.frozen(kw_only=True)
class CycleResult(Growing):
    """The decisions of one cycle. The books assume them until the host reports or refuses.

    Attributes:
        binds: Tasks to start, in the order decided.
        pipelined: Every task that room is held for, new or not, by name.
        evictions: Tasks to stop.
        refused: Statements that were dropped.
        phases: The new phase of each job whose phase changed.
        wake_at: When another cycle is due with no further event, if ever. Run one also after any
            event, and after a cycle that bound or evicted, which may have helped another job.
        actions: Figures for each action, in order. Results that differ only here are equal.
    """

    binds: Sequence[Bind] = ()
    pipelined: Sequence[Nomination] = ()
    evictions: Sequence[Eviction] = ()
    refused: Sequence[Overtaken] = ()
    phases: Mapping[str, JobPhase] = EMPTY
    wake_at: float | None = None
    actions: Sequence[ActionStats] = attrs.field(default=(), eq=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """All of it as plain JSON values, with each decision as in `Decision.to_dict`."""
        kinds = {"binds": self.binds, "pipelined": self.pipelined, "evictions": self.evictions}
        content: dict[str, Any] = plain(attrs.evolve(self, binds=(), pipelined=(), evictions=()))
        for kind, decisions in kinds.items():
            content[kind] = [decision.to_dict() for decision in decisions]
        return content
