"""`batchsched nodes`: free, overdrawn and stranded resources."""

import argparse

from batchsched import Resource, inspect
from batchsched.cli.amounts import in_order, rounded
from batchsched.cli.decisions import add_all_argument, print_hidden, shown
from batchsched.cli.loading import add_dump_arguments, read_cluster, remarks
from batchsched.cli.output import Cell, Styled, print_json, say, table
from batchsched.inspect import NodeUsage
from batchsched.model.resource import CPU, MEMORY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser, config_flag=None)
    add_all_argument(parser)


def run(options: argparse.Namespace) -> int:
    dump, cluster = read_cluster(options)
    nodes = inspect.nodes(cluster)
    if options.output == "json":
        print_json({"nodes": nodes} | remarks(dump))
        return 0
    totals = {
        field: sum((getattr(node, field) for node in nodes), Resource())
        for field in ("allocatable", "free", "stranded", "overdrawn")
    }
    in_use = (totals["allocatable"] - totals["free"] + totals["overdrawn"]).positive()
    extended = [name for name in totals["allocatable"].positive() if "/" in name]
    resources = in_order([CPU, MEMORY, *in_use, *extended])
    table(
        [
            [
                resource,
                *(rounded(resource, sums.units.get(resource, 0)) for sums in totals.values()),
            ]
            for resource in resources
        ],
        ["RESOURCE", *map(str.upper, totals)],
        right=(1, 2, 3, 4),
    )
    say()
    troubled_first = sorted(nodes, key=lambda node: (not node.overdrawn, not node.stranded))
    listed = sorted(shown(troubled_first, everything=options.all), key=lambda node: node.name)
    table(
        [
            [node.name, *_free(node, resources), str(node.tasks), _remarks(node, resources)]
            for node in listed
        ],
        ["FREE ON", *resources, "TASKS", ""],
        right=range(1, len(resources) + 2),
    )
    print_hidden(len(nodes) - len(listed), "nodes")
    return 0


def _free(node: NodeUsage, resources: list[str]) -> list[Cell]:
    cells: list[Cell] = []
    idle = (node.free - node.overdrawn).units
    for name in resources:
        size = node.allocatable.units.get(name, 0)
        text = f"{rounded(name, idle.get(name, 0))}/{rounded(name, size)}"
        style = "red" if name in node.overdrawn else "yellow" if name in node.stranded else ""
        cells.append(Styled(text, style) if size or name in idle else "-")
    return cells


def _remarks(node: NodeUsage, resources: list[str]) -> str:
    notes = ["cordoned"] * node.cordoned + [f"overdrawn by {node.overdrawn}"] * bool(node.overdrawn)
    for name, cause in node.stranded_by.items():
        if not node.cordoned and name in resources:
            notes.append(f"{name} stranded: {cause}")
    if node.cards:
        notes.append(f"{node.idle_cards} of {node.cards} shared cards idle")
    return "; ".join(notes + [f"releasing {node.releasing}"] * bool(node.releasing))
