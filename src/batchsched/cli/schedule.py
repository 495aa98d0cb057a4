"""`batchsched schedule`: the decisions for a cluster dump."""

import argparse
import time
from collections.abc import Mapping
from typing import Any

from batchsched import Cluster, CycleResult
from batchsched.cli.decisions import (
    add_all_argument,
    print_decisions,
    print_differences,
    print_hidden,
    print_waiting,
    shown,
)
from batchsched.cli.loading import add_dump_arguments, load
from batchsched.cli.output import Styled, heading, print_json, progress, say, warn
from batchsched.inspect import Settlement, settle, volcano_differences
from batchsched.inspect.settling import MAX_CYCLES
from batchsched.inspect.usage import podless_reasons


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    add = parser.add_argument
    add("--settle", action="store_true", help="repeat cycles until nothing more happens")
    add(
        "--max-cycles",
        type=int,
        default=MAX_CYCLES,
        metavar="N",
        help=f"give up settling after so many (default: {MAX_CYCLES})",
    )
    add("--timings", action="store_true", help="report the seconds spent")
    add_all_argument(parser)


def run(options: argparse.Namespace) -> int:
    """The exit status is 1 if the cluster did not settle."""
    loaded = load(options, strict=True)
    scheduler = loaded.scheduler
    result: CycleResult | Settlement
    with progress("Scheduling"):
        begun = time.perf_counter()
        differences = volcano_differences(scheduler, loaded.now)
        start = time.perf_counter()
        if options.settle:
            result = settle(scheduler, loaded.now, max_cycles=options.max_cycles)
        else:
            result = scheduler.run_cycle(loaded.now)
        decided = time.perf_counter()
        reasons, podless = scheduler.reasons(), podless_reasons(scheduler, loaded.now)
    explaining = time.perf_counter() - decided + start - begun
    seconds = {"load": loaded.seconds, "cycle": decided - start, "reasons": explaining}
    if options.output == "json":
        answer = _as_json(scheduler.cluster, result, reasons)
        answer |= {"differences": differences} | loaded.remarks.as_json()
        answer["podless"] = [{"job": job, "reason": why} for job, why in podless.items()]
        print_json(answer | ({"seconds": seconds} if options.timings else {}))
    else:
        _print(scheduler.cluster, result, reasons, everything=options.all)
        _print_podless(podless, everything=options.all)
        print_differences(differences, everything=options.all)
        if options.timings:
            say()
            say("Seconds: ", ", ".join(f"{step} {spent:.3f}" for step, spent in seconds.items()))
    if isinstance(result, Settlement) and not result.settled:
        warn(
            f"batchsched: not settled: tasks were still starting or stopping in cycle "
            f"{result.cycles}; raise --max-cycles to go on"
        )
        return 1
    return 0


def _print_podless(reasons: Mapping[str, str], *, everything: bool) -> None:
    if reasons:
        heading("Groups whose pods do not exist yet")
    listed = shown(list(reasons.items()), everything=everything)
    for job, reason in listed:
        say(Styled(job, "yellow"))
        say(reason, indent=2)
    print_hidden(len(reasons) - len(listed), "groups")


def _as_json(
    cluster: Cluster, result: CycleResult | Settlement, reasons: Mapping[str, str]
) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "binds": [
            {"task": bind.task, "node": bind.node}
            | {
                part: held
                for part in ("cards", "devices", "volumes")
                if (held := getattr(bind, part))
            }
            for bind in result.binds
        ],
        "pipelined": [
            {"task": nomination.task, "node": nomination.node} for nomination in result.pipelined
        ],
        "evictions": [
            {
                "task": eviction.task,
                "node": eviction.node,
                "for": eviction.for_job,
                "cause": eviction.cause,
            }
            | ({"to": eviction.to} if eviction.to else {})
            for eviction in result.evictions
        ],
        "pending": [{"task": task, "reason": reason} for task, reason in reasons.items()],
        "jobs": [{"job": name, "phase": job.phase} for name, job in sorted(cluster.jobs.items())],
    }
    if isinstance(result, Settlement):
        answer |= {"cycles": result.cycles, "settled": result.settled}
    return answer


def _print(
    cluster: Cluster,
    result: CycleResult | Settlement,
    reasons: Mapping[str, str],
    *,
    everything: bool,
) -> None:
    cycles = result.cycles if isinstance(result, Settlement) else 1
    say(
        f"{cycles} cycle{'s' * (cycles > 1)} on {len(cluster.nodes):,} "
        f"node{'s' * (len(cluster.nodes) != 1)}: {len(result.binds):,} bound, "
        f"{len(result.pipelined):,} pipelined, {len(result.evictions):,} evicted, "
        f"{len(reasons):,} pending"
    )
    if result.binds or result.pipelined or result.evictions:
        say()
        print_decisions(result, everything=everything)
    print_waiting(cluster, reasons, everything=everything)
