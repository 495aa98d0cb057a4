"""What a cycle decided."""

from collections.abc import Sequence

import attrs

from batchsched.cluster import Bind, Eviction, Nomination


@attrs.frozen(kw_only=True)
class Refused:
    """A job's statement that events overtook while it was planned. None of it took effect."""

    job: str
    tasks: Sequence[str]
    reason: str


@attrs.frozen(kw_only=True)
class CycleResult:
    """The decisions of one cycle. The books assume them until the host reports or refuses.

    Attributes:
        binds: Tasks to start, in the order decided.
        pipelined: Every task that room is held for, new or not, by name.
        evictions: Tasks to stop.
        refused: Statements that were dropped.
        wake_at: When time alone may change an outcome. Run a cycle then, and after any event.
    """

    binds: Sequence[Bind] = ()
    pipelined: Sequence[Nomination] = ()
    evictions: Sequence[Eviction] = ()
    refused: Sequence[Refused] = ()
    wake_at: float | None = None
