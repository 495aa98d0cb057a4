"""Hold a configuration, your own plugins included, to the guarantees. Needs the extra `testing`."""

from batchsched.testing.machine import clusters, events, machine_for
from batchsched.testing.runs import check_guarantees

__all__ = ["check_guarantees", "clusters", "events", "machine_for"]
