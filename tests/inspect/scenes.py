"""Small clusters in few words."""

from batchsched import Cluster, Config, JobInfo, NodeInfo, Resource, Scheduler, TaskInfo

GPU = "gpu"


def gpus(count):
    return Resource({GPU: count})


def node(name, count=8, **fields):
    return NodeInfo(name, gpus(count), **fields)


def gang(name, size, each, *, on=None, minimum=None, tasks=None, **fields):
    """A job and its tasks. They run on the node `on`, if one is given."""
    job = JobInfo(name, min_available=size if minimum is None else minimum, **fields)
    members = [
        TaskInfo(f"{name}-{i}", gpus(each), job=name, node=on, **(tasks or {})) for i in range(size)
    ]
    return [job, *members]


def scheduler_of(*objects, config="default"):
    flat = [it for entry in objects for it in (entry if isinstance(entry, list) else [entry])]
    return Scheduler(Cluster(flat), Config.preset(config) if isinstance(config, str) else config)
