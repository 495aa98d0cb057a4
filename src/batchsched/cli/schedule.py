"""`batchsched schedule`."""

import argparse
import json
import time

from batchsched import Cluster, Config, Scheduler, TaskInfo, TaskStatus, formats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+")
    parser.add_argument("--config")
    parser.add_argument("--now")
    parser.add_argument("--settle", action="store_true")
    parser.add_argument("--timings", action="store_true")
    parser.add_argument("-o", "--output", choices=["json"])


def run(options: argparse.Namespace) -> int:
    start = time.perf_counter()
    dump = formats.read(*options.files)
    content = formats.read_config(options.config) if options.config else dump.config
    cluster = Cluster(dump.objects)
    loaded = time.perf_counter()
    scheduler = Scheduler(cluster, Config.from_dict(content or {}))
    now = formats.parse_time(options.now) if options.now else time.time()
    results = [scheduler.run_cycle(now)]
    while options.settle and len(results) < 100:
        leaving = [n for n, t in cluster.tasks.items() if t.status is TaskStatus.TERMINATING]
        if not (leaving or results[-1].binds):
            break
        for name in leaving:
            cluster.remove(TaskInfo, name)
        results.append(scheduler.run_cycle(now))
    done = time.perf_counter()
    answer = {
        "binds": [{"task": it.task, "node": it.node} for r in results for it in r.binds],
        "pipelined": [{"task": it.task, "node": it.node} for it in results[-1].pipelined],
        "evictions": [
            {"task": it.task, "node": it.node, "for": it.for_job}
            for result in results
            for it in result.evictions
        ],
        "pending": [{"task": task, "reason": why} for task, why in scheduler.reasons().items()],
        "jobs": [{"job": name, "phase": job.phase} for name, job in sorted(cluster.jobs.items())],
    }
    if options.timings:
        answer["seconds"] = {"load": loaded - start, "cycle": done - loaded}  # type: ignore
    print(json.dumps(answer))
    return 0
