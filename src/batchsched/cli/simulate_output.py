"""What `batchsched simulate` prints."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from batchsched.cli.output import print_json, say, table
from batchsched.formats.fields import printable
from batchsched.sim import Trial, Workload
from batchsched.sim.sweeps import metrics_by_policy
from batchsched.sim.tables import metric_rows, queue_columns

_SHOWN_QUEUES = 6


def notes_on(workload: Workload) -> list[str]:
    dropped = [f"rows dropped, {cause}: {count:,}" for cause, count in workload.dropped.items()]
    return [*dropped, *workload.notes]


def print_answer(workload: Workload, trials: Sequence[Trial]) -> None:
    answer = {"workload": workload.name, "dropped": workload.dropped, "notes": workload.notes}
    runs = [_as_json(trial) for trial in trials]
    print_json(answer | (runs[0] if len(runs) == 1 else {"runs": runs}))


def _as_json(trial: Trial) -> dict[str, Any]:
    run: dict[str, Any] = {"policy": trial.policy, "seed": trial.seed}
    if trial.outcome is None:
        return run | {"error": trial.error}
    outcome = trial.outcome
    details = {"unit": outcome.unit, "queues": outcome.queues, "reasons": outcome.reasons}
    return run | attrs.asdict(outcome.metrics) | details


def print_tables(workload: Workload, trials: Sequence[Trial]) -> None:
    outcome = next((trial.outcome for trial in trials if trial.outcome), None)
    if outcome is None:
        return
    if len(trials) > 1:
        seeds = len({trial.seed for trial in trials})
        say(workload.name + f": mean ± standard deviation over {seeds} seeds" * (seeds > 1))
        _print_table(metric_rows(metrics_by_policy(trials), outcome.unit))
        return
    say(f"{workload.name} under {trials[0].policy}, seed {trials[0].seed}")
    busiest = sorted(outcome.queues, key=lambda name: -outcome.queues[name].jobs)[:_SHOWN_QUEUES]
    shown = {name: outcome.queues[name] for name in sorted(busiest)}
    _print_table(metric_rows(queue_columns(outcome.metrics, shown), outcome.unit))
    if hidden := len(outcome.queues) - len(shown):
        say(f"Queues not shown: {hidden}. They are in -o json and --report.")
    for job, reason in outcome.reasons.items():
        say(f"{job} still waits: {reason}")


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    header, *body = rows
    say()
    table(body, header, right=range(1, len(header)))


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that shows the share done, if standard error is a terminal."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda share: None
        return

    def show(share: float) -> None:
        bar = ("#" * int(30 * share)).ljust(30, ".")
        print(
            f"\r{printable(label)[:30]} [{bar}] {share:4.0%}", end="", file=sys.stderr, flush=True
        )

    show(0)
    try:
        yield show
    finally:
        print("\r" + " " * 70, end="\r", file=sys.stderr, flush=True)
