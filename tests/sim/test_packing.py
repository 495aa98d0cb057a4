import math
import random

import pytest

from batchsched import Card, CardRequest, CardShare, Cluster, Config, NodeInfo, Scheduler, TaskInfo
from batchsched.errors import ConfigError
from batchsched.sim import Submission, Workload, fill, simulate

GPU = "nvidia.com/gpu"
CLASSES = [
    {"cpu": 8, "gpus": 1, "weight": 30},
    {"cpu": 2, "gpus": 0.3, "weight": 25},
    {"cpu": 4, "gpus": 0.6, "models": ["A"], "weight": 20},
    {"cpu": 10, "gpus": 2, "weight": 11},
    {"cpu": 6, "gpus": 0, "weight": 10},
    {"cpu": 1, "gpus": 0.1, "weight": 4},  # beyond the commonest 95%
]


def cards_for(gpus, models=()):
    return (
        [CardRequest(count=math.ceil(gpus), fraction=min(gpus, 1), models=models)] if gpus else []
    )


def scheduler(plugin, classes, objects):
    tier = [{"name": plugin, "arguments": {"classes": classes}}, "deviceshare"]
    return Scheduler(Cluster(objects), Config(tiers=[tier]))


def fits(kind, cpu, free, model):
    cards = sum(part >= 1000 * min(kind["gpus"], 1) for part in free)
    return cpu >= kind["cpu"] and cards >= kind["gpus"] and model in kind.get("models", [model])


def fragments(cpu, free, model):
    total = 0
    for kind in CLASSES[:-1]:
        usable = kind["gpus"] and fits(kind, cpu, free, model)
        lost = [part for part in free if not usable or part < 1000 * min(kind["gpus"], 1)]
        total += kind["weight"] * sum(lost)
    return total / 96 / 1000


def placements(kind, state):
    """The paper's rule, one node and one card at a time."""
    share, count = round(1000 * min(kind["gpus"], 1)), math.ceil(kind["gpus"])
    for name, (cpu, free, model) in state.items():
        if fits(kind, cpu, free, model):
            open_cards = [i for i, part in enumerate(free) if part >= share]
            for taken in [[i] for i in open_cards] if count == 1 else [open_cards[:count]]:
                left = [part - share * (i in taken) for i, part in enumerate(free)]
                after = cpu - kind["cpu"], left, model
                fall = fragments(cpu, free, model) - fragments(*after)
                yield -math.floor(100 / (1 + math.exp(-fall))), name, taken, after


@pytest.mark.parametrize("seed", range(3))
def test_fgd_decides_as_a_plain_rendering_of_the_paper(seed):
    rng = random.Random(seed)
    state = {
        f"n{i}": (rng.choice([16, 24, 40]), [1000] * rng.choice([1, 2, 4]), rng.choice("AB"))
        for i in range(10)
    }
    nodes = [
        NodeInfo(name, {"cpu": cpu}, cards=[Card(str(i), model=model) for i in range(len(free))])
        for name, (cpu, free, model) in state.items()
    ]
    fgd = scheduler("fgd", CLASSES, nodes)
    for i, kind in enumerate(rng.choices(CLASSES, k=50)):
        cards = cards_for(kind["gpus"], kind.get("models", ()))
        fgd.cluster.apply(TaskInfo(f"t{i}", {"cpu": kind["cpu"]}, card_requests=cards))

        binds = [(b.node, [int(it.card) for it in b.cards]) for b in fgd.run_cycle(now=i).binds]

        if best := min(placements(kind, state), default=None):
            assert binds == [best[1:3]]
            state[best[1]] = best[3]
        else:
            assert binds == []
            fgd.cluster.remove(TaskInfo, f"t{i}")


@pytest.mark.parametrize("plugin", ["fgd", "leftovers"])
def test_whole_gpus_are_not_left_without_cores(plugin):
    nodes = [NodeInfo("a", {"cpu": 16, GPU: 2}), NodeInfo("b", {"cpu": 64, GPU: 2})]
    hungry = TaskInfo("t", {"cpu": 12, GPU: 1})

    [bind] = scheduler(plugin, [{"cpu": 8, "gpus": 1}], [*nodes, hungry]).run_cycle(now=0).binds

    assert bind.node == "b"


@pytest.mark.parametrize(("usual", "node"), [(1, "two"), (2, "three")])
def test_leftovers_breaks_up_no_pair_of_gpus_if_tasks_come_in_pairs(usual, node):
    objects = [NodeInfo("two", {GPU: 2}), NodeInfo("three", {GPU: 3}), TaskInfo("t", {GPU: 1})]

    [bind] = scheduler("leftovers", [{"gpus": usual}], objects).run_cycle(now=0).binds

    assert bind.node == node


def test_leftovers_looks_past_the_next_task():
    """Taking 0.2 from 0.7 leaves 0.5, of which 0.2 is then lost. From 0.8 it leaves two 0.3s."""
    node = NodeInfo("n", {"cpu": 8}, cards=[Card("has 0.7"), Card("has 0.8")])
    held = [CardShare("has 0.7", memory=300), CardShare("has 0.8", memory=200)]
    tasks = [TaskInfo("old", node="n", cards=held), TaskInfo("t", card_requests=cards_for(0.2))]

    def card(plugin):
        [bind] = scheduler(plugin, [{"gpus": 0.3}], [node, *tasks]).run_cycle(now=0).binds
        return bind.cards[0].card

    assert (card("fgd"), card("leftovers")) == ("has 0.7", "has 0.8")


@pytest.mark.parametrize(("kind", "message"), [({"gpu": 1}, "'gpus'"), ({"weight": 0}, "above 0")])
def test_a_bad_class_is_refused(kind, message):
    with pytest.raises(ConfigError, match=message):
        scheduler("fgd", [kind], [])


def small_trace():
    nodes = [NodeInfo(f"n{i}", {"cpu": 64}, cards=[Card("0"), Card("1")]) for i in range(10)]
    jobs = [
        Submission(f"j{i}", {"cpu": 1}, duration=5, card_requests=cards_for(gpus))
        for i, gpus in enumerate([0.3, 0.7, 0.5, 1, 2])
    ]
    return Workload([*nodes, NodeInfo("no-gpus", {"cpu": 64})], jobs)


def test_filling_offers_the_ratio_to_the_gpu_nodes_in_a_shuffled_order():
    filled = fill(small_trace(), 1.3, seed=1)

    asked = [sum(it.count * it.fraction for it in job.card_requests) for job in filled.jobs]
    assert sum(asked[:-1]) < 26 <= sum(asked)
    assert sorted(asked[:5]) == [0.3, 0.5, 0.7, 1, 2]
    order = [node.name.partition("-")[2] for node in filled.objects]
    assert sorted(order) == [f"n{i}" for i in range(10)] != order
    assert filled == fill(small_trace(), 1.3, seed=1) != fill(small_trace(), 1.3, seed=2)


@pytest.mark.parametrize("policy", ["default", "fgd", "leftovers"])
def test_the_allocation_of_a_fill_is_what_was_placed(policy):
    outcome = simulate(fill(small_trace()), policy)

    assert {job.state for job in outcome.jobs} == {"running", "gave up"}
    placed = sum(job.size for job in outcome.jobs if job.state == "running")
    assert outcome.metrics.gpu_allocation == pytest.approx(placed / 20)
