"""Checks of arguments. Some calls take a scheduler and others a cluster: easily mixed up."""

from batchsched.cluster import Cluster
from batchsched.errors import InputError
from batchsched.scheduler import Scheduler


def check_scheduler(scheduler: object) -> None:
    if not isinstance(scheduler, Scheduler):
        problem = f"expected a Scheduler, such as Scheduler(cluster), got {scheduler!r:.60}"
        raise InputError(problem, field="scheduler")


def check_cluster(cluster: object) -> None:
    if not isinstance(cluster, Cluster):
        problem = f"expected a Cluster, such as scheduler.cluster, got {cluster!r:.60}"
        raise InputError(problem, field="cluster")


def check_text(field: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"expected text, got {value!r:.60}", field=field)
