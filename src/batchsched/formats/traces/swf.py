"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from batchsched.errors import InputError
from batchsched.formats.traces.splitting import Splitter, cores
from batchsched.formats.traces.workload import (
    MAX_TASKS,
    Submission,
    Workload,
    without_lost_dependencies,
)
from batchsched.model import NodeInfo
from batchsched.model.info import DEFAULT_QUEUE

_FIELD_COUNT = 18
_USED = {
    "job number": 0,
    "submit time": 1,
    "run time": 3,
    "allocated processors": 4,
    "requested processors": 7,
    "requested time": 8,
    "status": 10,
    "user": 11,
    "queue": 14,
    "preceding job": 16,
    "think time": 17,
}
_PARTIAL_RUNS = (2, 3, 4)
_RECORD = re.compile(r"^[ \t]*\d+(?:[ \t]+\S+){17}[ \t]*\r?$|^;\s*MaxProcs\s*:", re.MULTILINE)


class _Record(NamedTuple):
    """The fields in `_USED`. -1 stands for one that is unknown."""

    number: float
    at: float
    duration: float
    allocated: float
    requested: float
    estimate: float
    status: float
    user: float
    queue: float
    preceding: float
    think_time: float


def is_swf(text: str, source: str) -> bool:
    return source.lower().endswith((".swf", ".swf.gz")) or bool(_RECORD.search(text[:50_000]))


def read_swf(text: str, source: str, splitter: Splitter | None, *, drop: bool) -> Workload:
    """Without a `splitter`, the machine is one node and a job one task.

    With `drop`, jobs with no requested time are left out, unless no job has one.
    """
    size = _header(text, "MaxProcs") or _header(text, "MaxNodes")
    limit = MAX_TASKS if splitter else size
    records = list(_records(text, source))
    drop = drop and any(record.estimate > 0 for _, record in records)
    jobs: dict[str, Submission] = {}
    dropped: Counter[str] = Counter()
    clipped = 0
    for line, record in records:
        processors = int(record.requested if record.requested > 0 else record.allocated)
        estimate = record.estimate if record.estimate > 0 else None
        if record.status in _PARTIAL_RUNS:
            dropped["one part of a job that has its own summary row"] += 1
        elif record.at < 0:
            dropped["no submit time"] += 1
        elif record.duration <= 0:
            dropped["run time is not positive"] += 1
        elif estimate is None and drop:
            dropped["requested time is not positive"] += 1
        elif processors <= 0:
            dropped["no processor count"] += 1
        elif limit and processors > limit:
            dropped[f"more than {limit} processors"] += 1
        elif (name := str(record.number)) in jobs:
            raise InputError(f"job {name} appears twice", source=source, subject=f"line {line}")
        else:
            clipped += record.duration > (estimate or record.duration)
            tasks, each = splitter.processors(processors) if splitter else (1, cores(processors))
            follows = record.preceding > 0 and record.preceding != record.number
            jobs[name] = Submission(
                name,
                each,
                tasks=tasks,
                at=record.at,
                duration=min(record.duration, estimate or record.duration),
                estimate=estimate,
                queue=f"queue-{record.queue}" if record.queue >= 0 else DEFAULT_QUEUE,
                user=str(record.user) if record.user >= 0 else "",
                after=(str(record.preceding),) if follows else (),
                think_time=max(record.think_time, 0) if follows else 0,
            )
    notes = [f"{clipped:,} run times were cut to the requested time"] if clipped else []
    if orphans := sum(job.after[0] not in jobs for job in jobs.values() if job.after):
        notes.append(f"{orphans:,} jobs follow one that is not replayed, and do not wait for it")
    if not splitter and not size:
        size = max((int(job.requests["cpu"]) for job in jobs.values()), default=0)
        notes.append(f"no MaxProcs in the header: took the largest job's {size} processors")
    pool = [] if splitter else [NodeInfo("pool", cores(size))]
    kept = without_lost_dependencies(list(jobs.values()))
    return Workload(pool, kept, dropped=dropped, notes=notes)


def _header(text: str, key: str) -> int:
    match = re.search(rf"^[ \t]*;[ \t]*{key}[ \t]*:[ \t]*(\d{{1,12}})", text, re.I | re.M)
    return int(match[1]) if match else 0


def _records(text: str, source: str) -> Iterator[tuple[int, _Record]]:
    for line, record in enumerate(text.splitlines(), 1):
        fields = record.partition(";")[0].split()
        if not fields:
            continue
        if len(fields) != _FIELD_COUNT:
            problem = f"expected {_FIELD_COUNT} fields, got {len(fields)}"
            raise InputError(problem, source=source, subject=f"line {line}")
        yield line, _Record(*[_number(fields[i], source, line, name) for name, i in _USED.items()])


def _number(text: str, source: str, line: int, field: str) -> float:
    try:
        if abs(value := float(text)) < 1e18:
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    problem = f"expected a number, got {text!r:.60}"
    raise InputError(problem, source=source, subject=f"line {line}", field=field)
