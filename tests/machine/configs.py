"""The configurations that the hostile host is played against. Together they use every plugin."""

from batchsched import Config

EVICTING = "enqueue, allocate, preempt, reclaim, backfill"
BY_GANG = "enqueue, allocate, gangpreempt, gangreclaim, backfill"
GUARDS = ["priority", "gang", "conformance", "pdb", "cdp"]
PLACING = ["predicates", "nodeorder", "binpack"]
TOPOLOGY = ["network-topology-aware", "task-topology"]


def tiers(actions, *plugins):
    return {"actions": actions, "tiers": [{"plugins": tier} for tier in plugins]}


def plugin(name, arguments=None, **flags):
    return {"name": name, "arguments": arguments, **flags}


def tree(ancestor_levels):
    return plugin("capacity", {"ancestorReclaimLevel": ancestor_levels}, enableHierarchy=True)


CONFIGS = {
    **{preset: preset for preset in ("default", "preemptive", "gpu-packing", "easy", "fcfs")},
    "production": "production",
    "progress": tiers(
        "enqueue, allocate, backfill", GUARDS, ["overcommit", "proportion", "progress", *PLACING]
    ),
    "progress-evicting": tiers(
        EVICTING,
        GUARDS,
        [
            plugin("progress", {"progress.maxWait": 20, "progress.reservations": 2}),
            "capacity",
            *PLACING,
        ],
    ),
    "consolidate": tiers("enqueue, allocate, consolidate, backfill", GUARDS, PLACING),
    "consolidate-last": tiers(
        "enqueue, allocate, preempt, reclaim, consolidate, backfill",
        GUARDS,
        ["proportion", "deviceshare", *TOPOLOGY, *PLACING],
    ),
    "volcano-tiers": {"actions": EVICTING},
    "gang-actions": {"actions": BY_GANG},
    "no-gang": tiers(EVICTING, ["priority", "conformance", "pdb"], ["proportion", *PLACING]),
    "no-queues": tiers("allocate, preempt, backfill", GUARDS, PLACING),
    "surplus-only": tiers(
        EVICTING, ["priority", plugin("gang", {"gang.evictWhole": False})], ["proportion", *PLACING]
    ),
    "drf": tiers("enqueue, allocate, backfill, preempt", ["gang", "drf"], PLACING),
    "drf-tree": tiers(
        EVICTING, GUARDS, [plugin("drf", enableHierarchy=True, enablePreemptable=False), *PLACING]
    ),
    "capacity": tiers(EVICTING, GUARDS, ["capacity", "overcommit", *PLACING]),
    "capacity-tree": tiers(EVICTING, GUARDS, [tree(0), *PLACING]),
    "capacity-ancestors": tiers(BY_GANG, GUARDS, [tree(1), *PLACING]),
    "reclaim-first": tiers(
        "enqueue, reclaim, allocate, backfill, preempt", GUARDS, [tree(0), *PLACING]
    ),
    "mixed-actions": tiers(
        "allocate, gangreclaim, preempt, backfill",
        ["priority", plugin("gang", enablePreemptable=False)],
        ["capacity", *PLACING],
    ),
    "topology": tiers(EVICTING, GUARDS, ["capacity", *TOPOLOGY, *PLACING]),
    "cards": tiers(EVICTING, GUARDS, ["capacity", "deviceshare", *PLACING]),
    "fragments": tiers(
        EVICTING, GUARDS, ["capacity", "fgd", "leftovers", "deviceshare", "predicates"]
    ),
    "tenants": tiers(
        EVICTING,
        [*GUARDS, "sla", "resourcequota"],
        [plugin("fairshare", {"halfLife": "10m"}), "capacity", "nodegroup", *PLACING],
    ),
    "shuffle": tiers(
        f"{EVICTING}, shuffle",
        GUARDS,
        [
            plugin("tdm", {"tdm.revocable-zone.rz1": "00:00-00:05", "tdm.evict.period": "10s"}),
            plugin(
                "rescheduling",
                {
                    "interval": "10s",
                    "strategies": [
                        {
                            "name": "lowNodeUtilization",
                            "params": {
                                "thresholds": {"cpu": 30, "memory": 60},
                                "targetThresholds": {"cpu": 60, "memory": 80},
                            },
                        }
                    ],
                },
            ),
            "usage",
            "proportion",
            *PLACING,
        ],
    ),
    "everything": tiers(
        EVICTING,
        [*GUARDS, "overcommit"],
        [tree(1), "deviceshare", "resource-strategy-fit", *TOPOLOGY, *PLACING],
    ),
    "orders": tiers(
        "enqueue, easy",
        ["priority", "gang", "wfp3", "f1", "sjf"],
        ["overcommit", "capacity", *PLACING],
    ),
    "rank": tiers("rank", ["priority", "tiresias", "srtf", "srsf", *GUARDS[1:]], PLACING),
}


def config(name):
    content = CONFIGS[name]
    return Config.preset(content) if isinstance(content, str) else Config.from_dict(content)
