"""A host that keeps a scheduler running, cycle after cycle."""

from collections import deque

import attrs

from batchsched import CycleResult
from batchsched.model import NodeAffinity, Resource, Selector, TaskInfo

from .workloads import NOW, Outcome, Workload
from .workloads.draft import GPU, HOSTNAME


class Host:
    """Runs a workload's first cycle, then replaces running tasks: those with a GPU, or without."""

    def __init__(self, workload: Workload, *, gpu: bool = False) -> None:
        self.scheduler = workload.scheduler()
        self.cluster = self.scheduler.cluster
        self._now = NOW
        self._gpu = gpu
        self._running = deque(
            info.name
            for info in workload.objects
            if isinstance(info, TaskInfo) and info.node and (GPU in info.requests) == gpu
        )
        self._arrivals = 0
        result = self.scheduler.run_cycle(now=self._now)
        workload.check(self.cluster, result)
        self._confirm(result)

    def idle(self) -> CycleResult:
        """Run a cycle when nothing has changed."""
        return self._cycle(Outcome())

    def replace_task(self) -> CycleResult:
        """End the oldest running task, submit a small one of a new shape, and see it bound."""
        ended = self.cluster.tasks[self._running.popleft()].info
        self._arrivals += 1
        requests = Resource(cpu=1, memory=2**30 + self._arrivals)
        constraints = []
        if self._gpu:
            # It goes where the GPU was freed, or freed GPUs would add up to room for a gang.
            requests += Resource({GPU: 1})
            constraints.append(NodeAffinity(Selector({HOSTNAME: str(ended.node)})))
        name = f"arrival-{self._arrivals}"
        self._running.append(name)
        self.cluster.remove(TaskInfo, ended.name)
        self.cluster.apply(TaskInfo(name, requests, constraints=constraints))
        return self._cycle(Outcome(binds=1))

    def _cycle(self, expected: Outcome) -> CycleResult:
        self._now += 1
        result = self.scheduler.run_cycle(now=self._now)
        expected.check(result)
        self._confirm(result)
        return result

    def _confirm(self, result: CycleResult) -> None:
        for bind in result.binds:
            self.cluster.apply(attrs.evolve(self.cluster.tasks[bind.task].info, node=bind.node))
