"""A scheduler as plain JSON values. `docs/snapshots.md` describes the format."""

import functools
import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import attrs

from batchsched.cluster import Cluster, collector
from batchsched.cluster.checkpoint import Checkpoint
from batchsched.errors import ConfigError, InputError, UsageError
from batchsched.framework.extension.config import Config, PluginEntry
from batchsched.framework.extension.registry import ACTIONS, PLUGINS, Registry
from batchsched.framework.extension.state import SchedulerState
from batchsched.model.encoding import Classes, Decoder, Encoder, Json, classes_within

FORMAT = "batchsched snapshot"
VERSION = 1
"""Raise it in any release that can write what the one before could not read."""

_classes: Callable[[type], Classes] = functools.cache(classes_within)
_PASS_CONFIG = "pass the configuration to restore as config="


def write(state: SchedulerState) -> dict[str, Any]:
    encoder = Encoder(_classes(Checkpoint))
    with collector.Paused():
        content = {
            "config": _write_config(state.config),
            "cluster": encoder.item(state.cluster._checkpoint()),
            "store": [_write_stored(encoder, key, value) for key, value in state.store.items()],
            "entries": encoder.entries,
        }
        return {
            "format": FORMAT,
            "version": VERSION,
            "sha256": _digest(content),
            "content": content,
        }


def read(snapshot: object, config: Config | None) -> tuple[Cluster, Config, dict[Hashable, Any]]:
    """The cluster, the configuration unless one is given, and the store."""
    with collector.Paused():
        content = _verified(snapshot)
        try:
            config = config or _read_config(content["config"])
            decoder = Decoder(content["entries"], _classes(Checkpoint))
            store = {decoder.value(key): decoder.value(value) for key, value in content["store"]}
            return Cluster._from_checkpoint(decoder.value(content["cluster"])), config, store
        except ConfigError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise _bad(f"it holds what this release cannot read: {error}") from error


def _verified(snapshot: object) -> Json:
    if isinstance(snapshot, str | bytes):
        raise _bad("expected its values, not text; read that with json.loads")
    if not isinstance(snapshot, Mapping) or snapshot.get("format") != FORMAT:
        raise _bad(f"expected what Scheduler.snapshot gave, got {snapshot!r:.60}")
    version = snapshot.get("version")
    if type(version) is not int or version < 1:
        raise _bad(f"expected a whole number from 1, got {version!r:.60}", "version")
    if version > VERSION:
        raise _bad(f"a newer release wrote version {version}; this one reads {VERSION}", "version")
    try:
        intact = _digest(snapshot["content"]) == snapshot["sha256"]
    except (KeyError, TypeError, ValueError, RecursionError):
        intact = False
    if not intact:
        raise _bad("it was cut or altered: its content does not match its checksum")
    return snapshot["content"]


def _digest(content: Json) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _bad(problem: str, field: str = "") -> InputError:
    return InputError(problem, subject="snapshot", field=field)


def _write_stored(encoder: Encoder, key: Hashable, value: object) -> Json:
    try:
        return [encoder.item(key), encoder.item(value)]
    except (InputError, RecursionError) as error:
        advice = "store plain values, or pickle the scheduler"
        raise UsageError(f"cannot take a snapshot of store[{key!r}]: {error}; {advice}") from None


def _write_config(config: Config) -> Json:
    return {
        "actions": [_write_part(ACTIONS, name, action) for name, action in config._actions],
        "tiers": [
            [
                {**_write_part(PLUGINS, entry.name, entry.plugin), "off": sorted(entry.off)}
                for entry in tier
            ]
            for tier in config._tiers
        ],
        "nomination_timeout": str(float(config.nomination_timeout)),
    }


def _read_config(written: Json) -> Config:
    return Config(
        actions=[_read_part(ACTIONS, action) for action in written["actions"]],
        tiers=[
            [
                PluginEntry(plugin["name"], _read_part(PLUGINS, plugin), frozenset(plugin["off"]))
                for plugin in tier
            ]
            for tier in written["tiers"]
        ],
        nomination_timeout=float(written["nomination_timeout"]),
    )


def _arguments(part: object) -> dict[str, Any]:
    cls = type(part)
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return {field.alias: getattr(part, field.name) for field in fields if field.init}


def _write_part(registry: Registry[Any], name: str, part: object) -> dict[str, Json]:
    """A plugin or action. Only its name, if a reader could not build it again."""
    cls = type(part)
    only_fields = "__attrs_attrs__" in vars(cls) or not getattr(part, "__dict__", None)
    if not registry.holds(name, cls) or not only_fields:
        return {"name": name}
    encoder = Encoder(_classes(cls))
    try:
        arguments = {key: encoder.item(value) for key, value in _arguments(part).items()}
    except InputError:
        return {"name": name}
    return {"name": name, "arguments": arguments, "entries": encoder.entries}


def _read_part(registry: Registry[Any], written: Json) -> Any:
    subject = f"{registry.kind} {written['name']!r}"
    if "arguments" not in written:
        problem = f"it was not registered, or its arguments are not plain values; {_PASS_CONFIG}"
        raise ConfigError(problem, subject=subject)
    try:
        cls = registry.find(written["name"])
        decoder = Decoder(written["entries"], _classes(cls))
        arguments = {key: decoder.value(item) for key, item in written["arguments"].items()}
        part = cls(**arguments)
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"{error}; {_PASS_CONFIG}", subject=subject) from error
    built = _arguments(part)
    for key, value in arguments.items():
        if built[key] != value:
            raise ConfigError(
                f"its converter changes it; {_PASS_CONFIG}", subject=subject, field=key
            )
    return part
