"""A pure-Python core for batch and GPU scheduling: gangs, queues, fair share, preemption."""

from batchsched.errors import ConfigWarning

__all__ = ["ConfigWarning"]
