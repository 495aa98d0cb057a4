"""Learn which job to start next, by the cross-entropy method. Needs the extra `learning`.

    python examples/learn_an_order.py [TRACE [NODES]]

The policy scores each waiting job by a weighted sum of its features. It is trained on small
synthetic clusters, and compared with `fcfs` on a larger one, or on your trace.
"""

import functools
import sys

import numpy as np

from batchsched.sim import SchedulingEnv, read_workload, simulate, synthetic


def slowdown(env, weights, seed=0):
    """Play one episode, and return its mean bounded slowdown."""
    observation, info = env.reset(seed=seed)
    ended = False
    while not ended:
        scores = np.where(info["action_mask"], observation["jobs"] @ weights, -np.inf)
        observation, _, ended, _, info = env.step(scores.argmax())
    return info["outcome"].metrics.mean_bounded_slowdown


def train(generations=6, population=16, jobs=128):
    env = SchedulingEnv(functools.partial(synthetic, jobs, 2, load=2))
    random = np.random.default_rng(0)
    mean = np.zeros(env.observation_space["jobs"].shape[1])
    spread = np.ones_like(mean)
    for generation in range(generations):
        candidates = random.normal(mean, spread, (population, len(mean)))
        results = [slowdown(env, weights, seed=generation) for weights in candidates]
        best = candidates[np.argsort(results)[: population // 4]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.1
    return mean


def compare(weights, workload):
    fcfs = simulate(workload, "fcfs").metrics.mean_bounded_slowdown
    return slowdown(SchedulingEnv(workload), weights), fcfs


if __name__ == "__main__":
    unseen = read_workload(*sys.argv[1:]) if sys.argv[1:] else synthetic(1000, 8, load=1.1, seed=1)
    learnt, fcfs = compare(train(), unseen)
    print(f"Mean bounded slowdown on {unseen.name}: {learnt:,.1f} learnt, {fcfs:,.1f} under fcfs")
