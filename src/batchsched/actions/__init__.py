"""The built-in actions. Configurations name them; importing this package registers them."""

from batchsched.actions import (  # noqa: F401
    allocate,
    backfill,
    consolidate,
    easy,
    enqueue,
    fcfs,
    preempt,
    rank,
    reclaim,
    shuffle,
)

__all__: list[str] = []
