"""Job records in the columns of Batsim's `out_jobs.csv`, which Evalys and others read."""

import csv
import heapq
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TextIO

from batchsched.sim.history import History, JobRecord

_COLUMNS = (
    "job_id",
    "workload_name",
    "profile",
    "submission_time",
    "requested_number_of_resources",
    "requested_time",
    "success",
    "final_state",
    "starting_time",
    "execution_time",
    "finish_time",
    "waiting_time",
    "turnaround_time",
    "stretch",
    "allocated_resources",
    "consumed_energy",
    "metadata",
)
_STATES = {
    "finished": "COMPLETED_SUCCESSFULLY",
    "running": "RUNNING",
    "waiting": "SUBMITTED",
    "gave up": "REJECTED",
}


def write_jobs(file: TextIO, workload: str, history: History) -> None:
    """A resource is a node, by its position; in a cluster of one node, a core or GPU of it."""
    jobs = history.jobs
    if len(history.capacity) == 1:
        asked, resources = [math.ceil(job.size) for job in jobs], _numbered_units(jobs)
    else:
        positions = {name: index for index, name in enumerate(history.capacity)}
        asked = [job.tasks for job in jobs]
        resources = [_intervals(positions[node] for node in job.nodes) for job in jobs]
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    for job, count, held in zip(jobs, asked, resources, strict=True):
        execution = stretch = None
        if job.started is not None and job.finished is not None:
            execution = job.finished - job.started
            stretch = (job.finished - job.submitted) / execution if execution else None
        writer.writerow(
            (
                _as_text(job.name),
                _as_text(workload),
                _as_text(job.queue),
                job.submitted,
                count,
                -1 if job.estimate is None else job.estimate,
                int(job.finished is not None),
                _STATES[job.state],
                job.started,
                execution,
                job.finished,
                job.wait,
                job.completion_time,
                stretch,
                held,
                -1,
                f"evictions={job.evictions} failures={job.failures}",
            )
        )


def _as_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky else text


def _numbered_units(jobs: Sequence[JobRecord]) -> list[str]:
    """Give each job the lowest numbers that are free from its start to its finish."""
    numbered = [""] * len(jobs)
    fresh = itertools.count()
    free: list[int] = []
    busy: list[tuple[float, list[int]]] = []
    starts = sorted((job.started, i) for i, job in enumerate(jobs) if job.started is not None)
    for started, index in starts:
        while busy and busy[0][0] <= started:
            free += heapq.heappop(busy)[1]
        free.sort()
        job = jobs[index]
        count = math.ceil(job.size)
        units, free = free[:count], free[count:]
        units += itertools.islice(fresh, count - len(units))
        heapq.heappush(busy, (math.inf if job.finished is None else job.finished, units))
        numbered[index] = _intervals(units)
    return numbered


def _intervals(numbers: Iterable[int]) -> str:
    """Write 0, 1, 2, 5 as `0-2 5`."""
    runs = itertools.groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    groups = ([number for _, number in run] for _, run in runs)
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in groups)
