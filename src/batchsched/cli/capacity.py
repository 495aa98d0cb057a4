"""`batchsched capacity`: how many more of a workload fit, and what limits that."""

import argparse

import attrs

from batchsched import TaskInfo, inspect
from batchsched.cli.decisions import add_all_argument, print_hidden, shown
from batchsched.cli.loading import add_dump_arguments, load
from batchsched.cli.output import Styled, heading, print_json, progress, say, table
from batchsched.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    add_all_argument(parser)
    parser.add_argument(
        "--like", required=True, metavar="FILE", help="the workload or pod to count"
    )


def run(options: argparse.Namespace) -> int:
    loaded = load(options)
    like = loaded.read_beside([options.like], options.scheduler_name).objects
    size = sum(isinstance(info, TaskInfo) for info in like)
    if not size:
        raise InputError("holds no pod, and no workload that would make one", source=options.like)
    loaded.assume_future_pods()
    with progress("Counting"):
        answer = inspect.capacity(loaded.scheduler, like, loaded.now)
    if options.output == "json":
        print_json(attrs.asdict(answer, recurse=False) | loaded.remarks.as_json())
        return 0
    count = f"{'At least ' * (not answer.exact)}{answer.fits:,} more"
    each = f", of {size:,} tasks each," * (size > 1)
    say(Styled(count, "bold"), f" like {options.like}{each} would start now, evicting nobody")
    heading("Limited by" + f" ({answer.gate})" * bool(answer.gate))
    say(answer.limited_by, indent=2)
    if answer.nodes:
        heading("Tasks on each node")
        listed = shown(list(answer.nodes.items()), everything=options.all)
        table([[node, f"{tasks:,}"] for node, tasks in listed], right=[1], indent=2)
        print_hidden(len(answer.nodes) - len(listed), "nodes")
    return 0
