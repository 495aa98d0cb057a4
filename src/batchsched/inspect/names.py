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
    and its tasks stands for the job, as does the name of their `owner`.
    Raises `NotFoundError` with the nearest or the rival names.
    """
    check_cluster(cluster)
    if not isinstance(name, str):
        raise InputError(f"expected a name, got {name!r:.60}", field="name")
    jobs, tasks = cluster.jobs, cluster.tasks
    found = _matches(name, [*jobs, *tasks])
    if not any(name in (match, match.rpartition("/")[2]) for match in found):
        found = _jobs_of_workload(cluster, name) or found
    if len(found) > 1:
        owners = {
            job.name if (job := match in tasks and tasks[match].job) else match for match in found
        }
        found = (
            sorted(owners) if all(owner in jobs or owner in tasks for owner in owners) else found
        )
        if len(owners) == 1 and found[0] not in jobs:
            return found[0]  # their job is missing, so they all wait for the same reason
    return _only("job or task", name, found, [*jobs, *tasks])


def _jobs_of_workload(cluster: Cluster, name: str) -> list[str]:
    """A controller names a job after its workload's uid, which nobody types."""
    return sorted(
        {
            task.job.name
            for task in cluster.tasks.values()
            if task.job and (owner := (task.info.owner or "").partition("/")[2])
            if name in (owner, f"{task.info.namespace}/{owner}")
        }
    )


def resolve(kind: str, name: str, known: Collection[str]) -> str:
    """As `find`, among the names of one kind."""
    return _only(kind, name, _matches(name, known), known)


def _matches(name: str, known: Collection[str]) -> list[str]:
    if name in known:
        return [name]
    local = {full: full.rpartition("/")[2] for full in known} if name else {}
    exact = [full for full, short in local.items() if short == name]
    return sorted(
        exact or (full for full in local if full.startswith(name) or local[full].startswith(name))
    )


def _only(kind: str, name: str, found: list[str], known: Collection[str]) -> str:
    if not found:
        raise not_found(kind, name, known)
    if len(found) > 1:
        more = f" and {len(found) - _LISTED:,} more" * (len(found) > _LISTED)
        raise NotFoundError(f"{name!r} could be {', '.join(found[:_LISTED])}{more}; say which")
    return found[0]
