"""What a cycle decided."""

from collections.abc import Mapping, Sequence

import attrs

from batchsched.cluster import Bind, Eviction, Nomination
from batchsched.model import JobPhase
from batchsched.model.frozen import EMPTY
from batchsched.model.growing import Growing


@attrs.frozen(kw_only=True)
class Overtaken(Growing):
    """A job's statement that events overtook while it was planned. None of it took effect."""

    job: str
    tasks: Sequence[str]
    reason: str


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
    """

    binds: Sequence[Bind] = ()
    pipelined: Sequence[Nomination] = ()
    evictions: Sequence[Eviction] = ()
    refused: Sequence[Overtaken] = ()
    phases: Mapping[str, JobPhase] = EMPTY
    wake_at: float | None = None
