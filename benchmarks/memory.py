"""What a long-lived cluster and its scheduler hold, the host's Info values included."""

from batchsched import check_invariants

from .host import Host
from .measure import held_bytes, tracing
from .settings import node_count
from .workloads import build


class Holding:
    """`mixed`, after its first cycle."""

    unit = "bytes"

    def track_held(self) -> int:
        with tracing():
            host = Host(build("mixed", node_count()))
            host.idle()
            return held_bytes()


class Churn:
    """Memory after 100,000 cycles that each replace a task of `mixed`, over that after 50,000.

    The first half replaces every task that was running, so 1.0 is flat.
    """

    unit = "ratio"
    timeout = 7200

    def track_growth(self) -> float:
        nodes = node_count()
        held = []
        with tracing():
            host = Host(build("mixed", nodes))
            for _ in range(2):
                for _ in range(10 * nodes):
                    host.replace_task()
                held.append(held_bytes())
        check_invariants(host.cluster)
        return held[1] / held[0]
