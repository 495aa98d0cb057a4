"""Many runs, side by side."""

import concurrent.futures
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from pathlib import Path

import attrs

from batchsched import Config
from batchsched.errors import InputError
from batchsched.formats.traces import Workload
from batchsched.sim.arguments import checked
from batchsched.sim.conditions import Conditions
from batchsched.sim.metrics import Metrics
from batchsched.sim.outcome import Outcome
from batchsched.sim.simulation import simulate

_Key = tuple[str, int]


@attrs.frozen
class Trial:
    """One run of a sweep. It has either an `outcome` or the `error` that ended it."""

    policy: str
    seed: int
    outcome: Outcome | None = attrs.field(default=None, kw_only=True)
    error: str | None = attrs.field(default=None, kw_only=True)


def sweep(
    workload: Workload | Callable[..., Workload],
    policies: Iterable[str | Config] | Mapping[str, str | Config] = ("default",),
    seeds: Iterable[int] = (0,),
    *,
    conditions: Conditions | None = None,
    until: float | None = None,
    executor: Executor | None = None,
    on_trial: Callable[[Trial], object] | None = None,
    csv: str | os.PathLike[str] | None = None,
) -> list[Trial]:
    """Simulate each policy with each seed, and return the trials in that order.

    Args:
        workload: A workload, or a function that makes one when called with `seed=`.
        policies: Names and `Config`s, or policies by the label to give them. A `Config` in a list
            is labelled by its position, as `config-0`.
        executor: Where to run. By default, a process for each core.
        on_trial: Called with each trial as it ends.
        csv: A file name such as `jobs.csv`. Each run writes its jobs, as it ends, to one such as
            `jobs-easy-0.csv`, after its label and seed.
    """
    if not isinstance(policies, Mapping):
        listed = [policies] if isinstance(policies, str | Config) else policies
        policies = {
            policy if isinstance(policy, str) else f"config-{position}": policy
            for position, policy in enumerate(checked("policies", listed, Sequence[str | Config]))
        }
    if not callable(workload):
        checked("workload", workload, Workload)
    checked("conditions", conditions, Conditions | None)
    checked("until", until, float | None)
    seeds = checked("seeds", seeds, Sequence[int])
    runs = {
        (label, seed): functools.partial(_run, workload, policy, seed, conditions, until)
        for label, policy in policies.items()
        for seed in seeds
    }
    trials = {}
    paths = {} if csv is None else csv_paths(csv, list(policies), seeds)
    for key, result in _gather(executor, runs) if executor else _gather_locally(runs):
        if isinstance(result, Outcome):
            trials[key] = Trial(*key, outcome=result)
            if key in paths:
                result.write_csv(paths[key])
        else:
            trials[key] = Trial(*key, error=f"{type(result).__name__}: {result}")
        if on_trial:
            on_trial(trials[key])
    return [trials[key] for key in runs]


def csv_paths(
    path: str | os.PathLike[str], labels: Sequence[str], seeds: Sequence[int]
) -> dict[_Key, Path]:
    """A file for each run. Labels that would make one name are told apart by their positions."""
    base = Path(path)
    if not base.name or not base.parent.is_dir():
        raise InputError("must name a file in a folder that exists", source=str(path), field="csv")
    stems = [re.sub(r"[^\w+.]+", "-", str(label)).strip("-.")[-80:] for label in labels]
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{position}-{stem}" for position, stem in enumerate(stems)]
    return {
        (label, seed): base.with_stem(f"{base.stem}-{stem}-{seed}")
        for label, stem in zip(labels, stems, strict=True)
        for seed in seeds
    }


def metrics_by_policy(trials: Sequence[Trial]) -> dict[str, list[Metrics]]:
    columns: dict[str, list[Metrics]] = {trial.policy: [] for trial in trials}
    for trial in trials:
        if trial.outcome:
            columns[trial.policy].append(trial.outcome.metrics)
    return columns


def _run(
    workload: Workload | Callable[..., Workload],
    policy: str | Config,
    seed: int,
    conditions: Conditions | None,
    until: float | None,
) -> Outcome:
    made = workload if isinstance(workload, Workload) else workload(seed=seed)
    return simulate(made, policy, seed=seed, conditions=conditions, until=until)


def _gather(
    executor: Executor, runs: Mapping[_Key, Callable[[], Outcome]]
) -> Iterator[tuple[_Key, Outcome | BaseException]]:
    futures = {}
    try:
        for key, run in runs.items():
            try:
                futures[executor.submit(run)] = key
            except Exception as error:
                yield key, error
        for future in concurrent.futures.as_completed(futures):
            if future.cancelled():
                yield futures[future], concurrent.futures.CancelledError("the run was cancelled")
            else:
                yield futures[future], future.exception() or future.result()
    finally:
        for future in futures:
            future.cancel()


def _gather_locally(
    runs: Mapping[_Key, Callable[[], Outcome]],
) -> Iterator[tuple[_Key, Outcome | BaseException]]:
    """A process that dies breaks its whole pool, so the runs that it took along go again, alone."""
    orphans = []
    with ProcessPoolExecutor(max(1, min(len(runs), os.cpu_count() or 1))) as pool:
        for key, result in _gather(pool, runs):
            if isinstance(result, BrokenExecutor) and len(runs) > 1:
                orphans.append(key)
            else:
                yield key, result
    for key in orphans:
        yield from _gather_locally({key: runs[key]})
