"""What a long-lived cluster and its scheduler hold, the host's Info values included."""

import tracemalloc

from batchsched import check_invariants

from .host import Host
from .measure import held_bytes, peak_bytes, tracing
from .settings import SMALLEST_SIZE, node_count
from .shared_cluster import SharedCluster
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


class Lifetimes:
    """Peak memory from the 200,000th to the 300,000th task to end, over that of the 100,000 before.

    The cluster is small and busy. Names, labels, shapes and nodes are ever new, and the first
    100,000 tasks fill the caches, so 1.0 is flat.
    """

    unit = "ratio"
    timeout = 7200

    def track_growth(self) -> float:
        peaks = []
        with tracing():
            host = SharedCluster(SMALLEST_SIZE, evicting=False, lifetime=1, all_differ=True)
            for third in (1, 2, 3):
                tracemalloc.reset_peak()
                while host.ended < third * node_count() ** 2 // 250:
                    host.autoscale()
                    host.monitor()
                    host.cycle()
                peaks.append(peak_bytes())
        host.cycle(checked=True)
        return peaks[2] / peaks[1]
