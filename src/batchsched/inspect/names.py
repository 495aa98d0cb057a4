"""Names as people type them."""

from collections.abc import Collection

from batchsched.cluster import Cluster
from batchsched.errors import InputError, NotFoundError
from batchsched.framework.explanation.names import not_found
from batchsched.inspect.validation import check_cluster

_LISTED = 5


def find(cluster: Cluster, name: str) -> str:
    """The full name of the job or task that `name` stands for.

    The namespace may be left out, and a unique prefix is enough. A prefix that fits only one job
    and its tasks stands for the job. Raises `NotFoundError` with the nearest or the rival names.
    """
    check_cluster(cluster)
    if not isinstance(name, str):
        raise InputError(f"expected a name, got {name!r:.60}", field="name")
    jobs, tasks = cluster.jobs, cluster.tasks
    found = _matches(name, [*jobs, *tasks])
    if len(found) > 1:
        owners = {job.name if (job := it in tasks and tasks[it].job) else it for it in found}
        found = sorted(owners) if all(it in jobs or it in tasks for it in owners) else found
        if len(owners) == 1 and found[0] not in jobs:
            return found[0]  # their job is missing, so they all wait for the same reason
    return _only("job or task", name, found, [*jobs, *tasks])


def resolve(kind: str, name: str, known: Collection[str]) -> str:
    """As `find`, among the names of one kind."""
    return _only(kind, name, _matches(name, known), known)


def _matches(name: str, known: Collection[str]) -> list[str]:
    if name in known:
        return [name]
    local = {it: it.rpartition("/")[2] for it in known} if name else {}
    exact = [it for it, short in local.items() if short == name]
    return sorted(
        exact or (it for it in local if it.startswith(name) or local[it].startswith(name))
    )


def _only(kind: str, name: str, found: list[str], known: Collection[str]) -> str:
    if not found:
        raise not_found(kind, name, known)
    if len(found) > 1:
        more = f" and {len(found) - _LISTED:,} more" * (len(found) > _LISTED)
        raise NotFoundError(f"{name!r} could be {', '.join(found[:_LISTED])}{more}; say which")
    return found[0]
