"""Configurations for the usual needs, in the structure of Volcano's file."""

from typing import Any


def _config(actions: str, *tiers: list[Any]) -> dict[str, Any]:
    return {"actions": actions, "tiers": [{"plugins": tier} for tier in tiers]}


_FIRST_TIER = ["priority", {"name": "gang", "enablePreemptable": False}, "conformance"]
_SHARING = ["overcommit", {"name": "drf", "enablePreemptable": False}, "predicates", "proportion"]
# Spreading would leave no node free for a large task, so only tasks' own preferences count.
_PREFERENCES = {
    "name": "nodeorder",
    "arguments": {"leastrequested.weight": 0, "balancedresource.weight": 0},
}
_PACKING = [
    _PREFERENCES,
    {
        "name": "deviceshare",
        "arguments": {"deviceshare.SchedulePolicy": "binpack", "deviceshare.ScheduleWeight": 10},
    },
    {
        "name": "binpack",
        "arguments": {
            "binpack.resources": "nvidia.com/gpu",
            "binpack.resources.nvidia.com/gpu": 10,
        },
    },
]
# Queues set limits, but do not change the order of arrival.
_IN_LINE = ["predicates", {"name": "capacity", "enableQueueOrder": False}, *_PACKING]

PRESETS = {
    "production": _config(
        "enqueue, allocate, consolidate, preempt, reclaim, backfill",
        ["priority", "gang", "conformance", "pdb", "cdp"],
        [
            "resourcequota",
            {"name": "drf", "enablePreemptable": False},
            "predicates",
            {"name": "capacity", "enableHierarchy": True},
            "progress",
            *("minruntime", "fifo", "users", "gpumodels"),
            {"name": "nodegroup", "enableHierarchy": True, "arguments": {"strict": False}},
            {"name": "network-topology-aware", "arguments": {"hypernode.start-with-minimum": True}},
            "task-topology",
            # A busy node is what a batch cluster is for, so measured use only ranks the nodes.
            {"name": "usage", "enablePredicate": False, "arguments": {"usage.weight": 1}},
            *_PACKING,
        ],
    ),
    "default": _config(
        "enqueue, allocate, backfill", _FIRST_TIER, [*_SHARING, "nodeorder", "binpack"]
    ),
    "preemptive": _config(
        "enqueue, allocate, preempt, reclaim, backfill",
        ["priority", "gang", "conformance", "pdb", "cdp"],
        [*_SHARING, "nodeorder", "binpack"],
    ),
    "gpu-packing": _config("enqueue, allocate, backfill", _FIRST_TIER, [*_SHARING, *_PACKING]),
    "easy": _config("easy", _FIRST_TIER, _IN_LINE),
    "fcfs": _config("fcfs", _FIRST_TIER, _IN_LINE),
}
