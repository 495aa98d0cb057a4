"""The command line: argument parsing and rendering, with no decisions of its own."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from batchsched.cli.output import warn
from batchsched.errors import BatchschedError, ConfigWarning, suggestion

__all__ = ["main"]

_COMMANDS = {
    "demo": "show what batchsched is for, with no input",
    "schedule": "decide what starts and what is evicted in a cluster dump",
    "explain": "say why a job or task waits, and what would start it",
    "queues": "show what each queue deserves, holds and waits for",
    "nodes": "show free, overdrawn and stranded resources",
    "diff": "show who starts, stops or is evicted if something changes",
    "capacity": "count how many more of a workload fit, and say what limits that",
    "scale": "find the cheapest nodes for the waiting jobs, and those that can go",
    "forecast": "say when each waiting job will start",
    "check-config": "find errors and conflicts in a scheduler configuration",
    "simulate": "replay a trace under one or more policies",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        warn(f"{self.prog}: error: {message}")
        warn(f"Try '{self.prog} --help'.")
        self.exit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 if it reached an answer, and 2 for bad input."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", ConfigWarning)
            warnings.showwarning = lambda message, *_, **__: warn(f"warning: {message}")
            status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except BatchschedError as error:
        warn(f"batchsched: error: {error}")
        return 2
    except BrokenPipeError:
        # Or Python would complain when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        warn(f"batchsched: error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _dispatch(arguments: list[str]) -> int:
    try:
        if arguments and arguments[0] in _COMMANDS:
            return _run(arguments[0], arguments[1:])
        return _run_without_command(arguments)
    except SystemExit as stop:  # argparse has printed help or an error
        return stop.code if isinstance(stop.code, int) else 2


def _run(name: str, arguments: list[str]) -> int:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    parser = _Parser(prog=f"batchsched {name}", description=_COMMANDS[name], allow_abbrev=False)
    module.add_arguments(parser)
    status: int = module.run(parser.parse_intermixed_args(arguments))
    return status


def _run_without_command(arguments: list[str]) -> int:
    listed = "\n".join(f"  {name:14}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog="batchsched",
        usage="%(prog)s COMMAND [ARGUMENT ...]",
        description=f"Batch and GPU scheduling, as Volcano decides.\n\ncommands:\n{listed}",
        epilog="'batchsched COMMAND --help' lists a command's arguments.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if arguments and not arguments[0].startswith("-"):
        parser.error(f"unknown command {arguments[0]!r}{suggestion(arguments[0], _COMMANDS)}")
    if parser.parse_args(arguments).version:
        from importlib.metadata import version

        print(f"batchsched {version('batchsched')}")
        return 0
    parser.print_help(sys.stderr)
    return 2
