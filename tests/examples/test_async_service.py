"""The asyncio example, without its HTTP server."""

import asyncio

from batchsched import Cluster, NodeInfo, Scheduler, TaskInfo
from examples.async_service import GPU, Metrics, serve


def test_tasks_that_arrive_later_run_in_turn_and_are_counted():
    cluster, metrics = Cluster([NodeInfo("n", {GPU: 1})]), Metrics()
    value = metrics.registry.get_sample_value

    async def play():
        service = asyncio.create_task(serve(Scheduler(cluster), metrics, runtime=0))
        await asyncio.sleep(0)
        for name in "abc":
            cluster.inbox.apply(TaskInfo(name, {GPU: 1}))
        async with asyncio.timeout(60):
            while len(cluster.inbox) or cluster.tasks:
                await asyncio.sleep(0)
        service.cancel()

    asyncio.run(play())

    assert value("batchsched_decisions_total", {"action": "allocate", "kind": "binds"}) == 3
    assert value("batchsched_action_seconds_count", {"action": "allocate"}) >= 4
    assert value("batchsched_queue_allocated", {"queue": "default", "resource": GPU}) == 0
