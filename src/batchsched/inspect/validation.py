"""Checks of arguments. Some calls take a scheduler and others a cluster: easily mixed up."""

from collections.abc import Iterable

from batchsched.cluster import Cluster
from batchsched.errors import InputError
from batchsched.model import Info
from batchsched.scheduler import Scheduler


def check_scheduler(scheduler: object) -> None:
    if not isinstance(scheduler, Scheduler):
        problem = f"expected a Scheduler, such as Scheduler(cluster), got {scheduler!r:.60}"
        raise InputError(problem, field="scheduler")


def check_cluster(cluster: object) -> None:
    if not isinstance(cluster, Cluster):
        problem = f"expected a Cluster, such as scheduler.cluster, got {cluster!r:.60}"
        raise InputError(problem, field="cluster")


def listed_objects(field: str, objects: Iterable[Info]) -> list[Info]:
    if isinstance(objects, str) or not isinstance(objects, Iterable):
        raise InputError(f"expected a list, such as dump.objects, got {objects!r:.60}", field=field)
    listed = list(objects)
    for info in listed:
        if not isinstance(info, Info):
            raise InputError(f"expected a value such as a NodeInfo, got {info!r:.60}", field=field)
    return listed


def check_text(field: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"expected text, got {value!r:.60}", field=field)
