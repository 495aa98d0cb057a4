"""The parts that workloads are assembled from."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from batchsched.model import Info, JobInfo, JobPhase, NodeInfo, QueueInfo, Resource, TaskInfo

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
MACHINE = Resource({"cpu": 96, "memory": "768Gi", GPU: 8, "pods": 110})
ONE_GPU = Resource({"cpu": 8, "memory": "64Gi", GPU: 1})
SMALL = Resource(cpu=2, memory="8Gi")
POOLS = 4
ZONES = 5
RACK_SIZE = 20
NOW = 1e6
"""When the first cycle runs: after every job was created."""


class Draft:
    """A workload's objects so far.

    There are `size` nodes. The waiting work is what suits a cluster of `demand` nodes, so that
    the two can grow apart.
    """

    def __init__(self, size: int, demand: int, seed: int) -> None:
        self.size = size
        self.demand = demand
        self.random = random.Random(seed)
        self.objects: list[Info] = []
        self.waiting = 0
        self._jobs = 0

    def add_nodes(self, allocatable: Resource = MACHINE, **fields: Any) -> list[str]:
        """Add the nodes, labelled with their pool, zone and rack, and return their names."""
        names = [f"node-{index:05}" for index in range(self.size)]
        for index, name in enumerate(names):
            labels = {
                HOSTNAME: name,
                "pool": f"pool-{index % POOLS}",
                "zone": f"zone-{index * ZONES // self.size}",
                "rack": f"rack-{index // RACK_SIZE}",
            }
            self.objects.append(NodeInfo(name, allocatable, labels=labels, **fields))
        return names

    def add_queues(self, count: int) -> list[str]:
        """Add queues of unequal weights, and return their names."""
        queues = [QueueInfo(f"queue-{index}", weight=index % 3 + 1) for index in range(count)]
        self.objects += queues
        return [queue.name for queue in queues]

    def add_running(self, node: str, requests: Sequence[Resource], **fields: Any) -> None:
        """Add a job that runs on `node`, and can go on with any one of its tasks."""
        job = self._add_job(phase=JobPhase.RUNNING, **fields)
        self._add_tasks(job, requests, node=node, started=job.created)

    def add_waiting(
        self, requests: Sequence[Resource], each: dict[str, Any] | None = None, **fields: Any
    ) -> None:
        """Add a gang, whose tasks all have the fields in `each`."""
        job = self._add_job(**{"min_available": len(requests), **fields})
        self._add_tasks(job, requests, **(each or {}))
        self.waiting += len(requests)

    def gang_sizes(self, choices: Sequence[int], total: int) -> Iterator[int]:
        """Sizes drawn from `choices`, the last cut short so that they add up to `total`."""
        while total:
            size = min(self.random.choice(choices), total)
            total -= size
            yield size

    def _add_job(self, **fields: Any) -> JobInfo:
        job = JobInfo(f"job-{self._jobs}", created=self._jobs, **fields)
        self._jobs += 1
        self.objects.append(job)
        return job

    def _add_tasks(self, job: JobInfo, requests: Sequence[Resource], **fields: Any) -> None:
        fields |= {"job": job.name, "priority": job.priority, "created": job.created}
        self.objects += [
            TaskInfo(f"{job.name}-{index}", request, **fields)
            for index, request in enumerate(requests)
        ]
