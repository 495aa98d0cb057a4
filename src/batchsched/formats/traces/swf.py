"""The Standard Workload Format of the Parallel Workloads Archive."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from batchsched.errors import InputError
from batchsched.formats.traces.workload import MAX_TASKS, Submission, Workload
from batchsched.model import NodeInfo, Resource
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
    "queue": 14,
}
_PARTIAL_RUNS = (2, 3, 4)
_RECORD = re.compile(r"^[ \t]*\d+(?:[ \t]+\S+){17}[ \t]*\r?$|^;\s*MaxProcs\s*:", re.MULTILINE)


def is_swf(text: str, source: str) -> bool:
    return source.lower().endswith((".swf", ".swf.gz")) or bool(_RECORD.search(text[:50_000]))


def read_swf(text: str, source: str, *, pooled: bool) -> Workload:
    """If `pooled`, the machine is one node and a job one task; else a task is one processor."""
    size = _header(text, "MaxProcs") or _header(text, "MaxNodes")
    limit = size if pooled else MAX_TASKS
    cores = functools.cache(lambda count: Resource(cpu=count))
    jobs: dict[str, Submission] = {}
    dropped: Counter[str] = Counter()
    clipped = 0
    for line, values in _records(text, source):
        number, at, duration, allocated, requested, estimate, status, queue = values
        processors = int(requested if requested > 0 else allocated)
        if status in _PARTIAL_RUNS:
            dropped["one part of a job that has its own summary row"] += 1
        elif at < 0:
            dropped["no submit time"] += 1
        elif duration <= 0:
            dropped["run time is not positive"] += 1
        elif estimate <= 0:
            dropped["requested time is not positive"] += 1
        elif processors <= 0:
            dropped["no processor count"] += 1
        elif limit and processors > limit:
            dropped[f"more than {limit} processors"] += 1
        elif (name := str(number)) in jobs:
            raise InputError(f"job {name} appears twice", source=source, subject=f"line {line}")
        else:
            clipped += duration > estimate
            jobs[name] = Submission(
                name,
                cores(processors if pooled else 1),
                tasks=1 if pooled else processors,
                at=at,
                duration=min(duration, estimate),
                estimate=estimate,
                queue=f"queue-{queue}" if queue >= 0 else DEFAULT_QUEUE,
            )
    notes = [f"{clipped:,} run times were cut to the requested time"] if clipped else []
    if pooled and not size:
        size = max((int(job.requests["cpu"]) for job in jobs.values()), default=0)
        notes.append(f"no MaxProcs in the header: took the largest job's {size} processors")
    pool = [NodeInfo("pool", cores(size))] if pooled else []
    return Workload(pool, list(jobs.values()), dropped=dropped, notes=notes)


def _header(text: str, key: str) -> int:
    match = re.search(rf"^[ \t]*;[ \t]*{key}[ \t]*:[ \t]*(\d{{1,12}})", text, re.I | re.M)
    return int(match[1]) if match else 0


def _records(text: str, source: str) -> Iterator[tuple[int, list[float]]]:
    for line, record in enumerate(text.splitlines(), 1):
        fields = record.partition(";")[0].split()
        if not fields:
            continue
        if len(fields) != _FIELD_COUNT:
            problem = f"expected {_FIELD_COUNT} fields, got {len(fields)}"
            raise InputError(problem, source=source, subject=f"line {line}")
        yield line, [_number(fields[index], source, line, name) for name, index in _USED.items()]


def _number(text: str, source: str, line: int, field: str) -> float:
    try:
        if abs(value := float(text)) < 1e18:
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    problem = f"expected a number, got {text!r:.60}"
    raise InputError(problem, source=source, subject=f"line {line}", field=field)
