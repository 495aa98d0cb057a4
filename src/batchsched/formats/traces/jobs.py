"""Tables of jobs: batchsched's own columns, deep-learning logs, and Alibaba's openb trace."""

import re
from collections.abc import Sequence

import attrs

from batchsched.formats.traces.sacct import SACCT, read_sacct, with_bars
from batchsched.formats.traces.splitting import Splitter
from batchsched.formats.traces.table import Layout, Row, Table, are_day_numbers
from batchsched.formats.traces.workload import GPU, Submission, Workload
from batchsched.model import CardRequest, Resource
from batchsched.model.info import DEFAULT_QUEUE
from batchsched.model.resource import CPU, MEMORY

_MIB = 2**20

_NEEDS = (CPU, MEMORY, "gpus", "num_gpu", "num_cpu")
_OWN = Layout(
    required=("job", "submit", "duration"),
    optional=(
        *_NEEDS,
        *("tasks", "min_tasks", "num_node", "gpu_models", "queue", "vc", "user", "priority"),
        *("estimate", "after", "think_time"),
    ),
    aliases={
        "name": "job",
        "job_id": "job",
        "submit_time": "submit",
        "run_time": "duration",
        "cpus": CPU,
        "mem": MEMORY,
        "gpu": "gpus",
        "gpu_model": "gpu_models",
    },
    fallbacks={
        **dict.fromkeys(("id", "job_name"), "job"),
        **dict.fromkeys(("submitted_time", "submission_time", "arrival_time", "arrival"), "submit"),
        **dict.fromkeys(("start", "start_time"), "start"),
        **dict.fromkeys(("end", "end_time"), "end"),
        **dict.fromkeys(("num_gpus", "gpu_num"), "num_gpu"),
        **dict.fromkeys(("num_cpus", "cpu_num"), "num_cpu"),
        **dict.fromkeys(("num_nodes", "node_num"), "num_node"),
    },
)
_START_AND_END = attrs.evolve(
    _OWN,
    required=("job", "submit"),
    optional=(*_OWN.optional, "duration"),
    any_of=[("start",), ("end",)],
)
_OWN_UNTIMED = attrs.evolve(
    _OWN,
    required=("job",),
    optional=(*_OWN.optional, "submit", "duration"),
    any_of=[_NEEDS],
    none_of=("submit", "duration"),
)
_OPENB_TIMES = ("creation_time", "deletion_time")
_OPENB = Layout(
    required=("name", "cpu_milli", "memory_mib", "num_gpu", *_OPENB_TIMES),
    optional=("gpu_milli", "gpu_spec", "scheduled_time", "qos", "pod_phase"),
)
_OPENB_UNTIMED = Layout(
    required=_OPENB.required[:4], optional=(*_OPENB.optional, *_OPENB_TIMES), none_of=_OPENB_TIMES
)
_LAYOUTS = (_OWN, _OPENB, SACCT, _START_AND_END, _OPENB_UNTIMED, _OWN_UNTIMED)

UNTIMED = "the table has no times: its jobs arrive at once and never end, which suits only a fill"


def read_jobs(text: str, source: str, splitter: Splitter, *, cards: bool) -> Workload:
    """Whole GPUs become card requests if `cards`, or if any job needs a part or a model.

    One pool of GPUs must be asked for in one way, or two jobs could hold the same device.
    """
    table = Table(with_bars(text), source, _LAYOUTS)
    workload = read_sacct(table, splitter) if table.layout is SACCT else _read(table, splitter)
    if cards or any(job.card_requests for job in workload.jobs):
        return attrs.evolve(workload, jobs=[_with_whole_cards(job) for job in workload.jobs])
    return workload


def _read(table: Table, splitter: Splitter) -> Workload:
    rows = list(table)
    if table.layout in (_OPENB, _OPENB_UNTIMED):
        jobs = [_openb_job(row) for row in rows]
    else:
        _settle_columns(table, rows)
        rows = [row for row in rows if _has_run(row)]
        times = [0.0] * len(rows) if table.layout is _OWN_UNTIMED else table.submit_times(rows)
        if table.layout is _START_AND_END:
            table.refuse_day_numbers(rows, times)
        jobs = [_own_job(row, at, splitter) for row, at in zip(rows, times, strict=True)]
    lines: dict[str, int] = {}
    for row, job in zip(rows, jobs, strict=True):
        if lines.setdefault(job.name, row.line) != row.line:
            raise row.error("", f"the job {job.name!r} is also on line {lines[job.name]}")
    for row, job in zip(rows, jobs, strict=True):
        if unknown := [name for name in job.after if name not in lines]:
            raise row.error("after", f"no job is named {unknown[0]!r}")
    notes = table.notes + [UNTIMED] * bool(table.layout.none_of)
    if table.layout is _OPENB and (unrun := sum(r.number("scheduled_time") is None for r in rows)):
        notes.append(f"{unrun:,} pods were never scheduled: each runs for as long as it existed")
    if are_day_numbers([job.at for job in jobs]):
        notes.append("submit times were read as seconds, but look like a spreadsheet's day numbers")
    return Workload((), jobs, dropped=table.dropped, notes=notes)


