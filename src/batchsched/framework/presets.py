"""Configurations for the usual needs, in the structure of Volcano's file."""

from typing import Any


def _config(actions: str, *tiers: list[Any]) -> dict[str, Any]:
    return {"actions": actions, "tiers": [{"plugins": tier} for tier in tiers]}


_FIRST_TIER = ["priority", {"name": "gang", "enablePreemptable": False}, "conformance"]
_SHARING = ["overcommit", {"name": "drf", "enablePreemptable": False}, "predicates", "proportion"]

PRESETS = {
    "default": _config(
        "enqueue, allocate, backfill", _FIRST_TIER, [*_SHARING, "nodeorder", "binpack"]
    ),
    "preemptive": _config(
        "enqueue, allocate, preempt, reclaim, backfill",
        ["priority", "gang", "conformance", "pdb", "cdp"],
        [*_SHARING, "nodeorder", "binpack"],
    ),
}
