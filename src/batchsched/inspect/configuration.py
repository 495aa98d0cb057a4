"""All that is wrong with a configuration, not only the first thing."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from batchsched.errors import ConfigWarning, InputError
from batchsched.framework.extension.config import Config, _entry
from batchsched.inspect.volcano import FLAGS, judges_by_tier

_PLACING = ("allocate", "easy", "fcfs")
_BUILT_IN = frozenset(
    {*_PLACING, *FLAGS, "enqueue", "backfill", "shuffle", "gangpreempt", "gangreclaim"}
)


@attrs.frozen(kw_only=True)
class ConfigCheck:
    """`errors` keep a configuration from loading. With `warnings` it may not do what is meant.

    `notes` say where Volcano treats it otherwise.
    """

    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check_config(content: Mapping[str, Any]) -> ConfigCheck:
    """Check a configuration in the structure of Volcano's file. It raises nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConfigWarning)
        try:
            config = Config.from_dict(content)
        except InputError as error:
            return ConfigCheck(errors=tuple(dict.fromkeys([*_errors(content), str(error)])))
    doubts = (*config._doubts(), *_doubts_on_actions(config), *_doubts_on_plugins(config))
    if content.get("metrics"):
        doubts += (
            "metrics is ignored: no usage is fetched, so only a host can report measurements",
        )
    return ConfigCheck(warnings=doubts, notes=tuple(_notes(config)))


def _errors(content: object) -> Iterator[str]:
    """Each key, action, plugin, flag and argument is loaded alone, so that none hides another."""
    if not isinstance(content, Mapping):
        return
    for key, value in content.items():
        if key == "actions" and isinstance(value, str | list):
            for action in value.split(",") if isinstance(value, str) else value:
                yield from _error_in({key: [action]})
        elif key == "tiers" and isinstance(value, list):
            for i, tier in enumerate(value):
                yield from _errors_in_tier(tier, f"tiers[{i}]")
        elif key == "configurations" and isinstance(value, list):
            for entry in value:
                if isinstance(entry, Mapping) and isinstance(entry.get("arguments"), Mapping):
                    for part in _parts(entry):
                        yield from (
                            message for message in _error_in({key: [part]}) if "[0]" not in message
                        )
        else:
            yield from _error_in({key: value})


def _errors_in_tier(tier: object, where: str) -> Iterator[str]:
    plugins = tier.get("plugins") if isinstance(tier, Mapping) else tier
    for i, entry in enumerate(plugins if isinstance(plugins, list) else ()):
        for part in _parts(entry) if isinstance(entry, Mapping) else [entry]:
            try:
                _entry(part, f"{where}.plugins[{i}]")
            except InputError as error:
                # Arguments that are only wrong without their fellows are judged in the whole.
                if error.field or not error.subject or part == entry:
                    yield str(error)


def _parts(entry: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield entry
    name = {"name": entry["name"]} if "name" in entry else {}
    for key, value in entry.items():
        if key == "arguments" and isinstance(value, Mapping):
            yield from (name | {key: {argument: setting}} for argument, setting in value.items())
        elif key != "name":
            yield name | {key: value}


def _error_in(content: Mapping[str, Any]) -> Iterator[str]:
    try:
        Config.from_dict(content)
    except InputError as error:
        yield str(error)


def _doubts_on_actions(config: Config) -> Iterator[str]:
    names = config.actions
    placing = [name for name in names if name in _PLACING]
    for name, count in Counter(names).items():
        if count > 1:
            yield f"the action {name} is listed {count} times"
    if not placing and _BUILT_IN.issuperset(names):
        yield "no action binds tasks that request resources; add allocate"
    if len(set(placing)) > 1:
        yield f"{' and '.join(dict.fromkeys(placing))} each place jobs in their own order; keep one"
    if set(placing) == {"allocate"} and "backfill" not in names:
        yield "without backfill, a job whose tasks request nothing never starts"
    first = names.index(placing[0]) if placing else 0
    if "enqueue" in names[first + 1 :] and placing:
        yield f"enqueue comes after {placing[0]}, so each job waits one cycle longer"
    for name, action in config._actions[:first]:
        if action.evicts:
            yield f"{name} comes before {placing[0]}, so even jobs that fit wait a cycle"


def _doubts_on_plugins(config: Config) -> Iterator[str]:
    entries = [entry for tier in config._tiers for entry in tier]

    def offering(hook: str, flag: str) -> list[str]:
        return [entry.name for entry in entries if entry.offers(hook, flag)]

    for name, count in Counter(entry.name for entry in entries).items():
        if count > 1:
            yield f"the plugin {name} is listed {count} times, and each has its say"
    if "predicates" not in offering("filters", "enablePredicate"):
        yield "without predicates, tasks ignore cordons, taints, selectors, ports and affinity"
    if not offering("starts_whole", "enableJobReady"):
        yield "without gang and its enableJobReady, a job may start with too few tasks"
    if "enqueue" not in config.actions:
        for name in offering("admits", "enableJobEnqueued"):
            if name in ("overcommit", "resourcequota"):
                yield f"{name} has no effect without the action enqueue"
    shufflers = offering("shuffle_victims", "enabledVictim")
    if "shuffle" in config.actions and not shufflers:
        yield "shuffle will evict nobody: no plugin names victims; add rescheduling or tdm"
    if "shuffle" not in config.actions and shufflers:
        yield f"{' and '.join(shufflers)} will evict nobody without the action shuffle"
    for kind, flag in FLAGS.items():
        if (
            kind in config.actions
            and "gang" in config.plugins
            and not offering("victim_unit", flag)
        ):
            yield f"{kind} may leave a gang half alive, as gang has {flag} off"
    yield from _unasked_voters(config)


def _unasked_voters(config: Config) -> Iterator[str]:
    """These always vote, and the first tier to vote decides."""
    always = ("overcommit", "proportion", "capacity", "resourcequota")
    tiers = [
        [
            entry.name
            for entry in tier
            if entry.name in always and entry.offers("admits", "enableJobEnqueued")
        ]
        for tier in config._tiers
    ]
    first, *later = [tier for tier in tiers if tier] or [[]]
    for tier in later if "enqueue" in config.actions else ():
        yield (
            f"{' and '.join(tier)} will never be asked to admit a job, as {first[0]} decides in an "
            "earlier tier; put them in one tier"
        )


def _notes(config: Config) -> Iterator[str]:
    for kind in (kind for kind in FLAGS if kind in config.actions):
        judges = judges_by_tier(config, kind)
        if later := [entry.name for _, tier in judges[1:] for entry in tier]:
            yield (
                f"in Volcano's {kind}, {', '.join(later)} would not be asked once "
                f"tiers[{judges[0][0]}] yields victims; here protections hold from any tier"
            )
