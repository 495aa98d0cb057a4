"""Play the hostile host against every configuration: `python -m tests.machine.long_run`.

A run is made of pieces, one for each configuration and seed, and each plays the same alone as among
others. So a long run can be spread over several sittings, a few `--seeds` at a time.
"""

import argparse
import math
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from batchsched.testing import check_guarantees
from tests.machine.configs import CONFIGS, config


def play(name, seed, steps):
    """What happened, and the failure as a script if there was one."""
    try:
        # Equal seeds would give most configurations the same clusters to start from.
        own_seed = int.from_bytes(f"{name}/{seed}".encode())
        return check_guarantees(config(name), steps=steps, seed=own_seed), None
    except Exception as error:
        script = "\n".join(getattr(error, "__notes__", ()))
        error.__notes__ = []
        lines = traceback.format_exception(
            error, limit=0 if isinstance(error, AssertionError) else -4
        )
        comments = "".join(f"# {line}\n" for line in "".join(lines).splitlines())
        call = f"from tests.machine.configs import config\nreproduce(config({name!r}))"
        return {}, f"{comments}{script}\n\n{call}\n"


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CONFIGS)}; all by default")
    parser.add_argument("--seeds", type=seed_range, default="0-9", help="such as 3, or 0-9")
    parser.add_argument("--steps", type=int, default=20_000, help="for each seed, in all")
    parser.add_argument("--processes", type=int, help="one for each core by default")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write failures there as scripts")
    options = parser.parse_args()
    names = options.names or list(CONFIGS)
    if unknown := set(names) - CONFIGS.keys():
        parser.error(f"unknown configurations: {', '.join(sorted(unknown))}")
    steps, total, failures = math.ceil(options.steps / len(names)), Counter(), 0
    pieces = [(name, seed) for seed in options.seeds for name in names]
    with ProcessPoolExecutor(options.processes) as pool:
        outcomes = [pool.submit(play, name, seed, steps) for name, seed in pieces]
        for (name, seed), outcome in zip(pieces, outcomes, strict=True):
            seen, failure = outcome.result()
            total.update(seen)
            failures += failure is not None
            if failure and options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{name}-{seed}.py").write_text(failure, encoding="utf-8")
                failure = failure.partition("\n")[0]
            print(f"{name} --seeds {seed} --steps {steps}: {failure or 'clean'}", flush=True)
    for what, count in total.most_common():
        print(f"{count:>9,} {what}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
