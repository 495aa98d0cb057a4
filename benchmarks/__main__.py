"""Print the time and outcome of each workload's cycle in the working tree, for tuning."""

import argparse
import cProfile
import pstats
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial

from batchsched import CycleResult, check_invariants
from batchsched.errors import BatchschedError

from .busy import WARM_UP, busy_size
from .host import Host
from .measure import settle, timed
from .settings import MissingTraceError, node_count, parse_node_count
from .shared_cluster import SharedCluster
from .workloads import NOW, WORKLOADS, Outcome, WrongOutcomeError, build

WARM = ("idle", "one_change", "one_gpu_change")
WARM_CYCLES = 50
BUSY = ("busy", "busy_placing")
NAMES = (*WORKLOADS, *WARM, *BUSY)
ROW = "{:<16}{:>12}{:>8}{:>11}{:>11}  {}"

Cycle = Callable[[], CycleResult]


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the table. The exit status is 1 if any workload failed or had a wrong outcome."""
    options = _parse(arguments)
    print(ROW.format("workload", "cycle (ms)", "binds", "pipelined", "evictions", "outcome"))
    failed = False
    for name in options.names or NAMES:
        profile = cProfile.Profile() if options.profile else None
        measure = _warm if name in WARM else _busy if name in BUSY else _cold
        try:
            seconds, result = measure(name, options.nodes, options.seed, profile)
        except (MissingTraceError, WrongOutcomeError, BatchschedError) as error:
            skipped = isinstance(error, MissingTraceError)
            failed |= not skipped
            verdict = f"{'skipped' if skipped else 'FAILED'}: {error}"
            print(ROW.format(name, *"----", verdict), flush=True)
            continue
        print(ROW.format(name, f"{seconds * 1000:,.3f}", *Outcome.of(result), "right"), flush=True)
        if profile:
            pstats.Stats(profile).strip_dirs().sort_stats(options.profile_order).print_stats(30)
    return int(failed)


def _cold(
    name: str, nodes: int, seed: int, profile: cProfile.Profile | None
) -> tuple[float, CycleResult]:
    workload = build(name, nodes, seed=seed)
    scheduler = workload.scheduler()
    settle()
    seconds, result = timed(_profiled(partial(scheduler.run_cycle, now=NOW), profile))
    workload.check(scheduler.cluster, result)
    return seconds, result


def _warm(
    name: str, nodes: int, seed: int, profile: cProfile.Profile | None
) -> tuple[float, CycleResult]:
    host = Host(build("crowded", nodes, seed=seed), gpu=name == "one_gpu_change")
    cycle = _profiled(host.idle if name == "idle" else host.replace_task, profile)
    settle()
    times, results = zip(*(timed(cycle) for _ in range(WARM_CYCLES)), strict=True)
    check_invariants(host.cluster)
    return statistics.median(times), results[-1]


def _busy(
    name: str, nodes: int, seed: int, profile: cProfile.Profile | None
) -> tuple[float, CycleResult]:
    host = SharedCluster(busy_size(nodes), evicting=name == "busy", seed=seed)
    cycle = partial(profile.runcall, host.cycle) if profile else host.cycle
    settle()
    times = []
    for _ in range(WARM_UP + WARM_CYCLES):
        host.autoscale()
        times.append(cycle()[0])
    return statistics.median(times[WARM_UP:]), host.cycle(checked=True)[1]


def _profiled(cycle: Cycle, profile: cProfile.Profile | None) -> Cycle:
    return partial(profile.runcall, cycle) if profile else cycle


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all of: {', '.join(NAMES)}")
    parser.add_argument("--nodes", metavar="N", help="BATCHSCHED_NODES if left out, else 5000")
    parser.add_argument("--seed", type=int, default=0, help="varies the workloads' random parts")
    parser.add_argument("--profile", action="store_true", help="list the costliest functions")
    parser.add_argument("--profile-order", choices=["tottime", "cumtime"], default="tottime")
    options = parser.parse_args(arguments)
    for name in options.names:
        if name not in NAMES:
            parser.error(f"no workload is named {name!r}; choose from {', '.join(NAMES)}")
    try:
        options.nodes = node_count() if options.nodes is None else parse_node_count(options.nodes)
    except ValueError as error:
        parser.error(str(error))
    return options


if __name__ == "__main__":
    sys.exit(main())
