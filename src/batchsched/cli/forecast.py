"""`batchsched forecast`: when each waiting job will start."""

import argparse
import datetime

import attrs

from batchsched import inspect
from batchsched.cli.decisions import add_all_argument, print_hidden, shown
from batchsched.cli.loading import Loaded, add_dump_arguments, load
from batchsched.cli.output import Cell, Styled, print_json, progress, say, table
from batchsched.inspect import Start
from batchsched.model.duration import parse_duration

_LAST_DATE = 250_000_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    add_all_argument(parser)
    parser.add_argument(
        "--duration",
        type=_seconds,
        metavar="SECONDS",
        help="the run time, such as 5400 or 1h30m, of a job that has neither runningEstimate nor "
        "activeDeadlineSeconds",
    )


def _seconds(text: str) -> float:
    for spelling in (text, f"{text}s"):
        if seconds := parse_duration(spelling):
            return seconds
    raise argparse.ArgumentTypeError(
        f"expected seconds above 0, or a time such as 1h30m, got {text!r:.60}"
    )


def run(options: argparse.Namespace) -> int:
    loaded = load(options)
    _add_run_times(loaded)
    loaded.assume_future_pods()
    with progress("Running forward") as advance:
        answer = inspect.forecast(
            loaded.scheduler, loaded.now, duration=options.duration, progress=advance
        )
    if answer.endless and answer.jobs:
        loaded.remarks.assume(
            f"without --duration, jobs with no run time never end: {', '.join(answer.endless)}"
        )
    if answer.overdue and answer.jobs:
        loaded.remarks.assume(f"jobs past their run time end now: {', '.join(answer.overdue)}")
    if options.output == "json":
        print_json(attrs.asdict(answer, recurse=False) | loaded.remarks.as_json())
    elif answer.jobs:
        listed = shown(answer.jobs, everything=options.all)
        rows = [_row(start, loaded.now) for start in listed]
        table(rows, ["JOB", "STARTS IN", "AT (UTC)", ""], right=[1])
        print_hidden(len(answer.jobs) - len(listed), "jobs")
    else:
        say("No job waits")
    return 0


def _add_run_times(loaded: Loaded) -> None:
    cluster, facts = loaded.scheduler.cluster, loaded.dump._facts
    for name, seconds in facts.estimates.items():
        if name in cluster.jobs:
            cluster.apply(attrs.evolve(cluster.jobs[name].info, estimate=seconds))
    for name, started in facts.start_times.items():
        cluster.apply(attrs.evolve(cluster.tasks[name].info, started=started))


def _row(start: Start, now: float) -> list[Cell]:
    if start.starts_in is None:
        return [start.job, Styled("unknown", "yellow"), "", start.why]
    time = datetime.datetime.fromtimestamp(min(now + start.starts_in, _LAST_DATE), datetime.UTC)
    margin = f"or up to {_span(start.margin)} sooner" * bool(start.margin)
    return [start.job, _span(start.starts_in) or "now", f"{time:%Y-%m-%d %H:%M}", margin]


def _span(seconds: int) -> str:
    """In its two largest units."""
    parts = {
        "d": seconds // 86400,
        "h": seconds // 3600 % 24,
        "m": seconds // 60 % 60,
        "s": seconds % 60,
    }
    first = next((i for i, count in enumerate(parts.values()) if count), 0)
    return " ".join(
        f"{count}{unit}" for unit, count in list(parts.items())[first : first + 2] if count
    )
