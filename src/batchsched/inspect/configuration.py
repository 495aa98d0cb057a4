"""All that is wrong with a configuration, not only the first thing."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from batchsched.errors import ConfigWarning, InputError
from batchsched.framework.extension.config import Config, _entry
from batchsched.inspect.signs.victims import FLAGS
from batchsched.inspect.vocabulary import only_ours
from batchsched.inspect.volcano import judges_by_tier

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


def check_config(content: Mapping[str, Any], *, for_volcano: bool = False) -> ConfigCheck:
    """Check a configuration in the structure of Volcano's file. It raises nothing.

    `for_volcano` also warns of each name in it that Volcano does not know.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConfigWarning)
        try:
            config = Config.from_dict(content)
        except InputError as error:
            return ConfigCheck(errors=tuple(dict.fromkeys([*_errors(content), str(error)])))
    doubts = (*config._doubts(), *_doubts_on_actions(config), *_doubts_on_plugins(config))
    if content.get("metrics") and not for_volcano:
        doubts += (
            "metrics is ignored: no usage is fetched, so only a host can report measurements",
        )
    doubts += tuple(only_ours(content)) if for_volcano else ()
    return ConfigCheck(warnings=doubts, notes=tuple(_notes(config)))


def without_unknown(content: Any) -> tuple[Any, list[str]]:
    """The configuration less the names that a vendor's build may add, and an error for each."""
    found: list[str] = []

    def is_known(part: Mapping[str, Any]) -> bool:
        errors = [error for error in _error_in(part) if "unknown " in error]
        found.extend(errors)
        return not errors

    def trimmed(entry: Any, wrap: Callable[[Any], Mapping[str, Any]]) -> list[Any]:
        if not isinstance(entry, Mapping) or "name" not in entry:
            return [entry] * is_known(wrap(entry))
        name = {"name": entry["name"]}
        if not is_known(wrap(name)):
            return []
        kept = {
            key: value
            for key, value in entry.items()
            if key == "arguments" or is_known(wrap(name | {key: value}))
        }
        if isinstance(arguments := entry.get("arguments"), Mapping):
            # Some arguments are known only beside their fellows.
            kept["arguments"] = dict(arguments)
            while (error := _first_error(wrap(kept))) and "unknown " in error.problem:
                if error.field not in kept["arguments"]:
                    break
                found.append(str(error))
                del kept["arguments"][error.field]
        return [kept]

    def known(entries: Any, wrap: Callable[[Any], Mapping[str, Any]]) -> Any:
        if not isinstance(entries, list):
            return entries
        return [kept for entry in entries for kept in trimmed(entry, wrap)]

    if not isinstance(content, Mapping):
        return content, []
    result = dict(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConfigWarning)
        if isinstance(actions := content.get("actions"), str | list):
            names = actions.split(",") if isinstance(actions, str) else actions
            # With no action left there is nothing to answer with.
            result["actions"] = known(names, lambda name: {"actions": [name]}) or actions
        if isinstance(tiers := content.get("tiers"), list):
            result["tiers"] = [
                {**tier, "plugins": known(tier.get("plugins"), lambda one: {"tiers": [[one]]})}
                if isinstance(tier, Mapping)
                else tier
                for tier in tiers
            ]
        if "configurations" in content:
            listed = content["configurations"]
            result["configurations"] = known(listed, lambda one: {"configurations": [one]})
    return result, list(
        dict.fromkeys(error.removeprefix("tiers[0].plugins[0]: ") for error in found)
    )


def _first_error(content: Mapping[str, Any]) -> InputError | None:
    try:
        Config.from_dict(content)
    except InputError as error:
        return error
    return None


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


def _error_in(content: Mapping[str, Any]) -> list[str]:
    return [str(error)] if (error := _first_error(content)) else []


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
