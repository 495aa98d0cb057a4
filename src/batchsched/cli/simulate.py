"""`batchsched simulate`: replay a trace under one or more policies."""

import argparse
import functools
import gc
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from batchsched import Config
from batchsched.cli.loading import add_output_argument, named_config
from batchsched.cli.output import progress, warn
from batchsched.cli.simulate_output import notes_on, print_answer, print_tables, progress_bar
from batchsched.errors import InputError
from batchsched.formats.traces.jobs import UNTIMED
from batchsched.formats.traces.reading import MISSING_ESTIMATES
from batchsched.sim import (
    Conditions,
    Simulation,
    Speeds,
    Trial,
    Workload,
    fill,
    read_workload,
    sweep,
    synthetic,
    write_comparison,
)
from batchsched.sim.policies import POLICIES, config_for
from batchsched.sim.sweeps import csv_paths

_Maker = Callable[..., Workload]
_Policies = Mapping[str, str | Config]
_CONDITIONS = {
    "grace": "how long a stopped task keeps its room (default: 30)",
    "checkpoint": "how often jobs save their progress (default: never, so they restart)",
    "node_mtbf": "the mean time between failures of one node (default: never)",
    "gpu_mtbf": "the mean time between failures of one GPU (default: never)",
    "repair": "how long a failure lasts (default: 3600)",
    "restore": "how long an interrupted job takes to resume (default: 0)",
    "round": "schedule only at multiples of this (default: at every event)",
}
_SPEEDS = {
    "distance": "the factor for each network tier that a job's tasks span",
    "sharing": "the factor for each other task on a job's card",
    "scaling": "an elastic job runs at its share of its tasks, to this power",
}
_STEPS_PER_UPDATE = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "trace",
        nargs="?",
        metavar="TRACE",
        help="an SWF log, sacct output, a Batsim workload, a CSV of jobs or a Kubernetes dump "
        "(default: a synthetic GPU cluster)",
    )
    add("--nodes", metavar="FILE", help="a CSV of nodes, or a dump as the starting state")
    add(
        "--policy",
        action="append",
        metavar="NAME",
        help=f"{', '.join(POLICIES)}, or an order with an action, as sjf+easy; "
        "to compare several, repeat it or join them by commas",
    )
    add("--config", action="append", metavar="FILE", help="a scheduler configuration; repeatable")
    add("--seed", action="append", metavar="N", help="default: 0; several as 1,2,3 or 1-10")
    add("--fill", type=float, metavar="RATIO", help="offer RATIO times the GPUs; nothing ends")
    add("--synthetic", type=int, nargs=2, metavar=("JOBS", "NODES"), help="default: 2000 32")
    add("--load", type=float, metavar="RATIO", help="of the synthetic jobs; default: 0.8")
    add("--until", type=_seconds, metavar="SECONDS", help="stop at this simulated time")
    add("--first", type=int, metavar="N", help="start from the job at this position, from 0")
    add("--jobs", type=int, metavar="N", help="replay only so many jobs")
    add(
        "--missing-estimates",
        choices=MISSING_ESTIMATES,
        help="give a job with no estimate its run time, drop it, or keep it with none",
    )

    add = parser.add_argument_group("conditions").add_argument
    for name, meaning in _CONDITIONS.items():
        add(f"--{name.replace('_', '-')}", type=_seconds, metavar="SECONDS", help=meaning)
    add("--refusal-rate", type=float, metavar="SHARE", help="the chance that a bind is refused")
    add(
        "--resident-duration",
        type=_seconds,
        metavar="SECONDS",
        help="how long a dump's jobs run without an estimate (default: for ever)",
    )

    add = parser.add_argument_group("speeds (each is 1 by default)").add_argument
    add("--speed-on", action="append", metavar="MODEL=X", help="the speed on a model of GPU")
    for name, meaning in _SPEEDS.items():
        add(f"--speed-{name}", type=float, metavar="X", help=meaning)

    add_output_argument(parser)
    add = parser.add_argument
    add(
        "--csv",
        metavar="FILE",
        help="write each job, in the columns of Batsim's out_jobs.csv; "
        "several runs add their policy and seed to the name",
    )
    add("--report", metavar="FILE.html", help="write a page of charts (needs the extra 'report')")


def run(options: argparse.Namespace) -> int:
    """The exit status is 1 if a run of a comparison failed."""
    seeds = _seeds(options.seed or ["0"])
    given = {name: getattr(options, name) for name in (*_CONDITIONS, "refusal_rate")}
    given["speed"] = _speeds(options)
    conditions = Conditions(**{name: value for name, value in given.items() if value is not None})
    _check_outputs(options, [options.csv])
    make = _maker(options)
    first = make(seed=seeds[0])
    policies = _policies(options, first)
    total = len(policies) * len(seeds)
    if options.csv and total > 1:
        _check_outputs(
            options, list(map(str, csv_paths(options.csv, list(policies), seeds).values()))
        )
    for note in notes_on(first):
        warn(f"note: {note}")
    if total == 1:
        trials = [_run_one(first, policies, seeds[0], conditions, options.until)]
    else:
        trials = _run_many(make, policies, seeds, conditions, options)
    (print_answer if options.output == "json" else print_tables)(first, trials)
    _write_files(options, first, trials)
    failed = [trial for trial in trials if trial.error]
    for trial in failed:
        warn(f"batchsched: {trial.policy} with seed {trial.seed} failed: {trial.error}")
    return int(bool(failed))


