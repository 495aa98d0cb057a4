"""`batchsched explain`: why a job or task waits, and what would start it."""

import argparse
import os

import attrs

from batchsched import inspect
from batchsched.cli.loading import add_dump_arguments, load
from batchsched.cli.output import Styled, heading, print_json, progress, say
from batchsched.errors import InputError
from batchsched.inspect.finding import headline, parts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    parser.add_argument(
        "name", metavar="NAME", help="a job or task; a unique prefix is enough, with no namespace"
    )


def run(options: argparse.Namespace) -> int:
    if os.path.isfile(options.name) and not os.path.exists(options.files[0]):
        raise InputError(f"the name comes last: batchsched explain {options.name} NAME")
    loaded = load(options)
    with progress("Trying changes"):
        finding = inspect.explain(loaded.scheduler, options.name, loaded.now)
    if options.output == "json":
        fixes = [
            attrs.asdict(fix, recurse=False) | {"change": str(fix.change)} for fix in finding.fixes
        ]
        more = {"decisions": finding.decisions, "fixes": fixes, "differences": finding.differences}
        print_json(attrs.asdict(finding.explanation, recurse=False) | more | loaded.remarks)
        return 0
    name = finding.explanation.name
    colour = "yellow" if finding.explanation.gate else "green"
    say(Styled(name, f"bold {colour}"), headline(finding).removeprefix(name))
    for title, lines in parts(finding):
        if lines:
            heading(title)
        for line in lines:
            say(line, indent=2)
    return 0
