"""Which guarantees a configuration has switched on."""

from collections.abc import Set

import attrs

from batchsched import Config, QueueInfo
from batchsched.framework import parse_duration
from batchsched.testing.own_plugins import OwnPlugins

_SAY = {
    "preempt": ["enablePreemptable"],
    "reclaim": ["enableReclaimable"],
    "consolidate": ["enablePreemptable", "enableReclaimable"],
}

# With any other plugin, a task that fits may have to wait all the same.
_PERMISSIVE = frozenset(
    {
        *("priority", "gang", "conformance", "pdb", "cdp", "overcommit", "drf", "predicates"),
        *("proportion", "capacity", "nodeorder", "binpack", "deviceshare"),
        *("network-topology-aware", "resource-strategy-fit", "task-topology"),
    }
)
# Under these, a task that fits goes on fitting until the host reports something.
_STEADY = _PERMISSIVE | {"nodegroup", "resourcequota", "progress"}
_QUEUE_OPTIONS = {
    "minruntime": ("preempt_min_runtime", "reclaim_min_runtime"),
    "fifo": ("strict_order",),
    "users": ("user_capability", "user_turns"),
    "gpumodels": ("model_capability", "model_deserved"),
}
_OPTION_FIELDS = [field for fields in _QUEUE_OPTIONS.values() for field in fields]
_PLAIN = QueueInfo("plain")
_SPARING = ("protects", "forbids", "shields")
_BUILT_IN_ACTIONS = frozenset(
    {
        *("enqueue", "allocate", "backfill", "consolidate"),
        *("preempt", "reclaim", "gangpreempt", "gangreclaim"),
    }
)


