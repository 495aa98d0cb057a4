"""`batchsched diff`: who starts, stops or is evicted if something changes."""

import argparse
from collections.abc import Iterator, Sequence

import attrs

from batchsched import Cluster, inspect
from batchsched.cli.decisions import add_all_argument, print_differences, print_hidden, shown
from batchsched.cli.loading import Loaded, add_dump_arguments, config_in, load, named_config
from batchsched.cli.output import Cell, Styled, heading, print_json, progress, say, table, warn
from batchsched.errors import InputError, suggestion
from batchsched.formats import Dump
from batchsched.framework.explanation.abridging import abridged
from batchsched.inspect import Change, Diff
from batchsched.inspect.applying import applied, refused_updates
from batchsched.inspect.settings import likely_typo

_EFFECTS = {
    "starts": ("Start", "green"),
    "stops": ("No longer start", "yellow"),
    "evicted": ("Evicted", "red"),
    "spared": ("No longer evicted", "green"),
    "moved": ("Placed elsewhere", ""),
    "waiting": ("Added but waiting", "yellow"),
}
_FAILURES = {"evicted": ["evicted"], "waiting": ["waiting", "displaced"], "blocked": ["blocked"]}
"""For each word of --fail-on, the fields of a `Diff` that must be empty."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser, config_flag="--base-config")
    add_all_argument(parser)
    parser.add_argument(
        "--fail-on",
        action="extend",
        type=_failures,
        default=[],
        metavar="LIST",
        help=f"exit with 1 if the change leaves any of these: {','.join(_FAILURES)}",
    )
    add = parser.add_argument_group("changes; give one or more").add_argument
    add("--config", dest="new_config", metavar="FILE|PRESET", help="use another configuration")
    repeatable = {
        "--add": ("FILE", "do as kubectl apply would with the objects in a file"),
        "--drain": ("NODE|SELECTOR", "do as kubectl drain would, as in gpu-7 or pool=a100"),
        "--set": ("KIND/NAME.FIELD=VALUE", "as in queue/research.weight=4; also job/ and node/"),
    }
    for flag, (metavar, meaning) in repeatable.items():
        add(flag, action="append", default=[], metavar=metavar, help=meaning)


def _failures(text: str) -> list[str]:
    words = [word.strip() for word in text.split(",")]
    for word in words:
        if word not in _FAILURES:
            raise argparse.ArgumentTypeError(f"unknown {word!r:.60}{suggestion(word, _FAILURES)}")
    return words


def run(options: argparse.Namespace) -> int:
    """The exit status is 1 if the cluster did not settle, or as --fail-on says."""
    if not (options.new_config or options.add or options.drain or options.set):
        raise InputError("say what to change, with --config, --add, --drain or --set")
    loaded = load(options)
    with progress("Comparing"):
        added = loaded.read_beside(options.add, options.scheduler_name) if options.add else None
        change = _change(options, loaded, added)
        result = inspect.diff(loaded.scheduler, change, loaded.now)
    refused = refused_updates(loaded.scheduler.cluster, added.objects) if added else ()
    result = attrs.evolve(result, blocked=(*refused, *result.blocked))
    for quota in sorted(loaded.dump._facts.scoped_quotas):
        if any(f"quota {quota} " in reason for reason in result.blocked):
            loaded.remarks.assume(f"the quota {quota} has scopes, and is taken to cover these pods")
    failed = [
        word
        for word, fields in _FAILURES.items()
        if word in options.fail_on and any(getattr(result, field) for field in fields)
    ]
    if options.output == "json":
        answer = {"change": change.description} | attrs.asdict(result, recurse=False)
        print_json(answer | {"failed_on": failed} | loaded.remarks.as_json())
    else:
        _print(change, result, everything=options.all)
    if not result.settled:
        warn("batchsched: not settled: tasks were still starting or stopping in the last cycle")
    if failed:
        warn(f"batchsched: fails on {' and '.join(failed)}")
    return int(bool(failed) or not result.settled)


def _change(options: argparse.Namespace, loaded: Loaded, added: Dump | None) -> Change:
    """Each part is worked out on a cluster that shows the parts before it."""
    several = bool(options.add) + len(options.set) + len(options.drain) > 1
    cluster = loaded.scheduler.fork().cluster if several else loaded.scheduler.cluster
    change = Change("")
    for part in _parts(options, loaded, added, cluster):
        change += part
        if several:
            part._make(cluster)
    return change


def _parts(
    options: argparse.Namespace, loaded: Loaded, added: Dump | None, cluster: Cluster
) -> Iterator[Change]:
    if options.new_config:
        config = named_config(options.new_config, loaded.remarks)
        yield Change(f"use the configuration {options.new_config}", config=config)
    if added is not None:
        new_config = config_in(added, loaded.remarks)
        if new_config and options.new_config:
            raise InputError("both --config and a ConfigMap in --add set the configuration")
        description = f"add {', '.join(options.add)}"
        change = applied(cluster, added.objects, added._facts.workloads, description)
        yield attrs.evolve(change, config=new_config)
    for setting in options.set:
        change = Change.set(cluster, setting)
        if typo := likely_typo(cluster, setting):
            loaded.remarks.warn(f"{setting}: {typo}")
        yield change
    for node in options.drain:
        yield Change.drain(cluster, node)


def _print(change: Change, result: Diff, *, everything: bool) -> None:
    counts = ["it is blocked"] * bool(result.blocked)
    counts += [
        f"{len(effects):,} {title.lower()}"
        for field, (title, _) in _EFFECTS.items()
        if (effects := getattr(result, field))
    ]
    if broken := len(result.broken):
        counts.append(f"{broken:,} gang{'s' * (broken > 1)} broken")
    nothing = "no task fares differently" + ", but see the note" * bool(result.notes)
    say(Styled(f"If you {change}: ", "bold"), ", ".join(counts) or nothing)
    _print_lines("Blocked", result.blocked, everything=everything)
    _print_lines("Broken gangs", list(map(str, result.broken)), everything=everything)
    for field, (title, colour) in _EFFECTS.items():
        if effects := getattr(result, field):
            heading(title)
            rows: list[list[Cell]] = []
            listed = shown(effects, everything=everything)
            for position, effect in enumerate(listed):
                repeated = position and effect.why == listed[position - 1].why
                why = "likewise" if repeated and len(effect.why) > 40 else effect.why
                rows.append([Styled(effect.task, colour), effect.node, why])
            table(rows, indent=2)
            print_hidden(len(effects) - len(rows), "tasks")
    _print_lines("Note", result.notes, everything=everything)
    print_differences(result.differences, everything=everything)


def _print_lines(title: str, lines: Sequence[str], *, everything: bool) -> None:
    if lines:
        heading(title)
    listed = shown(lines, everything=everything)
    for line in listed:
        say(line if everything else abridged(line), indent=2)
    print_hidden(len(lines) - len(listed), "lines")
