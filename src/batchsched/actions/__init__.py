"""The built-in actions. Configurations name them; importing this package registers them."""

from batchsched.actions import allocate, backfill, enqueue, preempt, reclaim, shuffle  # noqa: F401

__all__: list[str] = []
