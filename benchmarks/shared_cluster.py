"""A shared GPU cluster that is never at rest: jobs come, run and go, and most of them wait.

Departments of teams share three pools of nodes. Each job has its own name and labels, and a
coordinator beside its workers. It lasts a random number of cycles, and a victim starts anew.
"""

import itertools
import random
import time

from attrs import evolve

from batchsched import Cluster, Config, CycleResult, Scheduler, check_invariants
from batchsched.model import (
    BudgetInfo,
    JobInfo,
    NamespaceInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    TaskAntiAffinity,
    TaskInfo,
    TaskPhase,
    Usage,
)

from .workloads import require
from .workloads.draft import GPU, HOSTNAME

POOLS = {
    "training": Resource({"cpu": 112, "memory": "1536Gi", GPU: 8, "pods": 110}),
    "tuning": Resource({"cpu": 64, "memory": "512Gi", GPU: 4, "pods": 110}),
    "serving": Resource({"cpu": 32, "memory": "128Gi", GPU: 2, "pods": 110}),
}
COORDINATOR = Resource(cpu=2, memory="4Gi")
PERIOD = 15
"""The seconds between cycles."""
WAITING_PER_NODE = 4

_PLUGINS = [
    ["priority", "gang", "conformance", "pdb"],
    [
        *("overcommit", {"name": "drf", "enablePreemptable": False}, "predicates"),
        *({"name": "capacity", "enableHierarchy": True}, "nodeorder", "binpack"),
    ],
]


