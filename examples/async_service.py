"""A scheduler inside an asyncio service, with Prometheus metrics. Its jobs are only timers.

python async_service.py [--port 8000]
"""

import argparse
import asyncio
import itertools
import time

import attrs
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from batchsched import Bind, Cluster, CycleResult, NodeInfo, Resource, Scheduler, TaskInfo

GPU = "nvidia.com/gpu"


class Metrics:
    """Set by the scheduler's own thread, so that a scrape never reads the books."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ours = {"namespace": "batchsched", "registry": self.registry}
        self._seconds = Histogram("action_seconds", "Time in an action", ["action"], **ours)
        self._decisions = Counter("decisions", "Tasks decided on", ["action", "kind"], **ours)
        self._held = Gauge("queue_allocated", "What a queue holds", ["queue", "resource"], **ours)
        self._asked = Gauge("queue_requested", "Held or waiting", ["queue", "resource"], **ours)

    def record(self, cluster: Cluster, result: CycleResult) -> None:
        """Take in one cycle."""
        for action in result.actions:
            self._seconds.labels(action.name).observe(action.seconds)
            for kind in ("binds", "nominations", "evictions"):
                self._decisions.labels(action.name, kind).inc(getattr(action, kind))
        for name, queue in cluster.queues.items():
            self._held.labels(name, GPU).set(queue.allocated[GPU])
            self._asked.labels(name, GPU).set(queue.requested[GPU])


async def serve(scheduler: Scheduler, metrics: Metrics, runtime: float) -> None:
    """Run cycles until cancelled. Everything else reports through the inbox."""
    cluster = scheduler.cluster

    async def run(bind: Bind, task: TaskInfo) -> None:
        cluster.inbox.apply(attrs.evolve(task, node=bind.node))
        await asyncio.sleep(runtime)
        cluster.inbox.remove(TaskInfo, bind.task, uid=bind.uid)

    async with asyncio.TaskGroup() as running:
        while True:
            result = scheduler.run_cycle()
            metrics.record(cluster, result)
            for bind in result.binds:
                running.create_task(run(bind, cluster.tasks[bind.task].info))
            timeout = None if result.wake_at is None else result.wake_at - time.time()
            await cluster.inbox.wait_async(timeout)


async def main(port: int) -> None:
    """A task arrives every second, until interrupted."""
    cluster, metrics = Cluster([NodeInfo("n1", Resource({GPU: 8}))]), Metrics()
    start_http_server(port, addr="127.0.0.1", registry=metrics.registry)
    print(f"metrics at http://127.0.0.1:{port}/metrics")
    async with asyncio.TaskGroup() as service:
        service.create_task(serve(Scheduler(cluster), metrics, runtime=3))
        for number in itertools.count():
            cluster.inbox.apply(TaskInfo(f"task-{number}", Resource({GPU: 1 + number % 4})))
            await asyncio.sleep(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Schedule pretend tasks, and serve metrics.")
    parser.add_argument("--port", type=int, default=8000)
    asyncio.run(main(parser.parse_args().port))
