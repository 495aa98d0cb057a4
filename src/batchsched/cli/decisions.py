"""Decisions and reasons as text. Long lists are cut short unless all is asked for."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TypeVar

from batchsched import Bind, Cluster, CycleResult
from batchsched.cli.output import Cell, Styled, heading, say, table
from batchsched.framework.explanation.abridging import abridged
from batchsched.inspect import Change, Difference, Settlement

T = TypeVar("T")

_SHOWN = 30


def add_all_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", help=f"list everything, not the first {_SHOWN} of each kind"
    )


def shown(items: Sequence[T], *, everything: bool) -> Sequence[T]:
    return items if everything else items[:_SHOWN]


def print_hidden(count: int, what: str) -> None:
    if count:
        say(Styled(f"... and {count:,} more {what}; --all lists them", "dim"))


def print_decisions(result: CycleResult | Settlement, *, everything: bool) -> None:
    evictions: list[list[Cell]] = [
        [
            Styled("evict", "red"),
            eviction.task,
            eviction.node,
            (f"for {eviction.for_job}" if eviction.for_job else eviction.cause)
            + (f"; room is held on {eviction.to}" if eviction.to else ""),
        ]
        for eviction in result.evictions
    ]
    binds: list[list[Cell]] = [
        [Styled("bind", "green"), bind.task, bind.node, _assigned(bind)] for bind in result.binds
    ]
    nominations: list[list[Cell]] = [
        [Styled("pipeline", "yellow"), nomination.task, nomination.node, "room is held for it"]
        for nomination in result.pipelined
    ]
    kinds = (evictions, binds, nominations)
    rows = [row for kind in kinds for row in shown(kind, everything=everything)]
    table(rows, ["DECISION", "TASK", "NODE", ""])
    print_hidden(sum(map(len, kinds)) - len(rows), "decisions")


def print_waiting(cluster: Cluster, reasons: Mapping[str, str], *, everything: bool) -> None:
    """Each job's waiting tasks, with those that share a reason together."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, reason in reasons.items():
        job = cluster.tasks[name].job
        groups.setdefault((job.name if job else name, reason), []).append(name)
    if not groups:
        return
    heading("Pending, as the cluster stands after these decisions")
    listed = shown(list(groups.items()), everything=everything)
    for (_, reason), names in listed:
        more = f" and {len(names) - 1:,} more of its job" * (len(names) > 1)
        say(Styled(", ".join(names) if everything else names[0] + more, "yellow"))
        say(reason, indent=2)
    print_hidden(len(groups) - len(listed), "reasons")


def print_differences(differences: Sequence[Difference], *, everything: bool) -> None:
    if differences:
        heading("Volcano would differ")
    listed = shown(differences, everything=everything)
    for difference in listed:
        say(str(difference) if everything else abridged(str(difference)), indent=2)
    print_hidden(len(differences) - len(listed), "differences")


def _assigned(bind: Bind) -> str:
    parts = [f"card {share.card}" for share in bind.cards]
    parts += [f"device {held.device}" for held in bind.devices]
    return ", ".join(parts + [f"volume {held.volume}" for held in bind.volumes if held.volume])


def change_as_json(change: Change) -> dict[str, object]:
    return {
        "change": change.description,
        "applies": [{"kind": type(info).__name__, "name": info.name} for info in change.apply],
        "removes": [{"kind": kind.__name__, "name": name} for kind, name in change.remove],
    }
