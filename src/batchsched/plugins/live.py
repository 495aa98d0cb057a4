"""Volcano's plugins that need a live cluster. They load with a warning, and decide nothing."""

import warnings
from collections.abc import Mapping
from typing import Any

import attrs

from batchsched.errors import ConfigError, ConfigWarning
from batchsched.framework import FrozenMap, Plugin, argument, register_plugin, suggestion

_VERBS = (
    *("onSessionOpen", "onSessionClose", "predicate", "prioritize", "preemptable", "reclaimable"),
    *("queueOverused", "jobEnqueueable", "jobReady", "allocateFunc", "deallocateFunc"),
)
_EXTENDER_KEYS = (
    *("urlPrefix", "httpTimeout", "ignorable", "managedResources"),
    *(f"{verb}Verb" for verb in _VERBS),
)


@register_plugin("extender")
@attrs.frozen(kw_only=True)
class Extender(Plugin):
    """Stands in for a web service that advises Volcano. It is never called."""

    settings: Mapping[str, Any] = argument("extender.", FrozenMap(), hash=False)

    def __attrs_post_init__(self) -> None:
        for key in self.settings:
            if key not in _EXTENDER_KEYS:
                problem = f"unknown argument{suggestion(key, _EXTENDER_KEYS)}"
                raise ConfigError(problem, field=f"extender.{key}")
        managed = self.settings.get("managedResources")
        listed = ", ".join(map(str, managed)) if isinstance(managed, list | tuple) else managed
        affected = f"tasks that request {listed}" if listed else "all tasks"
        _warn(f"extender needs a live service, and is not called: {affected} go without its advice")


@register_plugin("numa-aware")
@attrs.frozen(kw_only=True)
class NumaAware(Plugin):
    """Stands in for Volcano's alignment of cpus with NUMA nodes."""

    weight: int = 1

    def __attrs_post_init__(self) -> None:
        _warn(
            "numa-aware needs a live cluster's Numatopology objects, and is ignored: tasks with "
            "volcano.sh/numa-topology-policy, or on nodes with such a policy, may not be aligned"
        )


def _warn(message: str) -> None:
    warnings.warn(message, ConfigWarning, stacklevel=4)
