"""Where an outcome rests on guarantee 4, 6, 11 or 12, Volcano would differ."""

import pytest

from batchsched import (
    Card,
    CardRequest,
    CardShare,
    Config,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    TaskInfo,
    Topology,
    inspect,
)
from tests.inspect.scenes import gang, gpus, node, scheduler_of

TIERS = [["priority", "gang"], ["predicates", "capacity", "nodeorder"]]
CAPACITY = Config(actions="allocate, preempt, reclaim", tiers=TIERS)
MIXED = [TaskInfo("a-0", gpus(2), job="a"), TaskInfo("a-1", gpus(8), job="a")]
NETWORK = Config().with_plugin(
    {"name": "network-topology-aware", "arguments": {"hypernode.labels": ["rack", "row"]}}
)
LIKES_B = NodeAffinity({"rack": "b"}, weight=10)
CARDS = Config(actions="allocate", tiers=[*TIERS, ["deviceshare"]])
VGPU, CARD_MEMORY = "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory"


def sharing(name, memory, **fields):
    return TaskInfo(name, {"cpu": "1m"}, card_requests=[CardRequest(memory=memory)], **fields)


def single(name, size, **fields):
    """Its minimum lets Volcano evict it too."""
    return gang(name, 1, size, minimum=0, **fields)


SCENES = {
    "another arrangement": (
        "default",
        node("n1"),
        node("n2", 2),
        JobInfo("a", min_available=2),
        MIXED,
    ),
    "which would evict it": (
        CAPACITY,
        node("n1"),
        single("old", 4, on="n1"),
        gang("urgent", 1, 8, priority=9),
        gang("a", 1, 4),
    ),
    "its own queue and from others together": (
        CAPACITY,
        node("n1"),
        QueueInfo("default", deserved=gpus(8)),
        QueueInfo("q"),
        single("own", 4, on="n1"),
        single("loan", 4, on="n1", queue="q"),
        gang("a", 1, 8, priority=9),
    ),
    "on other nodes than its own": (
        CAPACITY,
        node("n1"),
        QueueInfo("default", capability=gpus(4)),
        single("lost", 4, on="gone"),
        gang("a", 1, 4, priority=9),
    ),
    "tests each borrower alone": (
        CAPACITY,
        node("n1"),
        QueueInfo("idle", guarantee=gpus(4), deserved=gpus(4)),
        QueueInfo("q", reclaimable=False),
        single("loan", 4, on="n1", queue="q"),
        gang("a", 1, 4),
    ),
    "larger guarantee lifts": (
        "default",
        node("n1"),
        QueueInfo("default", guarantee=gpus(6), capability=gpus(2)),
        gang("a", 1, 4),
    ),
    "stays Completed": (
        "default",
        node("n1"),
        JobInfo("done", min_resources=gpus(8), phase="Completed"),
        gang("a", 1, 8, min_resources=gpus(8)),
    ),
    "spares nobody: also small-0": (
        CAPACITY,
        node("n1"),
        single("small", 2, on="n1"),
        single("large", 6, on="n1", priority=1),
        gang("a", 1, 6, priority=9),
    ),
    "perhaps that of dear-0": (
        CAPACITY,
        [node("n1"), node("n2")],
        single("dear", 8, on="n1", priority=1),
        single("cheap", 8, on="n2"),
        gang("a", 1, 8, priority=9),
    ),
    "fewest network domains": (
        NETWORK,
        [node(f"n{i}", labels={"rack": rack, "row": "r"}) for i, rack in enumerate("abbcdd")],
        gang("a", 4, 8, topology=Topology("row")),
    ),
    "that its tasks prefer": (
        NETWORK,
        [node(f"n{i}", labels={"rack": rack, "row": "r"}) for i, rack in enumerate("ab")],
        gang("a", 2, 4, topology=Topology("rack"), tasks={"constraints": [LIKES_B]}),
    ),
    "a card that is coming free is held for urgent": (
        CARDS,
        NodeInfo("n1", {"cpu": 1}, cards=[Card("c", memory=10)]),
        sharing("leaving", 6, node="n1", phase="terminating", cards=[CardShare("c", memory=6)]),
        sharing("urgent", 9, priority=9),
        sharing("a", 3),
    ),
    "for each card of a pod": (
        CARDS,
        NodeInfo(
            "n1",
            {VGPU: 20, CARD_MEMORY: 20},
            cards=[Card(c, model="NVIDIA", memory=10) for c in "cd"],
        ),
        QueueInfo("default", capability={CARD_MEMORY: 8}),
        TaskInfo("a", {VGPU: 2, CARD_MEMORY: 12}, card_requests=[CardRequest(count=2, memory=6)]),
    ),
    "the larger guarantee": (
        "default",
        node("n1"),
        QueueInfo("default", guarantee=gpus(6), capability=gpus(2)),
        gang("a", 3, 2, minimum=1),
    ),
    "by moving x-0": (
        Config(actions="allocate, consolidate", tiers=TIERS),
        [node("n1"), node("n2")],
        single("x", 2, on="n1"),
        single("y", 4, on="n2"),
        gang("a", 1, 8),
    ),
    None: ("default", node("n1", 16), JobInfo("a", min_available=2), MIXED),
}


@pytest.mark.parametrize("words", SCENES)
def test_the_difference_is_told_for_the_cycle_and_for_the_job(words):
    config, *objects = SCENES[words]
    scheduler = scheduler_of(*objects, config=config)

    found = inspect.volcano_differences(scheduler, now=0)

    assert [words in difference.instead for difference in found] == [True] * bool(words)
    assert list(inspect.explain(scheduler, "a", now=0).differences) == found
