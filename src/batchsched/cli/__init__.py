"""The command line: argument parsing and rendering, with no decisions of its own."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from batchsched.cli.output import warn
from batchsched.errors import BatchschedError

__all__ = ["main"]

_COMMANDS = {
    "demo": "show what batchsched is for, with no input",
    "schedule": "decide a cycle for a cluster dump",
    "simulate": "replay a trace under one or more policies",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 if it reached an answer, and 2 for bad input."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="batchsched", description="Batch and GPU scheduling.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:  # the others are not even imported
            module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(f"warning: {message}")
            status: int = options.run(options)
            sys.stdout.flush()
            return status
    except BatchschedError as error:
        warn(f"batchsched: error: {error}")
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
