"""An independent copy of a cluster, with its unanswered decisions."""

from batchsched.cluster.cluster import Cluster
from batchsched.cluster.job import Job
from batchsched.cluster.task import Assumption, Moment, State


def copy_cluster(original: Cluster) -> tuple[Cluster, dict[Job, Job]]:
    """Rebuild the books from the same reports. Also returns the twin of each job."""
    cluster = Cluster(original.objects())
    old, new = original._books, cluster._books
    new.serial, new.last_cycle = old.serial, old.last_cycle
    cluster.inbox._events.extend(original.inbox._events.copy())

    def moment(of: Moment) -> Moment:
        return new.moment if of is old.moment else of

    def state(of: State) -> State:
        return (*of[:3], moment(of[3]))

    twins = {
        job: getattr(new, kind)[name]
        for kind in ("jobs", "solo_jobs", "missing_jobs")
        for name, job in getattr(old, kind).items()
    }

    def assumption(of: Assumption | None) -> Assumption | None:
        if of is None:
            return None
        return Assumption(of.serial, state(of.before), of.serves and twins.get(of.serves))

    for job, twin in twins.items():
        twin._seen, twin._refusal = moment(job._seen), job._refusal
        new.set_phase(twin, job.phase)
    for name, task in old.tasks.items():
        copy = new.tasks[name]
        if (copy.status, copy.node, copy.assignment) != (task.status, task.node, task.assignment):
            new.move(copy, task._state)
        copy._seen, copy._since = moment(task._seen), moment(task._since)
        copy._bind, copy._eviction = assumption(task._bind), assumption(task._eviction)
    for name, budget in old.budgets.by_name.items():
        new.budgets.by_name[name]._spent = set(budget._spent)
    new.changes.refused = {twins[job]: None for job in old.changes.refused if job in twins}
    new.backoffs = {twins[job]: it for job, it in old.backoffs.items() if job in twins}
    new.changes.released = old.changes.released
    return cluster, twins
