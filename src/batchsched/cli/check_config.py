"""`batchsched check-config`: errors, and settings that cannot work together."""

import argparse
import os

import attrs

from batchsched import formats, inspect
from batchsched.cli.loading import add_output_argument
from batchsched.cli.output import Styled, print_json, say
from batchsched.framework.extension.presets import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="volcano-scheduler.conf, a file with its ConfigMap, a preset, or - for standard input",
    )
    parser.add_argument("--strict", action="store_true", help="exit with 1 if there are warnings")
    parser.add_argument(
        "--for", dest="target", choices=["volcano"], help="also warn of names that only we know"
    )
    add_output_argument(parser)


def run(options: argparse.Namespace) -> int:
    """The exit status is 2 if the configuration does not load."""
    name = options.file
    is_preset = name in PRESETS and not os.path.isfile(name)
    content = PRESETS[name] if is_preset else formats.read_config(name)
    check = inspect.check_config(content, for_volcano=options.target == "volcano")
    if options.output == "json":
        print_json({"file": name} | attrs.asdict(check))
    else:
        kinds = (
            (Styled("error", "red"), check.errors),
            (Styled("warning", "yellow"), check.warnings),
            (Styled("note", "cyan"), check.notes),
        )
        for label, messages in kinds:
            for message in messages:
                say(f"{name}: ", label, f": {message}")
        if not check.errors and not check.warnings:
            say(f"{name}: ", Styled("no errors or warnings", "green"))
    return 2 if check.errors else int(options.strict and bool(check.warnings))