class SharedCluster:
    """A host and its scheduler. Jobs last about `lifetime` cycles.

    With `all_differ`, no two jobs ask for the same, and each keeps its workers apart.
    """

    def __init__(
        self,
        nodes: int,
        *,
        evicting: bool,
        lifetime: int = 400,
        all_differ: bool = False,
        seed: int = 0,
    ) -> None:
        self._random = random.Random(seed)
        self._size, self._lifetime, self._all_differ = nodes, lifetime, all_differ
        self._serials = itertools.count()
        self._cycles = 0
        self._ends: dict[int, list[str]] = {}
        self._victims: list[str] = []
        self.ended = 0
        """How many tasks have run to their end."""
        self.cluster = Cluster(self._node() for _ in range(nodes))
        self._open_nodes = list(self.cluster.nodes)
        gpus = sum(node.allocatable[GPU] for node in self.cluster.nodes.values())
        self._teams = self._add_queues(int(gpus))
        self._fill(gpus)
        actions = f"enqueue, allocate, {'preempt, reclaim, ' * evicting}backfill"
        self.scheduler = Scheduler(self.cluster, Config(actions=actions, tiers=_PLUGINS))

    def _node(self) -> NodeInfo:
        name, pool = f"node-{next(self._serials)}", self._random.choice(["training", *POOLS])
        return NodeInfo(name, POOLS[pool], labels={HOSTNAME: name, "pool": pool})

    def _add_queues(self, gpus: int) -> list[str]:
        departments, each = max(self._size // 160, 2), 12
        teams = []
        for department in (f"department-{index}" for index in range(departments)):
            self.cluster.apply(QueueInfo(department, deserved=Resource({GPU: gpus // departments})))
            share = Resource({GPU: gpus // (departments * each)})
            for index in range(each):
                teams.append(f"{department}-team-{index}")
                self.cluster.apply(QueueInfo(teams[-1], parent=department, deserved=share))
        return teams

    def _fill(self, gpus: float) -> None:
        while gpus > 0:
            gpus -= sum(task.requests[GPU] for task in self._submit())
        filler = Scheduler(self.cluster, Config(actions="allocate", tiers=_PLUGINS))
        self._carry_out(filler.run_cycle(now=0))

    def _submit(self) -> list[TaskInfo]:
        draw, serial = self._random, next(self._serials)
        name, pool = f"job-{serial}", draw.choice([*POOLS, None])
        workers = min(int(draw.paretovariate(0.9)), self._size // 10, 256)
        gpus = draw.choice([1, 1, 2, POOLS[pool or "tuning"].units[GPU]])
        memory = gpus * draw.choice([16, 48]) * 2**30 + serial * self._all_differ
        each = Resource({"cpu": gpus * draw.choice([4, 7, 12]), "memory": memory, GPU: gpus})
        labels = {"run": name}
        rules: list[object] = [NodeAffinity({"pool": pool})] if pool else []
        rules += [TaskAntiAffinity(labels)] * self._all_differ
        worker = TaskInfo(name, each, job=name, role="worker", labels=labels, constraints=rules)
        tasks = [evolve(worker, name=f"{name}-worker-{index}") for index in range(workers)]
        if workers > 1:
            tasks.append(TaskInfo(f"{name}-chief-0", COORDINATOR, job=name, role="chief"))
        job = JobInfo(
            name,
            queue=self._teams[int(len(self._teams) * draw.random() ** 2)],  # a few submit most
            priority=draw.choice([1, 1, 1, 5, 5, 9]),
            min_available=len(tasks),
            min_resources=each * workers + COORDINATOR * (workers > 1),
        )
        budgets = [BudgetInfo(name, selector=labels, allowed=1)] * (draw.random() < 0.1)
        for info in (job, *budgets, *tasks):
            self.cluster.apply(info)
        # It ends then, whether it has run or its owner gives up.
        end = self._cycles + 1 + int(draw.expovariate(1 / self._lifetime))
        self._ends.setdefault(end, []).append(name)
        return tasks

    def _churn(self) -> None:
        cluster = self.cluster
        for name in self._victims:
            waiting = evolve(cluster.tasks[name].info, node=None, phase=TaskPhase.ACTIVE)
            cluster.remove(TaskInfo, name)
            cluster.apply(evolve(waiting, started=None))
        for name in self._ends.pop(self._cycles, ()):
            self.ended += cluster.jobs[name].counts.bound
            for task in list(cluster.jobs[name].tasks):
                cluster.remove(TaskInfo, task)
            cluster.remove(JobInfo, name)
            cluster.remove(BudgetInfo, name)
        waiting_now = sum(job.counts.pending for job in cluster.jobs.values())
        while waiting_now < WAITING_PER_NODE * self._size:
            waiting_now += len(self._submit())

    def autoscale(self) -> None:
        """A node comes, the oldest is cordoned, and the cordoned ones go once they are empty."""
        cluster = self.cluster
        cluster.apply(new := self._node())
        self._open_nodes.append(new.name)
        cluster.apply(evolve(cluster.nodes[self._open_nodes.pop(0)].info, unschedulable=True))
        for node in [it for it in cluster.nodes.values() if it.info.unschedulable and not it.tasks]:
            cluster.remove(NodeInfo, node.name)

    def monitor(self) -> None:
        """Reports that none of the configured plugins reads, on a twentieth of the nodes."""
        cluster, note = self.cluster, {"checked": str(self._cycles)}
        usage = Usage(cpu=self._random.random(), memory=0.5, at=self._cycles * PERIOD)
        for name in self._random.sample(self._open_nodes, self._size // 20):
            cluster.apply(evolve(cluster.nodes[name].info, usage=usage, annotations=note))
        cluster.apply(evolve(cluster.queues[self._teams[0]].info, annotations=note))
        cluster.apply(NamespaceInfo("default", labels=note))

    def cycle(self, *, checked: bool = False) -> tuple[float, CycleResult]:
        """The next cycle's CPU seconds and result. If `checked`, a fresh scheduler must agree."""
        self._cycles += 1
        self._churn()
        now = self._cycles * PERIOD
        expected = self.scheduler.fork().run_cycle(now=now) if checked else None
        start = time.process_time()
        result = self.scheduler.run_cycle(now=now)
        seconds = time.process_time() - start
        if expected is not None:
            require(_decisions(result) == _decisions(expected), "a fresh scheduler differs")
            check_invariants(self.cluster)
        self._carry_out(result)
        return seconds, result

    def _carry_out(self, result: CycleResult) -> None:
        cluster, now = self.cluster, self._cycles * PERIOD
        for bind in result.binds:
            cluster.apply(evolve(cluster.tasks[bind.task].info, node=bind.node, started=now))
        self._victims = [eviction.task for eviction in result.evictions]


def _decisions(result: CycleResult) -> list[object]:
    return [*result.binds, *result.pipelined, *result.evictions]
