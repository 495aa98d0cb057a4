"""A made-up GPU cluster that three teams share."""

import math
import random
from collections.abc import Mapping

import attrs

from batchsched.errors import InputError
from batchsched.formats.traces.workload import GPU, Submission, Workload
from batchsched.model import NodeInfo, QueueInfo, Resource
from batchsched.sim.arguments import checked

_GPUS_PER_NODE = 8
_DAY = 24 * 3600
_SPREAD = 1.0
"""The standard deviation of the logarithm of a run time."""
_SWING = 0.6
"""How far a team's rate of submissions moves from its mean during a day."""
_URGENT = 0.1


@attrs.frozen
class _Team:
    queue: str
    weight: int
    jobs: float
    median_duration: float
    busiest_hour: int
    sizes: Mapping[int, float]


_TEAMS = (
    _Team("research", 3, 0.25, 3600, 15, {1: 30, 2: 15, 4: 20, 8: 20, 16: 10, 32: 4, 64: 1}),
    _Team("product", 2, 0.45, 1800, 10, {1: 50, 2: 25, 4: 15, 8: 10}),
    _Team("batch", 1, 0.30, 2700, 2, {1: 60, 2: 25, 4: 15}),
)


def synthetic(jobs: int = 2000, nodes: int = 32, *, load: float = 0.8, seed: int = 0) -> Workload:
    """`jobs` jobs of 1 to 64 GPUs, which on average ask for `load` times `nodes` 8-GPU nodes.

    Three queues of different weight are busiest at different hours. Run times are log-normal,
    estimates are up to three times too long, and a tenth of the jobs have a high priority.
    """
    seed = checked("seed", seed, int)
    for name, value, kind in (("jobs", jobs, int), ("nodes", nodes, int), ("load", load, float)):
        if checked(name, value, kind) <= 0:
            raise InputError(f"must be above 0, got {value}", subject="synthetic", field=name)
    rng = random.Random(f"synthetic {seed}")
    capacity = nodes * _GPUS_PER_NODE
    teams = [
        attrs.evolve(team, sizes={n: w for n, w in team.sizes.items() if n <= max(8, capacity / 4)})
        for team in _TEAMS
    ]
    rate = load * capacity / sum(team.jobs * _mean_work(team) for team in teams)
    shares = [team.jobs for team in teams]
    requests = {gpus: _amounts(gpus, cores=8, gibibytes=64) for gpus in (1, 2, 4, 8)}
    submissions: list[Submission] = []
    now = 0.0
    while len(submissions) < jobs:
        # Draw at the highest rate, and thin out by the hour.
        now += rng.expovariate(rate * (1 + _SWING))
        [team] = rng.choices(teams, shares)
        busy = 1 + _SWING * math.cos(math.tau * (now / _DAY - team.busiest_hour / 24))
        if rng.random() * (1 + _SWING) > busy:
            continue
        [gpus] = rng.choices(list(team.sizes), list(team.sizes.values()))
        duration = math.ceil(min(_DAY, team.median_duration * rng.lognormvariate(0, _SPREAD)))
        submissions.append(
            Submission(
                f"job-{len(submissions)}",
                requests[min(gpus, _GPUS_PER_NODE)],
                tasks=max(1, gpus // _GPUS_PER_NODE),
                at=int(now),
                duration=duration,
                estimate=math.ceil(duration * rng.uniform(1, 3)),
                queue=team.queue,
                priority=100 if rng.random() < _URGENT else 0,
            )
        )
    machine = _amounts(_GPUS_PER_NODE, cores=12, gibibytes=96)
    machines = [NodeInfo(f"node-{i:0{len(str(nodes - 1))}}", machine) for i in range(nodes)]
    queues = [QueueInfo(team.queue, weight=team.weight) for team in teams]
    return Workload([*machines, *queues], submissions, name="synthetic")


def _amounts(gpus: int, *, cores: int, gibibytes: int) -> Resource:
    return Resource({"cpu": cores, "memory": f"{gibibytes}Gi", GPU: 1}) * gpus


def _mean_work(team: _Team) -> float:
    gpus = sum(size * weight for size, weight in team.sizes.items()) / sum(team.sizes.values())
    return gpus * team.median_duration * math.exp(_SPREAD**2 / 2)
