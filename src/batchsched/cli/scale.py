"""`batchsched scale`: the cheapest nodes for the waiting jobs, and the nodes that can go."""

import argparse

import attrs

from batchsched import NodeInfo, formats, inspect
from batchsched.cli.decisions import add_all_argument, print_hidden, shown
from batchsched.cli.loading import Loaded, add_dump_arguments, load
from batchsched.cli.output import Styled, heading, print_json, progress, say, table
from batchsched.errors import InputError
from batchsched.framework.explanation.abridging import abridged
from batchsched.inspect import Scaling
from batchsched.inspect.new_nodes import PRICE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    add_all_argument(parser)
    parser.add_argument(
        "--node-types",
        metavar="FILE",
        help=f"a Node for each type that can be bought, with its price in the annotation {PRICE} "
        "(default: the types in the cluster)",
    )


def run(options: argparse.Namespace) -> int:
    loaded = load(options)
    types = None if options.node_types is None else _types(options.node_types, loaded)
    loaded.add_daemon_sets()
    loaded.assume_future_pods()
    with progress("Trying nodes"):
        plan = inspect.scale(loaded.scheduler, types, loaded.now)
    if plan.rounds > 1:
        loaded.remarks.assume(
            f"the jobs started as the nodes joined in {plan.rounds} rounds; if all join at once, "
            "tasks may spread otherwise, so ask again then"
        )
    if options.output == "json":
        answer = attrs.asdict(plan, recurse=False, filter=attrs.filters.exclude("change"))
        answer |= {"unhelped": list(plan.unhelped), "reasons": plan.unhelped}
        print_json(answer | loaded.remarks.as_json())
    else:
        _print(plan, everything=options.all)
    return 0


def _types(file: str, loaded: Loaded) -> list[NodeInfo]:
    dump = formats.read(file, beside=loaded.dump)
    loaded.remarks.on_input(dump)
    nodes = (info for info in dump.objects if isinstance(info, NodeInfo))
    types = [node for node in nodes if node.name in dump._facts.nodes]
    if not types:
        raise InputError("holds no Node", source=file)
    unpriced = [node.name for node in types if PRICE not in node.annotations]
    if unpriced and len(types) > 1:
        loaded.remarks.assume(f"types without the annotation {PRICE} cost 1: {', '.join(unpriced)}")
    return types


def _print(plan: Scaling, *, everything: bool) -> None:
    count = sum(purchase.count for purchase in plan.add)
    jobs = f"{len(plan.helped):,} job{'s' * (len(plan.helped) != 1)}"
    adding = (
        f"Add {count:,} node{'s' * (count > 1)} at a price of {plan.cost:,.10g}, to start {jobs}"
    )
    say(
        Styled(adding if count else "Add no node", "bold"),
        f"; {len(plan.remove) or 'none'} can go",
        f"; {len(plan.unhelped):,} would still wait" * bool(plan.unhelped),
    )
    if plan.add:
        say()
        rows = [[one.type, f"{one.count:,}", f"{one.price:,.10g}"] for one in plan.add]
        table(rows, ["TYPE", "COUNT", "PRICE EACH"], right=(1, 2))
    for title, names in (("Would start", plan.helped), ("Can go", plan.remove)):
        if names:
            heading(title)
            say(", ".join(names) if everything else abridged(", ".join(names)), indent=2)
    if plan.unhelped:
        heading("No node helps")
    listed = shown(list(plan.unhelped.items()), everything=everything)
    for job, reason in listed:
        say(Styled(job, "yellow"), f": {reason}", indent=2)
    print_hidden(len(plan.unhelped) - len(listed), "jobs")
