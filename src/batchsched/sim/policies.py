"""From a policy's name to its configuration."""

from collections import Counter

import attrs

from batchsched import Config, TaskInfo
from batchsched.errors import ConfigError, suggestion
from batchsched.formats.traces import Workload
from batchsched.framework.extension.presets import PRESETS
from batchsched.plugins.cards.descent import DescentPlugin, TaskClass
from batchsched.sim.arguments import checked

_PACKERS = ("fgd", "leftovers")
POLICIES = (*PRESETS, *_PACKERS)


def config_for(policy: str | Config | None, workload: Workload) -> Config:
    """A packing plugin that was given no task classes gets those of the workload."""
    checked("policy", policy, str | Config | None)
    if policy is None and workload.config:
        policy = Config.from_dict(workload.config)
    if not isinstance(policy, Config):
        policy = _named("default" if policy is None else policy, workload)
    for plugin in policy.plugins.values():
        if isinstance(plugin, DescentPlugin) and not plugin.classes:
            policy = policy.with_plugin(attrs.evolve(plugin, classes=_classes(workload)))
    return policy


def _named(name: str, workload: Workload) -> Config:
    if name not in POLICIES:
        raise ConfigError(f"unknown policy {name!r:.60}{suggestion(name, POLICIES)}")
    if name in _PACKERS:
        config = Config(tiers=[["priority", "gang"], ["drf", "predicates", "proportion", name]])
    else:
        config = Config.preset(name)
    tasks = [info for info in workload.objects if isinstance(info, TaskInfo)]
    shares_cards = any(it.card_requests for it in workload.jobs) or any(
        it.card_requests for it in tasks
    )
    if shares_cards and "deviceshare" not in config.plugins:
        return config.with_plugin("deviceshare")
    return config


def _classes(workload: Workload) -> tuple[TaskClass, ...]:
    shapes = Counter(
        (info.requests, info.card_requests)
        for info in workload.objects
        if isinstance(info, TaskInfo)
    )
    for job in workload.jobs:
        shapes[job.requests, job.card_requests] += job.tasks
    counts: Counter[TaskClass] = Counter()
    for (requests, cards), count in shapes.items():
        counts[TaskClass.of(TaskInfo("typical", requests, card_requests=cards))] += count
    return tuple(attrs.evolve(kind, weight=count) for kind, count in counts.most_common())
