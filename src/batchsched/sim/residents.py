"""The jobs that a cluster holds when a simulation starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from batchsched.model import Info, JobInfo, TaskInfo, TaskPhase
from batchsched.sim.run import Run

OTHER_SCHEDULERS = "(other schedulers)"
_TIMES = ("created", "started")


def rebased(objects: Sequence[Info], start: float) -> list[Info]:
    """Move a dump's clock back, so that the last thing in it happened at `start`."""
    times = [
        {field: time for field in _TIMES if (time := getattr(info, field, None)) is not None}
        for info in objects
    ]
    lead = max((time for known in times for time in known.values()), default=start) - start
    if lead <= 0:
        return list(objects)
    return [
        attrs.evolve(info, **{field: time - lead for field, time in known.items()})
        for info, known in zip(objects, times, strict=True)
    ]


def resident_runs(objects: Sequence[Info], start: float, duration: float | None) -> Iterator[Run]:
    """A run for each job with an unfinished task. `duration` serves those with no estimate."""
    jobs = {info.name: info for info in objects if isinstance(info, JobInfo)}
    groups: dict[tuple[str, bool], list[TaskInfo]] = defaultdict(list)
    for task in {info.name: info for info in objects if isinstance(info, TaskInfo)}.values():
        groups[task.job or task.name, task.job is None].append(task)
    for (name, alone), members in sorted(groups.items()):
        job = None if alone else jobs.get(name)
        tasks = {task.name: task for task in members if _is_live(task)}
        if not tasks:
            continue
        succeeded = sum(task.phase is TaskPhase.SUCCEEDED for task in members)
        queue = job.queue if job else members[0].queue
        placed = [task for task in tasks.values() if task.node]
        length = duration
        if job and job.estimate is not None:
            began = max((t.started for t in placed if t.started is not None), default=start)
            length = max(0, job.estimate - (start - began))
        yield Run(
            name=name,
            queue=queue if any(task.managed for task in members) else OTHER_SCHEDULERS,
            job=job,
            tasks=tasks,
            minimum=max(1, job.min_available - succeeded) if job else 1,
            submitted=start,
            duration=length,
            resident=bool(placed),
        )


def _is_live(task: TaskInfo) -> bool:
    if task.phase in (TaskPhase.SUCCEEDED, TaskPhase.FAILED):
        return False
    return task.node is not None or (task.managed and task.phase is TaskPhase.ACTIVE)
