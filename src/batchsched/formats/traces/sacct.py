"""The output of Slurm's `sacct`: a row for each job or array task, and more for their steps."""

import re
from collections import Counter
from collections.abc import Sequence

from batchsched.formats.traces.splitting import Splitter
from batchsched.formats.traces.table import Layout, Row, Table
from batchsched.formats.traces.workload import GPU, Submission, Workload
from batchsched.model import Resource
from batchsched.model.info import DEFAULT_QUEUE
from batchsched.model.resource import CPU, MEMORY

SACCT = Layout(
    required=("JobID", "submit"),
    optional=(
        *("start", "end", "Elapsed", "Timelimit", "TimelimitRaw", "State"),
        *("AllocTRES", "NCPUS", "NNodes", "ReqMem", "User", "Account"),
    ),
    fallbacks={
        "JobIDRaw": "JobID",
        "ElapsedRaw": "Elapsed",
        "ReqTRES": "AllocTRES",
        "AllocCPUS": "NCPUS",
        "ReqCPUS": "NCPUS",
        "AllocNodes": "NNodes",
    },
    any_of=[("AllocTRES", "NCPUS"), ("Elapsed", "end")],
)

_RULER = re.compile(r"^(?: *-{2,})(?: +-{2,})+ *\r?$", re.MULTILINE)
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?)([KMGTP]?)([cn?]?)")
_UNITS: dict[str, int] = {unit: 1024**power for power, unit in enumerate(["", *"KMGTP"])}
_NO_LIMIT = ("", "unlimited", "partition_limit", "invalid")


def with_bars(text: str) -> str:
    """Without `--parsable2`, sacct pads its columns and underlines the header. Undo that."""
    ruler = _RULER.search(text, 0, 10_000)
    if ruler is None or "jobid" not in text[: ruler.start()].lower():
        return text
    spans = [match.span() for match in re.finditer("-+", ruler[0])]
    lines = ("" if _RULER.match(line) else line for line in text.splitlines())
    return "\n".join("|".join(line[start:end].strip() for start, end in spans) for line in lines)


def read_sacct(table: Table, splitter: Splitter) -> Workload:
    """Each job asks for what it was given, and runs for as long as it did."""
    if "Elapsed" not in table.columns and "start" not in table.columns:
        raise table.error(1, "the header lacks Elapsed, or Start beside End")
    rows = list(table)
    names = {row.text("JobID") for row in rows}
    for row in rows:
        if (job := row.text("JobID").partition(".")[0]) not in names:
            raise row.error("JobID", f"is a step of the job {job}, which has no row of its own")
    rows = [row for row in rows if _is_run(row)]
    times = table.submit_times(rows)
    table.refuse_day_numbers(rows, times)
    for row in rows:
        _refuse_cut_values(row)
    runs: Counter[str] = Counter()
    jobs = []
    for row, at in zip(rows, times, strict=True):
        name = row.text("JobID")
        runs[name] += 1  # a job that was requeued has a row for each run
        jobs.append(_job(row, name if runs[name] == 1 else f"{name}#{runs[name]}", at, splitter))
    notes = table.notes
    if running := sum(row.text("State").startswith("RUNNING") for row in rows):
        notes.append(f"{running:,} jobs were still running: each runs for as long as it had")
    if "AllocTRES" not in table.columns:
        notes.append("without the column AllocTRES, no job asks for a GPU")
    elif any("gres/gpu:" in row.text("AllocTRES") for row in rows):
        notes.append("the types of GPUs were ignored: a job takes any")
    return Workload((), jobs, dropped=table.dropped, notes=notes)


def _is_run(row: Row) -> bool:
    if "." in row.text("JobID"):
        cause = "a step of a job"
    elif "start" in row.table.columns and row.time("start") is None:
        cause = "a job that never started"
    elif not _elapsed(row):
        cause = "run time is not positive"
    else:
        return True
    row.table.dropped[cause] += 1
    return False


def _refuse_cut_values(row: Row) -> None:
    for column in ("JobID", "AllocTRES", "User", "Account"):
        if row.text(column).endswith("+"):
            problem = f"sacct cut {row.text(column)!r} short; run it with --parsable2"
            raise row.error(column, problem)


def _elapsed(row: Row) -> float | None:
    if "Elapsed" in row.table.columns:
        return _length(row, "Elapsed")
    start, end = row.time("start"), row.time("end")
    return None if start is None or end is None else max(end - start, 0)


def _length(row: Row, column: str) -> float | None:
    """Slurm leaves the hours out of a short time."""
    if match := re.fullmatch(r"([0-5]?\d):([0-5]\d)", row.text(column)):
        return 60 * int(match[1]) + int(match[2])
    return row.seconds(column)


def _time_limit(row: Row) -> float | None:
    if row.text("Timelimit").lower() not in _NO_LIMIT:
        return _length(row, "Timelimit")
    if row.text("TimelimitRaw").lower() not in _NO_LIMIT:
        return 60 * (row.number("TimelimitRaw") or 0)
    return None


def _job(row: Row, name: str, at: float, splitter: Splitter) -> Submission:
    tres = _tres(row)
    cpus = _count(row, "AllocTRES", tres.get("cpu")) or _count(row, "NCPUS", row.text("NCPUS"))
    nodes = _count(row, "AllocTRES", tres.get("node")) or _count(row, "NNodes", row.text("NNodes"))
    typed = [amount for key, amount in tres.items() if key.startswith("gres/gpu:")]
    gpus = [tres["gres/gpu"]] if "gres/gpu" in tres else typed
    column, memory = ("AllocTRES", tres["mem"]) if "mem" in tres else ("ReqMem", row.text("ReqMem"))
    units = {
        CPU: 1000 * cpus,
        MEMORY: _bytes(row, column, memory, cpus, nodes),
        GPU: sum(_count(row, "AllocTRES", amount) for amount in gpus),
    }
    if not cpus and not units[GPU]:
        raise row.error("", "the job has no cpus or GPUs")
    tasks, each = splitter.split(units, nodes=nodes)
    duration, estimate = _elapsed(row), _time_limit(row)
    with row.blamed():
        return Submission(
            name,
            Resource.from_units(each),
            tasks=tasks,
            at=at,
            duration=duration,
            estimate=estimate or None,
            queue=row.text("Account") or DEFAULT_QUEUE,
            user=row.text("User"),
        )


def _tres(row: Row) -> dict[str, str]:
    pairs: Sequence[list[str]] = [
        item.split("=") for item in row.text("AllocTRES").split(",") if item
    ]
    if any(len(pair) != 2 for pair in pairs):
        problem = f"expected a list such as cpu=4,mem=8G, got {row.text('AllocTRES')!r:.60}"
        raise row.error("AllocTRES", problem)
    return {key.strip().lower(): amount.strip() for key, amount in pairs}


def _amount(row: Row, column: str, text: str) -> tuple[float, str, str]:
    """The number, its unit of a power of 1,024, and whether it is for each cpu or node."""
    match = _AMOUNT.fullmatch(text)
    if match is None:
        raise row.error(column, f"expected an amount such as 4 or 16G, got {text!r:.60}")
    return float(match[1]), match[2], match[3]


def _count(row: Row, column: str, text: str | None) -> int:
    number, unit, _ = _amount(row, column, text or "0")
    return round(number * _UNITS[unit])


def _bytes(row: Row, column: str, text: str, cpus: int, nodes: int) -> int:
    number, unit, each = _amount(row, column, text or "0")
    times = {"c": cpus, "n": max(nodes, 1)}.get(each, 1)
    return round(number * _UNITS[unit or "M"] * times)
