"""What a commit demands of the gangs that it starts and of those that it evicts from."""

from collections.abc import Mapping, Sequence

from batchsched.cluster import Job, Task
from batchsched.cluster.status import BOUND, PIPELINED
from batchsched.cluster.task import State
from batchsched.framework.api.values import VictimUnit
from batchsched.framework.core.context import Context
from batchsched.framework.eviction.victims import Victim, is_partial_gang, unit_of


def enforce_min_available(context: Context, job: Job, placed: Mapping[Task, State]) -> bool:
    """Whether the gang has a place with these new tasks. Those that must wait are nominated."""
    if not context.starts_whole(job):
        return True
    if job._subgroups:
        groups = [(task, task.subgroup) for task in placed if task.subgroup]
        if any(group.counts.placed < group.policy.size for _, group in groups):
            return False
        for task, group in groups:
            if group.counts.ready < group.policy.size:
                _nominate(context, task, placed[task])
    if job.reaches_minimum():
        return True
    for task, before in placed.items():
        _nominate(context, task, before)
    return job.reaches_minimum("placed")


def _nominate(context: Context, task: Task, before: State) -> None:
    if task.status is BOUND:
        since = before[3] if before[0] is PIPELINED else context.journal.moment
        context.journal.restate(task, PIPELINED, since)


def spares_gangs(context: Context, victims: Sequence[Victim]) -> bool:
    """Whether each job that loses a running task keeps its minimums or goes whole."""
    stopped = {(victim.job, victim.kind, victim.forced) for victim in victims if victim.stopped}
    victim_hooks = context.hooks.victim_hooks
    for job, kind, forced in stopped:
        unit = unit_of(job, victim_hooks[kind].victim_unit)
        if is_partial_gang(job, min(unit, VictimUnit.GANG) if forced else unit):
            return False
    return True
