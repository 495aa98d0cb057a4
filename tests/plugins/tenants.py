"""Short ways to write clusters of queues, and to read what was decided for them."""

from collections import Counter

import attrs

from batchsched import (
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)

GPU = "nvidia.com/gpu"
RECLAIMING = "enqueue, allocate, reclaim"


def amounts(written):
    """A number is a count of cpus."""
    return Resource(written if isinstance(written, dict) else {"cpu": written})


def node(name, size, **fields):
    return [NodeInfo(name, amounts(size), **fields)]


def queue(name, **fields):
    for key in fields.keys() & {"deserved", "capability", "guarantee"}:
        fields[key] = amounts(fields[key])
    return [QueueInfo(name, **fields)]


def job(name, queue="default", count=1, size=1, on=None, task=None, **fields):
    """A job of `count` equal tasks, which run if they are `on` a node. `task` has their fields."""
    if "min_resources" in fields:
        fields["min_resources"] = amounts(fields["min_resources"])
    tasks = [
        TaskInfo(f"{name}-{i}", amounts(size), job=name, node=on, **(task or {}))
        for i in range(count)
    ]
    return [JobInfo(name, queue=queue, **fields), *tasks]


def scheduler_for(plugins, *groups, actions="enqueue, allocate", first=("priority", "gang")):
    cluster = Cluster([info for group in groups for info in group])
    return Scheduler(cluster, Config(actions=actions, tiers=[list(first), plugins]))


def production(*groups):
    cluster = Cluster([info for group in groups for info in group])
    return Scheduler(cluster, Config.preset("production"))


def apply(scheduler, *groups):
    for group in groups:
        for info in group:
            scheduler.cluster.apply(info)


def per_job(decisions):
    return dict(Counter(it.job for it in decisions))


def settle(scheduler, most=10):
    """Run cycles, with victims coming back as new tasks, until all is quiet. Counts the victims."""
    cluster, evicted = scheduler.cluster, []
    for now in range(most):
        result = scheduler.run_cycle(now=now)
        check_invariants(cluster)
        if not result.binds and not result.evictions:
            return per_job(evicted)
        evicted += result.evictions
        for victim in result.evictions:
            info = cluster.tasks[victim.task].info
            cluster.remove(TaskInfo, victim.task)
            cluster.apply(attrs.evolve(info, node=None, uid=f"after-{now}"))
    raise AssertionError(f"still evicting after {most} cycles: {per_job(evicted)}")
