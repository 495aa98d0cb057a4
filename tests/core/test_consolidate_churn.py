"""Fragmented clusters under churn, where moves are common: each task comes back to its room."""

import json
import random

import attrs
import pytest

from batchsched import (
    Cluster,
    ClusterResourceInfo,
    Config,
    JobInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskAntiAffinity,
    TaskInfo,
    TaskPhase,
    Topology,
    check_invariants,
)
from tests.core.scenes import GPU, node

LICENCE, LICENCES = "example.com/seat", 4
RACKS = {"name": "network-topology-aware", "arguments": {"hypernode.labels": ["rack"]}}
CONFIGS = [
    Config.preset("production").without_plugin("network-topology-aware").with_plugin(RACKS),
    Config.preset("preemptive")
    .with_actions("enqueue, allocate, consolidate, backfill")
    .without_plugin("proportion")
    .with_plugin(RACKS),
]


def random_job(dice, name, now):
    size, gpus = dice.choice(
        [(1, 1), (1, 1), (1, 2), (1, 3), (2, 1), (3, 2), (1, 6), (1, 8), (2, 8)]
    )
    job = JobInfo(
        name,
        queue=dice.choice("xy"),
        priority=dice.choice([0, 0, 0, 1]),
        min_available=dice.choice([size, size, 1]),
        topology=dice.choice([None, None, Topology("rack")]),
        created=now,
    )
    requests = Resource({GPU: gpus, LICENCE: int(dice.random() < 0.15)})
    apart = [TaskAntiAffinity({"job": name})] * (dice.random() < 0.2)
    common = {"job": name, "uid": "0", "labels": {"job": name}, "constraints": apart}
    return [job, *(TaskInfo(f"{name}-{i}", requests, **common) for i in range(size))]


def play(config, seed, cycles):
    """Returns how many tasks moved."""
    dice, nodes = random.Random(seed), range(random.Random(seed).choice([4, 6, 20]))
    objects = [node(f"n{i}", 8, labels={"rack": f"r{i // 2}"}) for i in nodes]
    cluster = Cluster([*objects, *map(QueueInfo, "xy"), ClusterResourceInfo(LICENCE, LICENCES)])
    scheduler, leaving, promised, moved = Scheduler(cluster, config), {}, set(), 0
    for now in range(2 * cycles):
        for name in [name for name, end in leaving.items() if end <= now]:
            if (task := cluster.tasks.get(name)) is not None:
                again = {"uid": str(now), "node": None, "phase": TaskPhase.ACTIVE}
                cluster.apply(attrs.evolve(task.info, **again))
            del leaving[name]
        if now < cycles:
            churn(dice, cluster, now, len(nodes))
        twin = Scheduler.restore(json.loads(json.dumps(scheduler.snapshot()))) if promised else None
        result = scheduler.run_cycle(now=now)
        if twin is not None:
            theirs = twin.run_cycle(now=now)
            assert (theirs.binds, theirs.evictions) == (result.binds, result.evictions)
        for bind in result.binds:
            cluster.apply(attrs.evolve(cluster.tasks[bind.task].info, node=bind.node))
            promised.discard(bind.task)
        for eviction in result.evictions:
            task = cluster.tasks[eviction.task]
            cluster.apply(attrs.evolve(task.info, phase=TaskPhase.TERMINATING))
            leaving[task.name] = now + dice.randint(1, 3)
            if eviction.cause.startswith("moved"):
                promised.add(task.name)
                moved += 1
        promised &= cluster.tasks.keys()
        for name in promised if "preempt" not in config.actions else ():
            task = cluster.tasks[name]  # nobody could take its room, so it waits only for its gang
            members = task.job.tasks  # an elastic job's room may go to an equal task
            if len(members) == task.job.info.min_available and leaving.keys().isdisjoint(members):
                assert task.status != "pending"
        check_invariants(cluster)
        on_nodes = [task.info for task in cluster.tasks.values() if task.info.node]
        assert sum(info.requests[LICENCE] for info in on_nodes) <= LICENCES
        assert all(it.idle[GPU] >= 0 for it in cluster.nodes.values())
        if now >= cycles and not (leaving or result.binds or result.pipelined):
            assert not any(it.pipelined for it in cluster.nodes.values())
            return moved
    raise AssertionError("the cluster does not come to rest")


def churn(dice, cluster, now, nodes):
    for job in sorted(cluster.jobs):
        if dice.random() < 0.12:
            for task in list(cluster.jobs[job].tasks):
                cluster.remove(TaskInfo, task)
            cluster.remove(JobInfo, job)
    for i in range(dice.randint(0, nodes // 2)):
        for info in random_job(dice, f"j{now}x{i}", now):
            cluster.apply(info)


@pytest.mark.parametrize("config", CONFIGS, ids=["production", "moves-only"])
def test_moved_tasks_come_back_to_their_room(config):
    assert sum(play(config, seed, 25) for seed in range(4)) >= 10
