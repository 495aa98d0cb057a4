"""One of everything that a user may pickle, made only with what release 0.1.0 offers.

`python -m tests.pickles.samples FILE`, with a release on the path, writes that release's file. A
file that has been written is never written again.
"""

import enum
import gzip
import pickle
import sys
import warnings
from collections.abc import Mapping

import attrs

import batchsched as bs
from batchsched import formats, inspect, sim
from batchsched.framework import Domain, Reads, Refusal, VictimUnit

GPU = "nvidia.com/gpu"
PRESETS = ("default", "preemptive", "gpu-packing", "easy", "fcfs")
ACTIONS = (
    *("enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim"),
    *("shuffle", "easy", "fcfs"),
)
PLUGINS = (
    *("binpack", "capacity", "cdp", "conformance", "deviceshare", "drf", "extender"),
    *("fairshare", "fgd", "gang", "leftovers", "network-topology-aware", "nodegroup"),
    *("nodeorder", "numa-aware", "overcommit", "pdb", "predicates", "priority", "proportion"),
    *("rescheduling", "resource-strategy-fit", "resourcequota", "sla", "task-topology", "tdm"),
    "usage",
)


def infos():
    selector = bs.Selector({"app": "web"}, requirements=[bs.Requirement("zone", "In", ["east"])])
    amounts = bs.Resource({"cpu": 0.5, "memory": "16Gi", GPU: 1})
    constraints = [
        bs.NodeAffinity(selector, alternatives=[bs.Selector({"disk": "ssd"})], weight=3),
        bs.Toleration("spot", "yes", effect="NoSchedule"),
        bs.HostPort(80, protocol="UDP", address="10.0.0.1"),
        bs.TaskAffinity(selector, topology_key="zone", namespaces=["ml"]),
        bs.TaskAntiAffinity(selector, weight=5, namespace_selector=selector),
        bs.Spread(selector, max_skew=2, required=False),
    ]
    return [
        bs.NodeInfo(
            "n1",
            amounts * 8,
            labels={"zone": "east"},
            taints=[bs.Taint("spot", "yes")],
            images={"app:1": 2**30},
            cards=[bs.Card("c0", model="A100", memory=80, slots=4)],
            usage=bs.Usage(cpu=0.5, memory=0.25, at=10),
        ),
        bs.TaskInfo(
            "train-0",
            amounts,
            job="train",
            uid="u1",
            node="n1",
            role="worker",
            constraints=constraints,
            card_requests=[bs.CardRequest(fraction=0.5, cores=20, models=["A100"])],
            cards=[bs.CardShare("c0", memory=40, cores=20)],
            limits=amounts * 2,
        ),
        bs.TaskInfo("web", bs.Resource(cpu=1)),
        bs.JobInfo(
            "train",
            queue="team",
            min_available=2,
            role_minimums={"worker": 1},
            min_resources=amounts,
            topology=bs.Topology(1, required=False),
            subgroups=[bs.SubgroupPolicy("part", keys=["part"], size=2)],
            estimate=60,
        ),
        bs.QueueInfo("team", weight=2, capability=amounts, node_groups=bs.NodeGroups()),
        bs.NamespaceInfo("ml", labels={"team": "a"}),
        bs.BudgetInfo("web", selector=selector, allowed=1, disrupted=["web-0"]),
        bs.QuotaInfo("ml/quota", hard=amounts, used=amounts, namespace="ml"),
        bs.HyperNodeInfo("rack", tier=1, nodes=["n1"], patterns=["n.*"], selectors=[selector]),
    ]


def contested(config=None):
    """A cluster whose first cycle binds, nominates and evicts, and leaves a job waiting."""
    objects = [
        bs.NodeInfo("n1", bs.Resource({"cpu": 8, GPU: 2})),
        bs.NodeInfo("n2", bs.Resource(cpu=2)),
        bs.TaskInfo("low", bs.Resource({GPU: 2}), node="n1", priority=1),
        bs.TaskInfo("urgent", bs.Resource({GPU: 2}), priority=9),
        bs.TaskInfo("small", bs.Resource(cpu=1), priority=9),
        bs.TaskInfo("huge", bs.Resource(cpu=9)),
    ]
    return bs.Scheduler(bs.Cluster(objects), config or bs.Config.preset("preemptive"))


def workload():
    nodes = [bs.NodeInfo(f"n{i}", bs.Resource({"cpu": 8, GPU: 2})) for i in range(2)]
    jobs = [
        sim.Submission(f"j{i}", bs.Resource({GPU: 2}), at=i, duration=100, tasks=1 + i % 2)
        for i in range(4)
    ]
    return sim.Workload(nodes, jobs, name="four", dropped={"no size": 1}, notes=["a note"])


