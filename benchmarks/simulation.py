"""Whole simulations: two real traces, and the synthetic cluster under preemption."""

import time

from batchsched.sim import fill, read_workload, simulate, synthetic

from .settings import FULL_SIZE, node_count, trace_path

_FULL_JOBS, _FULL_NODES = 100_000, 1000


class _Once:
    number = repeat = rounds = 1
    warmup_time = 0
    timeout = 900


class Kth(_Once):
    """Reading and replaying the 28,481 jobs of the KTH SP2 log."""

    params = (["easy", "fcfs"],)
    param_names = ("policy",)

    def setup(self, policy: str) -> None:
        self.trace = trace_path("swf/KTH-SP2-1996.swf.gz")

    def time_replay(self, policy: str) -> None:
        slowdown = simulate(read_workload(self.trace), policy).metrics.mean_bounded_slowdown
        expected = {"easy": 92.577, "fcfs": 6815}[policy]
        assert abs(slowdown / expected - 1) < 0.005, slowdown


class OpenbFill(_Once):
    """Reading Alibaba's trace, and filling its GPU nodes with 130% of what they hold."""

    params = (["fgd", "leftovers"],)
    param_names = ("policy",)

    def setup(self, policy: str) -> None:
        self.pods = trace_path("openb/openb_pod_list_default.csv")
        self.nodes = trace_path("openb/openb_node_list_gpu_node.csv")

    def time_fill(self, policy: str) -> None:
        workload = fill(read_workload(self.pods, self.nodes), 1.3)
        allocation = simulate(workload, policy).metrics.gpu_allocation
        assert 0.949 < allocation <= 1, allocation


class Synthetic(_Once):
    """100,000 jobs on 1,000 nodes with preemption, scaled down along with BATCHSCHED_NODES."""

    def setup(self) -> None:
        self.jobs = _FULL_JOBS * node_count() // FULL_SIZE
        self.nodes = _FULL_NODES * node_count() // FULL_SIZE

    def time_preemptive(self) -> None:
        self._seconds(self.jobs)

    def track_ten_times_the_jobs(self) -> float:
        fewer = self._seconds(self.jobs // 10)
        return self._seconds(self.jobs) / fewer

    track_ten_times_the_jobs.unit = "ratio"

    def _seconds(self, jobs: int) -> float:
        start = time.process_time()
        metrics = simulate(synthetic(jobs, self.nodes), "preemptive").metrics
        assert metrics.finished == jobs, metrics
        return time.process_time() - start
