"""A user's own plugins: what their hooks could do, and whether they ever do anything."""

from collections.abc import Iterable
from contextlib import suppress

from batchsched import Config, CycleResult, JobPhase, PluginError, Scheduler, TaskInfo
from batchsched.framework import Reads
from batchsched.framework.extension.hook_names import hook_names
from batchsched.framework.extension.registry import PLUGINS

_WITHOUT_A_SAY = frozenset(
    {"uses", "begin", "end", "deserved", "enforces", "preempts_up_to", "reclaims_from", "claim_key"}
)
_PREFERENCES = frozenset(
    {"queue_key", "job_key", "subgroup_key", "task_key", "victim_queue_key", "scorers"}
)


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("batchsched.")


class OwnPlugins:
    """The plugins of a configuration that are not built in.

    Attributes:
        hooks: The hooks of each that can change a decision.
        idle: Those that have such hooks, and have changed no decision yet.
    """

    def __init__(self, config: Config):
        self._config = config
        self.hooks = {
            entry.name: {hook for hook in hook_names() if entry.offers(hook)} - _WITHOUT_A_SAY
            for tier in config._tiers
            for entry in tier
            if not is_built_in(PLUGINS._classes.get(entry.name, type(entry.plugin)))
        }
        self.idle = {name for name, hooks in self.hooks.items() if hooks}
        self._filters_read_load = False

    def only(self, *hooks: str) -> bool:
        """Whether they have no hooks but these, and those that order and score.

        `filters` stands for filters on the nodes' descriptions.
        """
        used = set[str]().union(*self.hooks.values()) - _PREFERENCES
        return used <= set(hooks) and not self._filters_read_load

    def none_has(self, *hooks: str) -> bool:
        return all(own.isdisjoint(hooks) for own in self.hooks.values())

    def note(self, task: TaskInfo) -> None:
        """Learn what their filters for a reported task read."""
        for name, hooks in self.hooks.items():
            with suppress(Exception):  # the cycle will raise it, with the plugin's name
                rules = self._config.plugins[name].filters(task) if "filters" in hooks else ()
                self._filters_read_load |= any(r.reads > Reads.NODE_DESCRIPTION for r in rules)

    def try_without_each(self, scheduler: Scheduler, now: float) -> None:
        """Run the next cycle on forks, with and without each idle plugin."""
        with suppress(PluginError):  # as above
            usual = _decided(scheduler.fork(self._config).run_cycle(now)) if self.idle else ()
            for name in sorted(self.idle):
                try:
                    result = scheduler.fork(self._config.without_plugin(name)).run_cycle(now)
                except PluginError:  # another one depends on it
                    result = None
                if result is None or _decided(result) != usual:
                    self.idle.discard(name)


def _decided(result: CycleResult) -> Iterable[object]:
    admitted = {job for job, phase in result.phases.items() if phase is JobPhase.INQUEUE}
    return result.binds, result.pipelined, result.evictions, admitted