def written():
    """What a user writes down. The same lines give an equal value in every release."""
    enums = (bs.Gate, bs.JobPhase, bs.Operator, bs.TaintEffect, bs.TaskPhase, bs.TaskStatus)
    bare = bs.Config(actions="allocate", tiers=[["priority", "gang"]])
    with warnings.catch_warnings(action="ignore", category=bs.ConfigWarning):
        with_each = {f"config with {name}": bare.with_plugin(name) for name in PLUGINS}
    tuned = [{"name": "gang", "enablePreemptable": False}, "predicates"]
    tuned += [{"name": "binpack", "arguments": {"binpack.weight": 5}}]
    return {
        "infos": infos(),
        "resource": bs.Resource({"cpu": "1500m", "memory": "1Gi", GPU: 0}),
        "enums": [
            *(kind[name] for kind in enums for name in list(kind.__members__)[:1]),
            *(Reads.NODE_DESCRIPTION, Reads.NODE_LOAD, Reads.ALL_NODES, Reads.ANYTHING),
            *(VictimUnit.TASK, VictimUnit.GANG, VictimUnit.SURPLUS),
        ],
        "refusal": Refusal("no room", ["cpu"]),
        "overtaken": bs.Overtaken(job="train", tasks=("train-0",), reason="it was removed"),
        "change": inspect.Change("more", apply=infos(), remove=[(bs.NodeInfo, "n2")], config=bare),
        "workload": workload(),
        "conditions": sim.Conditions(grace=5, checkpoint=60, node_mtbf=1e6),
        "config tuned": bs.Config(tiers=[tuned], nomination_timeout=60),
        **{f"config {name}": bs.Config.preset(name) for name in PRESETS},
        **with_each,
        "config of all actions": bs.Config.preset("preemptive").with_actions(ACTIONS),
    }


def computed():
    """What the library gives. A later release may word it differently, or choose otherwise."""
    scheduler = contested()
    result = scheduler.run_cycle(now=0)
    node = {"kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": "2"}}}
    space = {"kind": "Namespace", "metadata": {"name": "ml"}}
    text = {"volcano-scheduler.conf": '{"actions": "allocate"}'}
    conf = {"kind": "ConfigMap", "metadata": {"name": "conf"}, "data": text}
    more = inspect.Change("a node", apply=[bs.NodeInfo("n3", bs.Resource({"cpu": 16, GPU: 2}))])
    return {
        "result": result,
        "explanations": [scheduler.explain(name) for name in ("huge", "small", "urgent")],
        "finding": inspect.explain(contested(), "huge", now=0),
        "diff": inspect.diff(contested(), more, now=0),
        "settlement": inspect.settle(contested(), now=0),
        "node usage": inspect.nodes(scheduler.cluster),
        "queue usage": inspect.queues(scheduler, now=0),
        "difference": inspect.Difference("urgent", "it waits", "gang", ("low",)),
        "config check": inspect.check_config({"actions": "alocate"}),
        "dump": formats.from_objects([node, space, conf]),
        "domain": Domain("rack", score=2),
        "outcome": sim.simulate(workload()),
        "trials": sim.sweep(workload(), ["fcfs"]),
        "errors": [
            bs.InputError("is missing", source="a.yaml", subject="Pod a", field="name"),
            bs.ConfigError("unknown plugin", field="tiers[0]"),
            bs.PluginError("mine", "it broke"),
        ],
    }


def parts(value):
    """The attributes of one of our own values, by name. None for anything else."""
    cls = type(value)
    if isinstance(value, enum.Enum | Mapping) or not cls.__module__.startswith("batchsched"):
        return None
    if attrs.has(cls):
        names = [field.name for field in attrs.fields(cls)]
    else:
        slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ())]
        names = [*getattr(cls, "_fields", ()), *slots, *getattr(value, "__dict__", ())]
    missing = [name for name in names if not hasattr(value, name)]
    assert not missing, f"{cls.__name__} lacks {missing}: give it defaults and the base Growing"
    return {name: getattr(value, name) for name in names}


def plain(value):
    """All that a value holds, in Python's own types."""
    if (fields := parts(value)) is not None:
        return {name: plain(part) for name, part in fields.items()}
    if isinstance(value, Mapping):
        return {plain(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, enum.Enum):
        return value.value
    return value if isinstance(value, str | int | float | frozenset | None) else repr(value)


if __name__ == "__main__":
    stored = {name: (pickle.dumps(value), None) for name, value in written().items()}
    stored |= {name: (pickle.dumps(value), plain(value)) for name, value in computed().items()}
    with open(sys.argv[1], "xb") as file:
        file.write(gzip.compress(pickle.dumps(stored), mtime=0))
