"""`batchsched diff`: who starts, stops or is evicted if something changes."""

import argparse
from collections.abc import Iterator

import attrs

from batchsched import Cluster, formats, inspect
from batchsched.cli.decisions import add_all_argument, print_differences, print_hidden, shown
from batchsched.cli.loading import Loaded, add_dump_arguments, load, named_config, report_remarks
from batchsched.cli.output import Cell, Styled, heading, print_json, progress, say, table, warn
from batchsched.errors import InputError
from batchsched.inspect import Change, Diff
from batchsched.inspect.settings import likely_typo

_EFFECTS = {
    "starts": ("Start", "green"),
    "stops": ("No longer start", "yellow"),
    "evicted": ("Evicted", "red"),
    "spared": ("No longer evicted", "green"),
    "moved": ("Placed elsewhere", ""),
    "waiting": ("Added but waiting", "yellow"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser, config_flag="--base-config")
    add_all_argument(parser)
    add = parser.add_argument_group("changes; give one or more").add_argument
    add("--config", dest="new_config", metavar="FILE|PRESET", help="use another configuration")
    repeatable = {
        "--add": ("FILE", "add or replace the objects in a file"),
        "--drain": ("NODE", "cordon a node and stop its tasks"),
        "--set": ("KIND/NAME.FIELD=VALUE", "as in queue/research.weight=4; also job/ and node/"),
    }
    for flag, (metavar, meaning) in repeatable.items():
        add(flag, action="append", default=[], metavar=metavar, help=meaning)


def run(options: argparse.Namespace) -> int:
    """The exit status is 1 if the cluster did not settle."""
    if not (options.new_config or options.add or options.drain or options.set):
        raise InputError("say what to change, with --config, --add, --drain or --set")
    loaded = load(options)
    with progress("Comparing"):
        change = _change(options, loaded)
        result = inspect.diff(loaded.scheduler, change, loaded.now)
    if options.output == "json":
        print_json({"change": str(change)} | attrs.asdict(result, recurse=False) | loaded.remarks)
    else:
        _print(change, result, everything=options.all)
    if not result.settled:
        warn("batchsched: not settled: tasks were still starting or stopping in the last cycle")
    return int(not result.settled)


def _change(options: argparse.Namespace, loaded: Loaded) -> Change:
    """Each part is worked out on a cluster that shows the parts before it."""
    several = bool(options.add) + len(options.set) + len(options.drain) > 1
    cluster = loaded.scheduler.fork().cluster if several else loaded.scheduler.cluster
    change = Change("")
    for part in _parts(options, loaded, cluster):
        change += part
        if several:
            part._make(cluster)
    return change


def _parts(options: argparse.Namespace, loaded: Loaded, cluster: Cluster) -> Iterator[Change]:
    if options.new_config:
        config = named_config(options.new_config)
        yield Change(f"use the configuration {options.new_config}", config=config)
    if options.add:
        added = formats.read(
            *options.add, scheduler_name=options.scheduler_name, beside=loaded.dump
        )
        report_remarks(added)
        yield Change(f"add {', '.join(options.add)}", apply=added.objects)
    for setting in options.set:
        change = Change.set(cluster, setting)
        if typo := likely_typo(cluster, setting):
            warn(f"warning: {setting}: {typo}")
        yield change
    for node in options.drain:
        yield Change.drain(cluster, node)


def _print(change: Change, result: Diff, *, everything: bool) -> None:
    counts = [
        f"{len(effects):,} {title.lower()}"
        for field, (title, _) in _EFFECTS.items()
        if (effects := getattr(result, field))
    ]
    say(Styled(f"If you {change}: ", "bold"), ", ".join(counts) or "no task fares differently")
    for field, (title, colour) in _EFFECTS.items():
        if effects := getattr(result, field):
            heading(title)
            rows: list[list[Cell]] = []
            listed = shown(effects, everything=everything)
            for position, effect in enumerate(listed):
                repeated = (
                    position and effect.why == listed[position - 1].why and len(effect.why) > 40
                )
                rows.append(
                    [
                        Styled(effect.task, colour),
                        effect.node,
                        "likewise" if repeated else effect.why,
                    ]
                )
            table(rows, indent=2)
            print_hidden(len(effects) - len(rows), "tasks")
    print_differences(result.differences, everything=everything)
