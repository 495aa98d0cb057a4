"""The built-in actions. Configurations name them; importing this package registers them."""

from batchsched.actions import allocate, backfill, easy, enqueue, fcfs, preempt, reclaim, shuffle  # noqa: F401

__all__: list[str] = []
