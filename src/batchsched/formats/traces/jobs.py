"""Tables of jobs: batchsched's own columns, and those of Alibaba's openb trace."""

from collections.abc import Sequence

import attrs

from batchsched.formats.traces.table import Layout, Row, Table
from batchsched.formats.traces.workload import GPU, Submission, Workload
from batchsched.model import CardRequest, Resource
from batchsched.model.info import DEFAULT_QUEUE
from batchsched.model.resource import CPU, MEMORY

_MIB = 2**20
_SPREADSHEET_DAYS = range(36_500, 55_000)  # the years 2000 to 2050

_OWN = Layout(
    required=("job", "submit", "duration"),
    optional=("tasks", CPU, MEMORY, "gpus", "gpu_models", "queue", "priority", "estimate"),
    aliases={
        "name": "job",
        "job_id": "job",
        "submit_time": "submit",
        "run_time": "duration",
        "runtime": "duration",
        "cpus": CPU,
        "mem": MEMORY,
        "gpu": "gpus",
        "gpu_model": "gpu_models",
    },
)
_OPENB = Layout(
    required=("name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"),
    optional=("gpu_milli", "gpu_spec", "scheduled_time", "qos", "pod_phase"),
)


def read_jobs(text: str, source: str, *, cards: bool) -> Workload:
    """Whole GPUs become card requests if `cards`, or if any job needs a part or a model.

    One pool of GPUs must be asked for in one way, or two jobs could hold the same device.
    """
    table = Table(text, source, (_OWN, _OPENB))
    rows = list(table)
    jobs = _own_jobs(rows) if table.layout is _OWN else [_openb_job(row) for row in rows]
    lines: dict[str, int] = {}
    for row, job in zip(rows, jobs, strict=True):
        if lines.setdefault(job.name, row.line) != row.line:
            raise row.error("", f"the job {job.name!r} is also on line {lines[job.name]}")
    if cards or any(job.card_requests for job in jobs):
        jobs = [_with_whole_cards(job) for job in jobs]
    notes = table.notes
    if table.layout is _OPENB and (unrun := sum(r.number("scheduled_time") is None for r in rows)):
        notes.append(f"{unrun:,} pods were never scheduled: each runs for as long as it existed")
    if any(job.at % 1 for job in jobs) and all(int(job.at) in _SPREADSHEET_DAYS for job in jobs):
        notes.append("submit times were read as seconds, but look like a spreadsheet's day numbers")
    return Workload((), jobs, dropped=table.dropped, notes=notes)


def _own_jobs(rows: Sequence[Row]) -> list[Submission]:
    dates = [row.date("submit") for row in rows]
    for row, date in zip(rows, dates, strict=True):
        if (date is None) != (dates[0] is None):
            raise row.error("submit", "mixes dates with seconds")
    origin = min((date for date in dates if date is not None), default=0)
    return [
        _own_job(row, (row.seconds("submit") or 0) if date is None else date - origin)
        for row, date in zip(rows, dates, strict=True)
    ]


def _own_job(row: Row, at: float) -> Submission:
    gpus = row.number("gpus") or 0
    if gpus > 1 and gpus % 1:
        raise row.error("gpus", f"must be whole or below 1, got {gpus}")
    whole, card_requests = _gpu_requests(gpus, row.names("gpu_models"))
    units = row.units(CPU) | row.units(MEMORY) | whole
    if not card_requests and not any(units.values()):
        raise row.error("", "the job needs no cpu, memory or gpus")
    name, tasks = row.text("job"), row.count("tasks")
    duration, estimate = row.seconds("duration"), row.seconds("estimate")
    priority = row.count("priority", signed=True) or 0
    with row.blamed():
        return Submission(
            name,
            Resource.from_units(units),
            at=at,
            duration=duration,
            tasks=1 if tasks is None else tasks,
            queue=row.text("queue") or DEFAULT_QUEUE,
            priority=priority,
            estimate=estimate,
            card_requests=card_requests,
        )


def _openb_job(row: Row) -> Submission:
    gpus: float = row.count("num_gpu") or 0
    if gpus == 1:
        thousandths = row.count("gpu_milli")
        if thousandths is None or not 0 < thousandths <= 1000:
            raise row.error("gpu_milli", f"must be from 1 to 1000, got {row.text('gpu_milli')!r}")
        gpus = thousandths / 1000
    whole, card_requests = _gpu_requests(gpus, row.names("gpu_spec"))
    created, scheduled = row.number("creation_time") or 0, row.number("scheduled_time")
    duration = (row.number("deletion_time") or 0) - (created if scheduled is None else scheduled)
    if duration < 0:
        raise row.error("deletion_time", "is before the pod was created or scheduled")
    return Submission(
        row.text("name"),
        Resource.from_units(openb_units(row) | whole),
        at=created,
        duration=duration,
        card_requests=card_requests,
    )


def openb_units(row: Row) -> dict[str, int]:
    return {CPU: row.count("cpu_milli") or 0, MEMORY: (row.count("memory_mib") or 0) * _MIB}


def _gpu_requests(gpus: float, models: Sequence[str]) -> tuple[dict[str, int], list[CardRequest]]:
    if not gpus:
        return {}, []
    if gpus < 1:
        return {}, [CardRequest(fraction=gpus, models=models)]
    if models:
        return {}, [CardRequest(count=int(gpus), models=models)]
    return {GPU: int(gpus)}, []


def _with_whole_cards(job: Submission) -> Submission:
    if GPU not in job.requests:
        return job
    units = dict(job.requests.units)
    whole = CardRequest(count=units.pop(GPU))
    return attrs.evolve(job, requests=Resource.from_units(units), card_requests=[whole])
