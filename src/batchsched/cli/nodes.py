"""`batchsched nodes`: free, overdrawn and stranded resources."""

import argparse

import attrs

from batchsched import Resource, inspect
from batchsched.cli.amounts import in_order, rounded
from batchsched.cli.decisions import add_all_argument, print_hidden, shown
from batchsched.cli.loading import Remarks, add_dump_arguments, read_cluster
from batchsched.cli.output import Cell, Styled, print_json, say, table
from batchsched.inspect import NodeUsage
from batchsched.inspect.gpus import SIZES, GpuPool
from batchsched.inspect.taints import DEAD, NOT_READY, is_ready
from batchsched.inspect.usage import OUTAGES, gpu_pools
from batchsched.model.resource import CPU, MEMORY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser, config_flag=None)
    add_all_argument(parser)


def run(options: argparse.Namespace) -> int:
    remarks = Remarks()
    dump, cluster = read_cluster(options, remarks)
    for name in dump._facts.not_ready:  # the condition may come before the taint
        if is_ready(info := cluster.nodes[name].info):
            cluster.apply(attrs.evolve(info, taints=[*info.taints, NOT_READY]))
    nodes = inspect.nodes(cluster)
    pools = gpu_pools(nodes)
    if options.output == "json":
        print_json({"nodes": nodes, "gpus": pools} | remarks.as_json())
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
    _print_pools(pools)
    troubled_first = sorted(
        nodes, key=lambda node: (node.ready, not node.overdrawn, not node.stranded)
    )
    listed = sorted(
        shown(troubled_first, everything=options.all), key=lambda node: (node.gpu_model, node.name)
    )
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


def _print_pools(pools: list[GpuPool]) -> None:
    if pools:
        rows = [
            [
                pool.model,
                *(
                    f"{n:,}"
                    for n in (pool.nodes, pool.gpus, pool.free, pool.usable, *pool.fits.values())
                ),
            ]
            for pool in pools
        ]
        sizes = [f"{size}-GPU" for size in SIZES]
        header = [
            "GPU MODEL",
            "NODES",
            "GPUS",
            "FREE",
            "USABLE",
            f"ROOM FOR {sizes[0]}",
            *sizes[1:],
        ]
        table(rows, header, right=range(1, len(header)))
        say()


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
    notes = ["not ready"] * (not node.ready) + ["cordoned"] * node.cordoned
    if taints := [taint for taint in node.taints if not taint.startswith(DEAD)]:
        notes.append(f"tainted {', '.join(taints)}")
    notes += [f"overdrawn by {node.overdrawn}"] * bool(node.overdrawn)
    for name, cause in node.stranded_by.items():
        if cause not in OUTAGES and name in resources:
            notes.append(f"{name} stranded: {cause}")
    if node.cards:
        notes.append(f"{node.idle_cards} of {node.cards} shared cards idle")
    return "; ".join(notes + [f"releasing {node.releasing}"] * bool(node.releasing))
