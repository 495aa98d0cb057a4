"""Which actions run, and which plugins advise them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from batchsched.errors import ConfigError, ConfigWarning, InputError, suggestion
from batchsched.framework.api.arguments import build, coerce, keys_of
from batchsched.framework.extension.hook_names import check_hooks, overrides
from batchsched.framework.extension.plugin import Action, Plugin
from batchsched.framework.extension.presets import PRESETS
from batchsched.framework.extension.registry import ACTIONS, PLUGINS

_HIERARCHY = "enableHierarchy"
_FLAGS = frozenset(
    {
        *("enableQueueOrder", "enableJobOrder", "enableTaskOrder", "enabledSubJobOrder"),
        *("enableJobReady", "enableJobPipelined", "enableJobEnqueued", "enableJobStarving"),
        *("enabledOverused", "enabledAllocatable", "enablePreemptive"),
        *("enablePredicate", "enableNodeOrder", "enableBestNode"),
        *("enablePreemptable", "enableReclaimable", "enabledVictim"),
        *("enabledHyperNodeOrder", "enabledHyperNodeGradient"),
        *("enabledSubJobReady", "enabledSubJobPipelined"),
        *("enableTargetJob", "enableReservedNodes", "enabledClusterOrder", _HIERARCHY),
    }
)
_KEYS = ("actions", "tiers", "configurations", "metrics", "nominationTimeout")


@attrs.frozen
class PluginEntry:
    """A plugin in its tier, with the flags that are switched off."""

    name: str
    plugin: Plugin
    off: frozenset[str] = frozenset()

    def as_written(self) -> object:
        """Its name, or as much more as differs from the defaults."""
        cls = type(self.plugin)
        fields = attrs.fields(cls) if attrs.has(cls) else ()
        plain = all(getattr(self.plugin, field.name) == field.default for field in fields)
        name = self.name if plain else self.plugin
        return {"name": name, **dict.fromkeys(sorted(self.off), False)} if self.off else name

    def offers(self, hook: str, *flags: str) -> bool:
        """Whether the plugin has this hook, and one of the flags is on if any is given."""
        enabled = not flags or not self.off.issuperset(flags)
        return overrides(type(self.plugin), hook) and enabled and self.plugin.uses(hook)


class Config:
    """The actions of a cycle and the tiers of plugins. What is left out is Volcano's default.

    Args:
        actions: Names, as a list or joined by commas, or `Action` instances.
        tiers: Lists of plugins. Each is a name, a `Plugin` instance, or a mapping of `name`,
            flags and `arguments` as in Volcano's file; there `name` may be an instance too.
        nomination_timeout: After how many seconds a nomination lapses.
    """

    __slots__ = ("_actions", "_nomination_timeout", "_tiers")

    def __init__(
        self,
        *,
        actions: str | Sequence[str | Action] | None = None,
        tiers: Sequence[Any] | None = None,
        nomination_timeout: float = 600,
    ):
        default = PRESETS["default"]
        self._actions = _actions(default["actions"] if actions is None else actions, {})
        listed = _list(default["tiers"] if tiers is None else tiers, "tiers")
        self._tiers = tuple(_tier(tier, f"tiers[{i}]") for i, tier in enumerate(listed))
        self._nomination_timeout: float = _value(nomination_timeout, float, "nominationTimeout")
        if self._nomination_timeout <= 0:
            raise ConfigError("must be above 0", field="nominationTimeout")
        self._check()
        for doubt in self._doubts():
            warnings.warn(doubt, ConfigWarning, stacklevel=2)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Config":
        """Build from the structure of Volcano's configuration file."""
        _mapping(content, "", _KEYS)
        arguments: dict[str, Mapping[str, Any]] = {}
        for i, entry in enumerate(_list(content.get("configurations"), "configurations")):
            where = f"configurations[{i}]"
            name = _value(_mapping(entry, where, ("name", "arguments")).get("name"), str, where)
            given = _mapping(entry.get("arguments") or {}, f"{where}.arguments")
            _actions([name], {name: given})
            arguments.setdefault(name, given)
        actions = content.get("actions")
        named = _actions(PRESETS["default"]["actions"] if actions is None else actions, arguments)
        return cls(
            actions=[action for _, action in named],
            tiers=content.get("tiers"),
            nomination_timeout=content.get("nominationTimeout", 600),
        )

    @classmethod
    def preset(cls, name: str) -> "Config":
        """A ready configuration: default, preemptive, gpu-packing, easy or fcfs."""
        if name not in PRESETS:
            raise ConfigError(f"unknown preset {name!r}{suggestion(name, PRESETS)}")
        return cls.from_dict(PRESETS[name])

    def with_plugin(
        self, plugin: str | Plugin | Mapping[str, Any], *, tier: int | None = None
    ) -> "Config":
        """A copy with a plugin at the end of that tier, counted from 0, or else of the last.

        It replaces a plugin of its name, and without a `tier` takes that one's place.
        """
        added = _entry(plugin, "plugin")
        tiers = [[added if it.name == added.name else it for it in old] for old in self._tiers]
        if tier is not None or added.name not in self.plugins:
            tiers = [[it for it in old if it is not added] for old in tiers] or [[]]
            index = -1 if tier is None else _value(tier, int, "tier")
            if not -len(tiers) <= index < len(tiers):
                raise ConfigError(f"there are {len(tiers)} tiers, counted from 0", field="tier")
            tiers[index].append(added)
        actions = [action for _, action in self._actions]
        return Config(actions=actions, tiers=tiers, nomination_timeout=self._nomination_timeout)

    def without_plugin(self, name: str) -> "Config":
        """A copy without the plugin of this name. The tiers keep their numbers."""
        if not isinstance(name, str) or name not in self.plugins:
            raise ConfigError(f"there is no plugin {name!r:.60}{suggestion(name, self.plugins)}")
        tiers = [[entry for entry in tier if entry.name != name] for tier in self._tiers]
        actions = [action for _, action in self._actions]
        return Config(actions=actions, tiers=tiers, nomination_timeout=self._nomination_timeout)

    def with_actions(self, actions: str | Sequence[str | Action]) -> "Config":
        """A copy that runs these actions. Those that it names and had keep their arguments."""
        had = dict(self._actions)
        listed = [it.strip() for it in actions.split(",")] if isinstance(actions, str) else actions
        kept = [had.get(it, it) if isinstance(it, str) else it for it in listed]
        return Config(actions=kept, tiers=self._tiers, nomination_timeout=self._nomination_timeout)

    @property
    def actions(self) -> Sequence[str]:
        """The names of the actions, in order."""
        return tuple(name for name, _ in self._actions)

    @property
    def plugins(self) -> Mapping[str, Plugin]:
        """The plugins by name, in order."""
        return {entry.name: entry.plugin for tier in self._tiers for entry in tier}

    @property
    def nomination_timeout(self) -> float:
        """After how many seconds a nomination lapses."""
        return self._nomination_timeout

    def _check(self) -> None:
        for i, tier in enumerate(self._tiers):
            plugins = {entry.name: entry.plugin for entry in tier}
            if "proportion" in plugins and getattr(plugins.get("drf"), "hierarchy", False):
                problem = "hierarchical drf and proportion cannot share a tier"
                raise ConfigError(problem, field=f"tiers[{i}]")

    def _doubts(self) -> Iterator[str]:
        entries = [entry for tier in self._tiers for entry in tier]
        for kind, flag in (("preempt", "enablePreemptable"), ("reclaim", "enableReclaimable")):
            for name in (name for name, action in self._actions if kind in action.evicts):
                if not any(entry.offers(f"justifies_{kind}", flag) for entry in entries):
                    example = "priority" if kind == "preempt" else "proportion or capacity"
                    yield (
                        f"{name} will evict nobody: no plugin justifies a victim; "
                        f"add {example}, with {flag} on"
                    )
                elif not any(entry.offers("starving", "enableJobStarving") for entry in entries):
                    yield f"{name} will evict nobody: no plugin finds a job starving; add gang"
        if {"proportion", "capacity"} <= self.plugins.keys():
            yield "proportion and capacity both limit queues, by different shares; keep one"

    def _content(self) -> tuple[Any, ...]:
        return self._actions, self._tiers, self._nomination_timeout

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if isinstance(other, Config) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.actions, tuple(self.plugins)))

    def __repr__(self) -> str:
        tiers = [[entry.as_written() for entry in tier] for tier in self._tiers]
        return f"Config(actions={', '.join(self.actions)!r}, tiers={tiers})"


