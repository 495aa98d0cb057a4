"""Short ways to set up a cluster and to read what happened to it."""

import attrs

from batchsched import Cluster, Config, JobInfo, NodeInfo, Resource, Scheduler, TaskInfo

GPU = "nvidia.com/gpu"
PREEMPTIVE = Config.preset("preemptive")


def node(name, gpus, **fields):
    return NodeInfo(name, Resource({"cpu": 64, GPU: gpus}), **fields)


OUT_OF_REACH = node("cordoned", 99, unschedulable=True)
"""It lifts a queue's share, which would otherwise hold a task back before the nodes do."""


def task(name, gpus=1, **fields):
    return TaskInfo(name, Resource({GPU: gpus}), **fields)


def gang(name, size, gpus=1, *, on=None, **fields):
    """A job that needs all its tasks, which are waiting or run `on` these nodes."""
    nodes = on or [None] * size
    tasks = [task(f"{name}-{i}", gpus, job=name, node=nodes[i]) for i in range(size)]
    return [JobInfo(name, **{"min_available": size, **fields}), *tasks]


def scene(*objects, config=None):
    """A cluster of these objects and lists of objects, and its scheduler."""
    cluster = Cluster()
    apply(cluster, *objects)
    return cluster, Scheduler(cluster, config)


def apply(cluster, *objects):
    for item in objects:
        for info in item if isinstance(item, list) else [item]:
            cluster.apply(info)


def report(cluster, name, **changes):
    """The host says what it said of the task before, but for `changes`."""
    cluster.apply(attrs.evolve(cluster.tasks[name].info, **changes))


def finish_evictions(cluster, result):
    for eviction in result.evictions:
        cluster.remove(TaskInfo, eviction.task, uid=eviction.uid)


def where(decisions):
    return {it.task: it.node for it in decisions}


def books(cluster):
    """Everything that the views show, as plain values."""
    return {
        "tasks": {n: (t.info, t.status, t.node, t.cards) for n, t in cluster.tasks.items()},
        "nodes": {
            name: (it.info, it.used, it.idle, it.releasing, it.pipelined, sorted(it.tasks))
            for name, it in cluster.nodes.items()
        },
        "jobs": {
            name: (it.info, it.phase, it.allocated, repr(it.counts), sorted(it.tasks))
            for name, it in cluster.jobs.items()
        },
        "queues": {
            name: (it.info, it.allocated, it.requested, sorted(job.name for job in it.jobs))
            for name, it in cluster.queues.items()
        },
    }
