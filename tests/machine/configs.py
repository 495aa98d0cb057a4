"""The configurations that the hostile host is played against."""

from batchsched import Config

EVICTING = "enqueue, allocate, preempt, reclaim, backfill"
GUARDS = ["priority", "gang", "conformance", "pdb", "cdp"]
DRF_ORDER = {"name": "drf", "enablePreemptable": False}
PLACING = ["predicates", "nodeorder", "binpack"]


def tiers(actions, *plugins):
    return {"actions": actions, "tiers": [{"plugins": tier} for tier in plugins]}


CONFIGS = {
    "default": "default",
    "preemptive": "preemptive",
    "volcano-tiers": {"actions": EVICTING},
    "gang-actions": {"actions": "enqueue, allocate, gangpreempt, gangreclaim, backfill"},
    "no-gang": tiers(EVICTING, ["priority", "conformance", "pdb"], ["proportion", *PLACING]),
    "no-queues": tiers("allocate, preempt, backfill", GUARDS, PLACING),
    "surplus-only": tiers(
        EVICTING,
        ["priority", {"name": "gang", "arguments": {"gang.evictWhole": False}}],
        ["proportion", *PLACING],
    ),
    "drf": tiers("enqueue, allocate, backfill, preempt", ["gang", "drf"], PLACING),
}


def config(name):
    content = CONFIGS[name]
    return Config.preset(content) if isinstance(content, str) else Config.from_dict(content)