def _actions(
    actions: object, arguments: Mapping[str, Mapping[str, Any]]
) -> tuple[tuple[str, Action], ...]:
    built = []
    for action in actions.split(",") if isinstance(actions, str) else _list(actions, "actions"):
        if isinstance(action, Action):
            built.append((ACTIONS.name_of(action), action))
        elif name := _value(action, str, "actions").strip():
            cls = ACTIONS.find(name)
            built.append((name, build(cls, name, f"action {name!r}", arguments.get(name, {}))))
        else:
            raise ConfigError("an action's name is empty", field="actions")
    return tuple(built)


def _tier(tier: object, where: str) -> tuple[PluginEntry, ...]:
    if isinstance(tier, Mapping):
        tier = _mapping(tier, where, ("plugins",)).get("plugins")
    return tuple(_entry(it, f"{where}.plugins[{i}]") for i, it in enumerate(_list(tier, where)))


def _entry(entry: object, where: str) -> PluginEntry:
    if isinstance(entry, PluginEntry):
        return entry
    if isinstance(entry, type) and issubclass(entry, Plugin):
        raise ConfigError(f"expected an instance, such as {entry.__name__}()", field=where)
    content = {"name": entry} if isinstance(entry, str | Plugin) else entry
    content = _mapping(content, where, ("name", "arguments", *sorted(_FLAGS)))
    flags = {
        flag: _value(value, bool, f"{where}.{flag}")
        for flag, value in content.items()
        if flag in _FLAGS and value is not None
    }
    off = frozenset(flag for flag, on in flags.items() if not on)
    named = content.get("name")
    if isinstance(named, Plugin):
        if content.get("arguments"):
            raise ConfigError("an instance already has its arguments", field=f"{where}.arguments")
        check_hooks(PLUGINS.name_of(named), type(named))
        return PluginEntry(PLUGINS.name_of(named), named, off)
    name = _value(named, str, f"{where}.name")
    cls = PLUGINS.find(name)
    arguments = dict(_mapping(content.get("arguments") or {}, f"{where}.arguments"))
    if _HIERARCHY in flags and _HIERARCHY in keys_of(cls):
        arguments[_HIERARCHY] = flags[_HIERARCHY]
    return PluginEntry(name, build(cls, name, f"plugin {name!r}", arguments), off)


def _mapping(value: object, where: str, keys: Sequence[str] = ()) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"expected a mapping, got {value!r:.60}", field=where)
    for key in value:
        if keys and key not in keys:
            raise ConfigError(f"unknown key {key!r:.60}{suggestion(key, keys)}", field=where)
    return value


def _list(value: object, where: str) -> Sequence[Any]:
    if value is not None and not isinstance(value, list | tuple):
        raise ConfigError(f"expected a list, got {value!r:.60}", field=where)
    return value or ()


def _value(value: object, hint: type, where: str) -> Any:
    try:
        return coerce(value, hint)
    except InputError as error:
        raise ConfigError(error.problem, field=where) from None
