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
_ORDERS = {
    "sjf": "fcfs",
    "wfp3": "fcfs",
    "f1": "fcfs",
    "srtf": "rank",
    "srsf": "rank",
    "tiresias": "rank",
}
"""Each order, with the action that it has unless its name is joined to another's by a +."""
_ACTIONS = ("easy", "fcfs", "rank")
POLICIES = (*PRESETS, *_PACKERS, *_ORDERS)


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
    order, _, action = name.partition("+")
    order, action = (action, order) if action in _ORDERS else (order, action)
    if order in _ORDERS and (action in _ACTIONS or name == order):
        config = _ordered(order, action or _ORDERS[order])
    elif "+" in name:
        wanted = f"one of {', '.join(_ORDERS)} to one of {', '.join(_ACTIONS)}"
        raise ConfigError(f"unknown policy {name!r:.60}; + joins {wanted}")
    elif name not in POLICIES:
        raise ConfigError(f"unknown policy {name!r:.60}{suggestion(name, POLICIES)}")
    elif name in _PACKERS:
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


def _ordered(order: str, action: str) -> Config:
    config = Config.preset("fcfs").with_actions(action)
    # The order alone decides: not whether a job already runs, nor its queue's share.
    config = config.with_plugin({"name": "gang", "enableJobOrder": False})
    off = dict.fromkeys(("enableQueueOrder", "enableReclaimable"), False)
    return config.with_plugin({"name": "capacity", **off}).with_plugin(order, tier=0)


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
