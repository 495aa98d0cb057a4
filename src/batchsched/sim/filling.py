"""The fill experiment of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023)."""

import random

import attrs

from batchsched.errors import InputError
from batchsched.formats.traces import Submission, Workload
from batchsched.model import Info, NodeInfo, TaskInfo
from batchsched.sim.arguments import checked
from batchsched.sim.gpus import gpus_asked, gpus_of, nodes_among

_MAX_RATIO = 100


def fill(workload: Workload, ratio: float = 1.3, *, seed: int = 0) -> Workload:
    """Turn `workload` into a test of packing, whose result is `Metrics.gpu_allocation`.

    Its jobs are shuffled, then cut short or extended by random draws until they ask for `ratio`
    times the GPUs. One arrives each second and leaves unless it fits at once; none ends.
    Only nodes with GPUs are kept. Their names get a shuffled number, since names break ties.
    """
    checked("workload", workload, Workload)
    seed = checked("seed", seed, int)
    if not 0 < checked("ratio", ratio, float) <= _MAX_RATIO:
        raise InputError(f"must be above 0 and at most {_MAX_RATIO}, got {ratio}", field="fill")
    nodes = [node for _, node in sorted(nodes_among(workload.objects).items()) if gpus_of(node)]
    if not nodes or not any(map(gpus_asked, workload.jobs)):
        raise InputError(
            "filling needs nodes with GPUs and jobs that use them", source=workload.name
        )
    rng = random.Random(f"fill {seed}")
    rng.shuffle(nodes)
    names = {node.name: f"{i:0{len(str(len(nodes)))}}-{node.name}" for i, node in enumerate(nodes)}
    objects: list[Info] = [
        attrs.evolve(info, node=names.get(info.node, info.node))
        if isinstance(info, TaskInfo) and info.node
        else info
        for info in workload.objects
        if not isinstance(info, NodeInfo)
    ]
    objects += [attrs.evolve(node, name=names[node.name]) for node in nodes]
    jobs = _offers(list(workload.jobs), ratio * sum(map(gpus_of, nodes)), rng)
    return attrs.evolve(workload, objects=objects, jobs=jobs, resident_duration=None)


def _offers(jobs: list[Submission], gpus: float, rng: random.Random) -> list[Submission]:
    rng.shuffle(jobs)
    offers: list[Submission] = []
    while gpus > 0:
        at = len(offers)
        job = jobs[at] if at < len(jobs) else rng.choice(jobs)
        name = f"{job.name}#{at}"
        offers.append(
            attrs.evolve(job, name=name, at=at, duration=None, estimate=None, patience=0, after=())
        )
        gpus -= gpus_asked(job) * job.tasks
    return offers
