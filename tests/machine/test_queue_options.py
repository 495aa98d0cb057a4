"""The hostile host, with queues that state run times, orders, users and GPU models."""

import attrs

from batchsched import Config, JobInfo, NodeInfo, QueueInfo, Resource, TaskInfo
from batchsched.testing import check_guarantees

GPU = "nvidia.com/gpu"
MODELS = ("a100", "t4")


def with_options(info, dice):
    if isinstance(info, NodeInfo):
        labels = {**info.labels, "nvidia.com/gpu.product": dice.choice(MODELS)}
        return attrs.evolve(info, labels=labels)
    if isinstance(info, JobInfo | TaskInfo):
        return attrs.evolve(info, labels={**info.labels, "user": dice.choice(["ann", "bob"])})
    assert isinstance(info, QueueInfo)
    options = {
        "preempt_min_runtime": 20,
        "reclaim_min_runtime": 5,
        "strict_order": True,
        "user_capability": Resource({dice.choice([GPU, "cpu"]): dice.randint(1, 6)}),
        "user_turns": True,
        "model_capability": {dice.choice([*MODELS, "*"]): dice.randint(0, 4)},
        "model_deserved": {dice.choice(MODELS): dice.randint(1, 4)},
    }
    return attrs.evolve(info, **{key: it for key, it in options.items() if dice.random() < 0.35})


def test_the_options_hold_and_survive_forks_and_restarts():
    seen = check_guarantees(Config.preset("production"), steps=300, decorate=with_options)
    assert seen["binds"] > 20
