"""A hall of rows of racks. A node's name starts with its rack's, which is one letter."""

from batchsched import (
    Cluster,
    Config,
    HyperNodeInfo,
    JobInfo,
    NodeInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)

NAME = "network-topology-aware"
WHOLE = Resource(cpu=2)


def hall(racks="abcd", size=2, allocatable=WHOLE):
    rows = [racks[i : i + 2] for i in range(0, len(racks), 2)]
    return [
        *(
            NodeInfo(f"{rack}-{i}", allocatable, labels={"rack": rack, "row": row})
            for row in rows
            for rack in row
            for i in range(size)
        ),
        *(HyperNodeInfo(it, tier=1, tier_name="rack", selectors=[{"rack": it}]) for it in racks),
        *(HyperNodeInfo(row, tier=2, tier_name="row", children=list(row)) for row in rows),
        HyperNodeInfo("hall", tier=3, children=rows),
    ]


def gang(name, size, requests=WHOLE, on=(), **fields):
    nodes = [*on, *[None] * (size - len(on))]
    return [
        JobInfo(name, **{"min_available": size, **fields}),
        *(TaskInfo(f"{name}-{i}", requests, job=name, node=node) for i, node in enumerate(nodes)),
    ]


def busy(*nodes, **fields):
    return [TaskInfo(f"on-{node}", WHOLE, node=node, **fields) for node in nodes]


def config(arguments=None, actions="enqueue, allocate, backfill", **flags):
    plugin = {"name": NAME, "arguments": arguments, **flags}
    tiers = [["priority", "gang", "conformance", "pdb"], ["predicates", "proportion", plugin]]
    return Config(actions=actions, tiers=tiers)


def schedule(*objects, config=config()):  # noqa: B008
    scheduler = Scheduler(Cluster([it for some in objects for it in some]), config)
    result = scheduler.run_cycle(now=0)
    check_invariants(scheduler.cluster)
    return scheduler, result


def racks_of(decisions):
    return "".join(sorted({decision.node[0] for decision in decisions}))


def reason(scheduler, task):
    return str(scheduler.explain(task))
