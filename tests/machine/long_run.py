"""Play the hostile host against every configuration: `python -m tests.machine.long_run`."""

import argparse
import math
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from batchsched.testing import check_guarantees
from tests.machine.configs import CONFIGS, config


def run(name, steps, seed):
    try:
        return check_guarantees(config(name), steps=steps, seed=seed), None
    except Exception:
        return {}, traceback.format_exc()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CONFIGS)}; all by default")
    parser.add_argument("--steps", type=int, default=200_000, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, help="one for each core by default")
    options = parser.parse_args()
    names = options.names or list(CONFIGS)
    if unknown := set(names) - CONFIGS.keys():
        parser.error(f"unknown configurations: {', '.join(sorted(unknown))}")
    steps, total, failures = math.ceil(options.steps / len(names)), Counter(), 0
    # Equal seeds would give most configurations the same clusters to start from.
    seeds = {name: options.seed * 1000 + list(CONFIGS).index(name) for name in names}
    with ProcessPoolExecutor(options.processes) as pool:
        runs = {name: pool.submit(run, name, steps, seeds[name]) for name in names}
        for name, outcome in runs.items():
            seen, failure = outcome.result()
            total.update(seen)
            failures += failure is not None
            print(f"{name}, {steps} steps, seed {seeds[name]}: {failure or 'clean'}", flush=True)
    for what, count in total.most_common():
        print(f"{count:>9,} {what}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
