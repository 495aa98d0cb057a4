import itertools
import random

import pytest

from batchsched import (
    Card,
    CardRequest,
    CardShare,
    Cluster,
    Config,
    JobInfo,
    NodeInfo,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.errors import ConfigError, ConfigWarning
from batchsched.formats import from_objects

GPU = "nvidia.com/gpu"


def node(*cards, name="n", gpus=0, **more):
    cards = [Card(card) if isinstance(card, str) else card for card in cards]
    return NodeInfo(name, Resource({"cpu": 64, GPU: gpus}), cards=cards, **more)


def asks(name="new", *, annotations=None, job=None, priority=0, **request):
    requests = [CardRequest(**request)]
    return TaskInfo(
        name, card_requests=requests, annotations=annotations or {}, job=job, priority=priority
    )


def holds(name, card, memory, cores=0, *, on="n", **more):
    return TaskInfo(name, node=on, cards=[CardShare(card, memory=memory, cores=cores)], **more)


def config(actions="allocate", **arguments):
    arguments = {f"deviceshare.{key}": value for key, value in arguments.items()}
    plugins = ["priority", "gang", "predicates", {"name": "deviceshare", "arguments": arguments}]
    return Config(actions=actions, tiers=[plugins])


def cards_given(*objects, config=None):
    cluster = Cluster(objects)
    result = Scheduler(cluster, config or Config.preset("gpu-packing")).run_cycle(now=0)
    check_invariants(cluster)
    return {bind.task: [share.card for share in bind.cards] for bind in result.binds}


def test_two_half_used_cards_are_not_one_free_card():
    objects = [node("a", "b"), holds("x", "a", 500), holds("y", "b", 500), asks(fraction=0.6)]
    scheduler = Scheduler(Cluster(objects), Config.preset("gpu-packing"))

    assert not scheduler.run_cycle(now=0).binds
    assert "1 with too little free on their cards" in scheduler.explain("new").reason

    scheduler.cluster.remove(TaskInfo, "y")
    [bind] = scheduler.run_cycle(now=1).binds
    assert bind.cards == (CardShare("b", memory=600),)


@pytest.mark.parametrize(("size", "parts"), [(1000, 3), (100, 10), (81920, 7), (80 * 2**30, 5)])
def test_equal_fractions_fill_a_card_exactly(size, parts):
    tasks = [asks(f"t{i}", fraction=1 / parts) for i in range(parts + 1)]

    assert len(cards_given(node(Card("a", memory=size)), *tasks)) == parts


@pytest.mark.parametrize(
    ("card", "held", "wanted", "fits"),
    [
        (Card("a"), (600, 0), {"memory": 400}, True),
        (Card("a"), (600, 0), {"memory": 401}, False),
        (Card("a"), (1, 0), {}, False),
        (Card("a"), (1, 70), {"memory": 1, "cores": 30}, True),
        (Card("a"), (1, 70), {"memory": 1, "cores": 31}, False),
        (Card("a"), (1, 0), {"memory": 1, "cores": 100}, False),
        (Card("a"), (1, 100), {"memory": 1}, False),
        (Card("a", slots=2), (1, 0), {"memory": 1}, True),
        (Card("a", slots=1), (1, 0), {"memory": 1}, False),
        (Card("a", healthy=False), (1, 0), {"memory": 1}, False),
        (Card("a", model="T4"), (1, 0), {"memory": 1, "models": ["A10", "T4"]}, True),
        (Card("a", model="T4"), (1, 0), {"memory": 1, "models": ["A10"]}, False),
        (Card("a"), (1, 0), {"memory": 1, "count": 2}, False),
        (Card("a"), (10**30, 0), {"memory": 0}, False),
        (Card("a"), (1, 0), {"memory": 10**30, "count": 10**30}, False),
    ],
)
def test_what_a_card_takes(card, held, wanted, fits):
    assert bool(cards_given(node(card), holds("old", "a", *held), asks(**wanted))) is fits


@pytest.mark.parametrize(
    ("arguments", "card"),
    [
        ({}, "a"),
        ({"GPUSharingEnable": True, "SchedulePolicy": "binpack"}, "a"),
        ({"VGPUEnable": True}, "d"),
        ({"VGPUEnable": True, "SchedulePolicy": "binpack"}, "b"),
        ({"VGPUEnable": True, "SchedulePolicy": "spread"}, "c"),
    ],
)
def test_the_order_among_cards(arguments, card):
    objects = [node(*"abcd"), holds("x", "a", 100), holds("y", "b", 500), holds("z", "d", 100)]

    assert cards_given(*objects, asks(memory=100), config=config(**arguments)) == {"new": [card]}


def test_packing_prefers_the_node_with_the_fullest_card():
    objects = [node("a", name="n1"), node("u", "v", name="n2"), holds("x", "v", 500, on="n2")]

    assert cards_given(*objects, asks(fraction=0.5)) == {"new": ["v"]}


def test_several_requests_may_share_a_card_but_one_request_takes_distinct_ones():
    requests = [CardRequest(count=2, memory=400), CardRequest(memory=600), CardRequest(memory=600)]
    task = TaskInfo("new", card_requests=requests)

    assert cards_given(node("a", "b"), task) == {"new": ["a", "b", "a", "b"]}
    assert cards_given(node("a", "b"), holds("x", "b", 1), task) == {}


@pytest.mark.parametrize("seed", range(10))
def test_a_request_is_served_exactly_when_enough_cards_have_room(seed):
    rng = random.Random(seed)
    sizes = {(n, f"{n}-{i}"): rng.choice([8, 16]) for n in "pqr" for i in range(rng.randrange(4))}
    machines = [
        node(*(Card(card, memory=size) for (on, card), size in sizes.items() if on == n), name=n)
        for n in "pqr"
    ]
    cluster, free = Cluster(machines), dict(sizes)
    scheduler = Scheduler(cluster, Config.preset("gpu-packing"))
    for i in range(25):
        count, memory = rng.choice([1, 1, 2]), rng.randint(1, 9)
        roomy = [on for (on, _), left in free.items() if left >= memory]
        cluster.apply(asks(f"t{i}", count=count, memory=memory))
        binds = scheduler.run_cycle(now=i).binds
        assert bool(binds) == any(roomy.count(n) >= count for n in "pqr")
        for bind in binds:
            assert len({share.card for share in bind.cards}) == count
            for share in bind.cards:
                free[bind.node, share.card] -= share.memory
        if not binds:
            cluster.remove(TaskInfo, f"t{i}")
    assert min(free.values(), default=0) >= 0


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_whole_gpus_and_shares_never_take_the_same_card(order):
    requests = [
        {"requests": Resource({GPU: 1})},
        {"card_requests": [CardRequest(fraction=0.6)]},
        {"card_requests": [CardRequest(fraction=0.6)]},
    ]
    tasks = [TaskInfo(f"t{i}", **requests[kind]) for i, kind in enumerate(order)]

    assert list(cards_given(node("a", "b", gpus=2), *tasks)) == ["t0", "t1"]


def test_a_share_joins_a_used_card_while_whole_gpus_hold_the_others():
    whole = TaskInfo("whole", Resource({GPU: 1}), node="n")
    objects = [node("a", "b", gpus=2), whole, holds("x", "b", 500), asks(memory=500)]

    assert cards_given(*objects, config=config()) == {"new": ["b"]}
    assert cards_given(*objects, config=config(WholeResource="")) == {"new": ["a"]}


def evicted(*objects):
    result = Scheduler(Cluster(objects), config("allocate, preempt")).run_cycle(now=100)
    return sorted(eviction.task for eviction in result.evictions)


def test_eviction_frees_one_card_at_the_least_cost():
    residents = [
        holds("alone", "b", 900, started=1),
        holds("pair-1", "a", 450, started=2),
        holds("pair-2", "a", 450, started=3),
        TaskInfo("bystander", Resource(cpu=1), node="n", started=4),
    ]

    assert evicted(node("a", "b"), *residents, asks(fraction=1, priority=5)) == ["alone"]


def test_eviction_passes_over_a_card_that_it_cannot_clear_or_use():
    cards = [Card("a", model="A10"), Card("b", model="T4"), Card("c", model="T4")]
    residents = [
        holds("wrong-model", "a", 1000),
        holds("small", "b", 100),
        holds("protected", "b", 600, preemptable=False),
        holds("right-1", "c", 500),
        holds("right-2", "c", 500),
    ]
    urgent = asks(fraction=0.8, models=["T4"], priority=5)

    assert evicted(node(*cards), *residents, urgent) == ["right-1", "right-2"]


def test_a_whole_gpu_task_evicts_the_shares_of_one_card():
    residents = [holds("low", "a", 100), holds("high", "b", 100, priority=9)]
    urgent = TaskInfo("urgent", Resource({GPU: 1}), priority=5)

    assert evicted(node("a", "b", gpus=2), *residents, urgent) == ["low"]


def test_a_freed_card_goes_to_its_nominee():
    cluster = Cluster([node("a"), holds("victim", "a", 700), asks(memory=900, priority=5)])
    scheduler = Scheduler(cluster, config("allocate, preempt"))
    scheduler.run_cycle(now=0)
    cluster.apply(asks("small", memory=200))
    assert not scheduler.run_cycle(now=1).binds

    cluster.remove(TaskInfo, "victim")

    assert [bind.task for bind in scheduler.run_cycle(now=2).binds] == ["new"]


@pytest.mark.parametrize(
    ("annotations", "cards"),
    [
        ({}, ["GPU-1"]),
        ({"nvidia.com/use-gputype": "v100, t4"}, ["GPU-2"]),
        ({"nvidia.com/nouse-gputype": "a100"}, ["GPU-2"]),
        ({"nvidia.com/use-gputype": "a100", "nvidia.com/nouse-gputype": "a100"}, ["GPU-1"]),
        ({"volcano.sh/vgpu-use-gpuuuid": "GPU-2"}, ["GPU-2"]),
        ({"volcano.sh/vgpu-nouse-gpuuuid": "GPU-1,GPU-2"}, None),
        ({"volcano.sh/vgpu-mode": "hami-core"}, ["GPU-1"]),
        ({"volcano.sh/vgpu-mode": "mig"}, None),
    ],
)
def test_volcanos_vgpu_annotations_choose_among_cards(annotations, cards):
    kinds = ["Other-X", "NVIDIA-A100", "NVIDIA-Tesla T4"]
    register = "".join(f"GPU-{i},10,16000,{kind},true,hami-core:" for i, kind in enumerate(kinds))
    room = {"pods": 9, "volcano.sh/vgpu-number": 30, "volcano.sh/vgpu-memory": 48000}
    limits = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 4000}
    manifests = [
        {
            "kind": "Node",
            "metadata": {"name": "n", "annotations": {"volcano.sh/node-vgpu-register": register}},
            "status": {"allocatable": room},
        },
        {
            "kind": "Pod",
            "metadata": {"name": "p", "annotations": annotations},
            "spec": {"schedulerName": "volcano", "containers": [{"resources": {"limits": limits}}]},
        },
    ]

    assert cards_given(*from_objects(manifests).objects).get("default/p") == cards


def test_a_job_can_ask_for_a_card_for_each_task():
    apart = {"volcano.sh/vgpu-podgroup-policy": "spread"}
    tasks = [asks(f"t{i}", job="j", memory=1, annotations=apart) for i in range(4)]
    objects = [node("a", "b"), node("a", name="o"), holds("x", "a", 1), JobInfo("j"), *tasks]

    assert cards_given(*objects) == {"t0": ["a"], "t1": ["b"], "t2": ["a"]}


@pytest.mark.parametrize("machines", [[], [node()]])
def test_a_cluster_without_cards_says_so(machines):
    scheduler = Scheduler(Cluster([*machines, asks()]), Config.preset("gpu-packing"))

    assert not scheduler.run_cycle(now=0).binds
    assert ("without a card" if machines else "no nodes") in scheduler.explain("new").reason


def test_bad_arguments_are_errors_and_live_ones_warnings():
    with pytest.raises(ConfigError, match="only one of"):
        config(VGPUEnable=True, GPUNumberEnable=True)
    with pytest.raises(ConfigError, match="did you mean 'binpack'"):
        config(SchedulePolicy="binpak")
    with pytest.warns(ConfigWarning, match="NodeLockEnable"):
        config(NodeLockEnable=True)