class Promises:
    """Reads a configuration's names, flags and arguments, and the hooks of a user's own plugins."""

    def __init__(self, config: Config):
        self.config = config
        self.plugins = config.plugins
        self.actions = frozenset(config.actions)
        self._entries = {entry.name: entry for tier in config._tiers for entry in tier}
        self.gangs = self.on("gang", "enableJobReady")
        self.limits_queues = any(
            self.on(name, "enabledAllocatable") for name in ("proportion", "capacity")
        )
        self.limits_ancestors = self.on("capacity", "enabledAllocatable") and bool(
            self.argument("capacity", "hierarchy")
        )
        self.limits_to_weights = self.on("proportion", "enabledAllocatable") and not (
            self.argument("progress", "lend")
        )
        self.whole_cards = str(self.argument("deviceshare", "whole_resource") or "")
        self.plain_actions = self.actions <= _BUILT_IN_ACTIONS
        self.own = OwnPlugins(config)
        built_in = self.plugins.keys() - self.own.hooks.keys()
        if not self.on("usage", "enablePredicate"):
            built_in -= {"usage"}  # it only ranks the nodes
        self._built_in = built_in
        self._judge(built_in - _QUEUE_OPTIONS.keys())
        self.max_moves = max([getattr(it, "max_moves", 0) for _, it in config._actions], default=0)
        self.max_wait, self.gang_grace = self._seconds("max_wait"), self._seconds("gang_grace")

    def note(self, queue: QueueInfo) -> None:
        """The plugins for a queue's options hold nobody back until some queue states one."""
        if any(getattr(queue, field) != getattr(_PLAIN, field) for field in _OPTION_FIELDS):
            self._judge(self._built_in)

    def _judge(self, built_in: Set[str]) -> None:
        protections_known = built_in <= _STEADY | {"sla", "fairshare", "usage"}
        self.known = protections_known and self.own.none_has("protects", "victim_unit")
        """Whether every plugin's protections are known here."""
        self.steady_but_for_own = self.plain_actions and built_in <= _STEADY
        """Enough for the checks that ask the scheduler, and so a user's plugins, for the truth."""
        self._permissive_but_for_own = self.plain_actions and built_in <= _PERMISSIVE
        parts = ("lend", "admit_by_placement", "mend_gangs")
        self.makes_progress = (
            all(self.argument("progress", part) for part in parts)
            and self.gangs
            and {"allocate"} <= self.actions <= _BUILT_IN_ACTIONS
            and built_in <= _STEADY
            and self.own.only()
        )

    @property
    def steady(self) -> bool:
        return self.steady_but_for_own and self.own.only("filters", *_SPARING)

    @property
    def permissive(self) -> bool:
        return self._permissive_but_for_own and self.own.only()

    @property
    def evicts_only_for_room(self) -> bool:
        """Whether no user's plugin can need a victim to go where resources do not."""
        holding_back = ("filters", "blocks", "overused", "starving")
        if "progress" in self.plugins:
            return False  # a victim may make way for what is kept for another job
        return self.steady_but_for_own and self.own.only(*holding_back, *_SPARING)

    def on(self, plugin: str, flag: str = "") -> bool:
        return plugin in self._entries and flag not in self._entries[plugin].off

    def argument(self, plugin: str, field: str) -> object:
        return getattr(self.plugins.get(plugin), field, None)

    def _seconds(self, field: str) -> float:
        value = self.argument("progress", field)
        if isinstance(value, str):
            return parse_duration(value) or 0
        return value if isinstance(value, int | float) else 0

    def filters_by(self, switch: str) -> bool:
        return self.on("predicates", "enablePredicate") and bool(
            self.argument("predicates", switch)
        )

    def has_say(self, plugin: str, kind: str | None) -> bool:
        """Whether it is asked about victims of this kind. None is for those with a cause."""
        flags = _SAY[kind] if kind else _SAY["preempt"] + _SAY["reclaim"]
        return any(self.on(plugin, flag) for flag in flags)

    def evicts_by(self, kind: str) -> bool:
        return not self.actions.isdisjoint({kind, f"gang{kind}"}) or not self.plain_actions

    def keeps_gangs(self, kind: str | None) -> bool:
        """Whether victims of this kind lose only their surplus, or go whole."""
        if kind == "consolidate":
            return True
        regardless = self.plain_actions and f"gang{kind}" in self.actions
        return self.has_say("gang", kind) or (regardless and kind not in self.actions)

    def takes_only_surplus(self, kind: str | None) -> bool:
        if self.keeps_gangs(kind) and self.argument("gang", "evict_whole") is False:
            return True
        actions = [action for _, action in self.config._actions if kind in action.evicts]
        return bool(actions) and all(getattr(it, "evict_whole", True) is False for it in actions)

    def preempts_by_priority_alone(self) -> bool:
        return self.plain_actions and self._justifiers("preempt") == ["priority"]

    def reclaims_by_stated_shares(self) -> bool:
        """Whether a queue's own `deserved` is all that counts."""
        alone = self._justifiers("reclaim") == ["capacity"]
        return alone and not self.argument("capacity", "ancestor_levels")

    def _justifiers(self, kind: str) -> list[str]:
        entries = self._entries.items()
        return [name for name, entry in entries if entry.offers(f"justifies_{kind}", *_SAY[kind])]


@attrs.frozen
class Features:
    """What generated objects use. Whatever no plugin would act on is left out."""

    constraints: bool = True
    budgets: bool = True
    cards: bool = True
    queue_tree: bool = True
    deserved: bool = True
    topology: bool = True
    node_groups: bool = True
    quotas: bool = True
    usage: bool = True
    revocable: bool = True
    task_topology: bool = True
    weighted_tree: bool = True
    progress: bool = True

    @classmethod
    def of(cls, config: Config | None) -> "Features":
        if config is None:
            return cls()
        plugins = config.plugins
        return cls(
            constraints="predicates" in plugins,
            budgets="pdb" in plugins,
            cards="deviceshare" in plugins,
            queue_tree=any(getattr(it, "hierarchy", False) for it in plugins.values()),
            deserved="capacity" in plugins,
            topology="network-topology-aware" in plugins,
            node_groups="nodegroup" in plugins,
            quotas="resourcequota" in plugins,
            usage="usage" in plugins or "rescheduling" in plugins,
            revocable="tdm" in plugins,
            task_topology="task-topology" in plugins,
            progress="progress" in plugins,
            weighted_tree=getattr(plugins.get("drf"), "hierarchy", False),
        )