def _settle_columns(table: Table, rows: Sequence[Row]) -> None:
    """Leave out the columns that others outrank, so that the notes name them as ignored."""
    columns = table.columns
    # In the Helios and Acme logs, `queue` is the time that the job waited.
    is_log = "num_gpu" in columns and "start" in columns
    if is_log and all(re.fullmatch(r"[-\d.,]*", row.text("queue")) for row in rows):
        columns.pop("queue", None)
    outranked = {"num_gpu": "gpus", "num_cpu": CPU, "vc": "queue", "num_node": "tasks"}
    for name, better in (outranked | {"start": "duration", "end": "duration"}).items():
        if better in columns:
            columns.pop(name, None)
    if "num_gpu" not in columns and "num_cpu" not in columns:
        columns.pop("num_node", None)


def _has_run(row: Row) -> bool:
    if row.table.layout is _START_AND_END and None in (row.time("start"), row.time("end")):
        row.table.dropped["a job that never started or ended"] += 1
        return False
    if "num_gpu" in row.table.columns and not any(_needs(row)):
        row.table.dropped["a job that asks for nothing"] += 1
        return False
    return True


def _needs(row: Row) -> tuple[float, int, int]:
    """The GPUs, thousandths of cores and bytes that the row states."""
    gpus = row.number("gpus") or row.number("num_gpu") or 0
    if gpus > 1 and gpus % 1:
        column = "gpus" if "gpus" in row.table.columns else "num_gpu"
        raise row.error(column, f"must be whole or below 1, got {gpus}")
    millicores = row.units(CPU).get(CPU) or round(1000 * (row.number("num_cpu") or 0))
    return gpus, millicores, row.units(MEMORY).get(MEMORY, 0)


def _tasks(row: Row, splitter: Splitter) -> tuple[int, float, dict[str, int]]:
    """How many tasks the job has, the GPUs of each, and its other needs.

    `num_gpu` and `num_cpu` are the whole job's. Without `tasks`, so are the other amounts.
    """
    gpus, millicores, memory = _needs(row)
    tasks, columns = row.count("tasks"), row.table.columns
    units = {name: n for name, n in ((CPU, millicores), (MEMORY, memory)) if n}
    if tasks is None and ("num_gpu" in columns or "num_cpu" in columns) and not 0 < gpus < 1:
        tasks, units = splitter.split(units | {GPU: int(gpus)}, nodes=row.count("num_node") or 1)
        return tasks, units.pop(GPU, 0), units
    if tasks and "num_gpu" in columns and gpus:
        if gpus > tasks and gpus % tasks:
            raise row.error("num_gpu", f"{gpus} GPUs cannot be shared equally by {tasks} tasks")
        gpus /= tasks
    if tasks and "num_cpu" in columns and millicores:
        units[CPU] //= tasks
    return 1 if tasks is None else tasks, gpus, units


def _duration(row: Row) -> float | None:
    if row.table.layout is not _START_AND_END:
        return row.seconds("duration")
    duration = (row.time("end") or 0) - (row.time("start") or 0)
    if duration < 0:
        raise row.error("end", "is before the start")
    return duration


def _own_job(row: Row, at: float, splitter: Splitter) -> Submission:
    tasks, gpus, units = _tasks(row, splitter)
    whole, card_requests = _gpu_requests(gpus, row.names("gpu_models"))
    if not card_requests and not units | whole:
        raise row.error("", "the job needs no cpu, memory or gpus")
    name, duration, estimate = row.text("job"), _duration(row), row.seconds("estimate")
    priority, min_tasks = row.count("priority", signed=True) or 0, row.count("min_tasks")
    think_time = row.seconds("think_time") or 0
    with row.blamed():
        return Submission(
            name,
            Resource.from_units(units | whole),
            at=at,
            duration=duration,
            tasks=tasks,
            min_tasks=min_tasks,
            queue=row.text("queue") or row.text("vc") or DEFAULT_QUEUE,
            user=row.text("user"),
            priority=priority,
            estimate=estimate,
            card_requests=card_requests,
            after=row.names("after"),
            think_time=think_time,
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
        duration=duration if row.table.layout is _OPENB else None,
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