def _seconds(text: str) -> float:
    try:
        if 0 <= (value := float(text)) < 1e18:
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")


def _listed(values: Sequence[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",")]


def _seeds(values: Sequence[str]) -> list[int]:
    seeds: list[int] = []
    for part in _listed(values):
        first, dash, last = part.partition("-")
        last = last if dash else first
        valid = all(end.isdecimal() and len(end) < 40 for end in (first, last))
        if not valid or not 0 <= int(last) - int(first) < 100_000:
            problem = f"expected a number or a range such as 1-10, got {part!r:.60}"
            raise InputError(problem, field="--seed")
        seeds += range(int(first), int(last) + 1)
    return list(dict.fromkeys(seeds))


def _speeds(options: argparse.Namespace) -> Speeds | None:
    given = {name: getattr(options, f"speed_{name}") for name in _SPEEDS}
    given = {name: value for name, value in given.items() if value is not None}
    for pair in _listed(options.speed_on):
        model, _, speed = pair.rpartition("=")
        try:
            given.setdefault("gpu_models", {})[model] = float(speed if model else "")
        except ValueError:
            problem = f"expected a model and a speed, such as T4=0.4, got {pair!r:.60}"
            raise InputError(problem, field="--speed-on") from None
    return Speeds(**given) if given else None


def _maker(options: argparse.Namespace) -> _Maker:
    trace = None
    if options.trace is None and options.nodes:
        raise InputError("needs a TRACE; to play a dump alone, give it as that", field="--nodes")
    if options.trace is not None:
        if options.synthetic:
            raise InputError("cannot be combined with a TRACE", field="--synthetic")
        if options.load is not None:
            raise InputError("cannot be combined with a TRACE", field="--load")
        with progress("Reading"):
            trace = read_workload(
                options.trace, options.nodes, missing_estimates=options.missing_estimates
            )
        if UNTIMED in trace.notes and options.fill is None:
            raise InputError("has no columns of times, so it needs --fill", source=options.trace)
        trace = attrs.evolve(trace, resident_duration=options.resident_duration)
    part = options.first, options.jobs
    load = {} if options.load is None else {"load": options.load}
    made_up = functools.partial(synthetic, *options.synthetic or (), **load)
    return functools.partial(_workload, trace, made_up, part, options.fill)


def _workload(
    trace: Workload | None,
    made_up: _Maker,
    part: tuple[int | None, int | None],
    ratio: float | None,
    *,
    seed: int,
) -> Workload:
    workload = trace or made_up(seed=seed)
    first, count = part
    if first is not None or count is not None:
        workload = workload.part(first or 0, len(workload.jobs) if count is None else count)
    return workload if ratio is None else fill(workload, ratio, seed=seed)


def _policies(options: argparse.Namespace, workload: Workload) -> _Policies:
    policies: dict[str, str | Config] = {name: name for name in _listed(options.policy)}
    for name in policies:
        config_for(name, workload)  # a wrong name is bad input, not a failed run
    policies |= {path: named_config(path) for path in options.config or ()}
    if not policies and workload.config:
        return {"the dump's configuration": Config.from_dict(workload.config)}
    return policies or {"default": "default"}


def _run_one(
    workload: Workload, policies: _Policies, seed: int, conditions: Conditions, until: float | None
) -> Trial:
    [(label, policy)] = policies.items()
    simulation = Simulation(workload, policy, seed=seed, conditions=conditions)
    gc.freeze()  # or each full collection would walk the whole trace
    with progress_bar(label) as show:
        steps = iter(functools.partial(simulation.step, until), None)
        for count, _ in enumerate(steps):
            if count % _STEPS_PER_UPDATE == 0:
                show(simulation.progress)
    return Trial(label, seed, outcome=simulation.outcome())


def _run_many(
    make: _Maker,
    policies: _Policies,
    seeds: list[int],
    conditions: Conditions,
    options: argparse.Namespace,
) -> list[Trial]:
    total = len(policies) * len(seeds)
    shares = (done / total for done in range(1, total + 1))
    with progress_bar(f"{total} runs") as show:
        return sweep(
            make,
            policies,
            seeds,
            conditions=conditions,
            until=options.until,
            csv=options.csv,
            on_trial=lambda _: show(next(shares)),
        )


def _check_outputs(options: argparse.Namespace, tables: Sequence[str | None]) -> None:
    """Fail before a long run, not after it."""
    inputs = [options.trace, options.nodes, *(options.config or ())]
    taken = {Path(name).resolve() for name in inputs if name}
    for name in filter(None, (*tables, options.report)):
        path = Path(name).resolve()
        if path in taken:
            raise InputError("is named twice, and would be overwritten", source=name)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError("cannot be written", source=name)
        taken.add(path)
    if options.report:
        importlib.import_module("batchsched.sim.report")


def _write_files(options: argparse.Namespace, workload: Workload, trials: Sequence[Trial]) -> None:
    try:
        if options.csv and len(trials) == 1 and trials[0].outcome:
            trials[0].outcome.write_csv(options.csv)
        if options.report and any(trial.outcome for trial in trials):
            write_comparison(options.report, trials, notes_on(workload))
    except OSError as error:
        raise InputError(str(error.strerror), source=error.filename or "") from None
