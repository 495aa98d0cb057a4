"""Small busy clusters: most jobs wait, and between cycles work ends and the inventory changes."""

import itertools
import random

from attrs import evolve

from batchsched import (
    BudgetInfo,
    Cluster,
    JobInfo,
    NamespaceInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Resource,
    Spread,
    Taint,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    TaskPhase,
    Toleration,
    Usage,
)
from tests.core.worlds import GPU

TEAMS = ("red", "blue", "green")
SPACES = ("lab", "web")


class Crowd:
    """`edits` names the kinds of change to the inventory: any of the keys of `EDITS`."""

    def __init__(self, seed, edits=(), *, tree=False, nodes=None):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.edits, self.tree = edits, tree
        self.serials = itertools.count()
        self.peers, self.budgets = self.pick([0, 0, 0.3]), self.pick([0, 0.5])
        self.leaving = {}
        nodes = [self.node(f"n{i}") for i in range(nodes or self.pick([2, 3, 5, 8]))]
        queues = [*map(self.queue, TEAMS), *[QueueInfo("org", deserved={GPU: 6})] * tree]
        self.cluster = Cluster([*nodes, *queues, *map(self.quota, SPACES)])
        for _ in range(4 * len(nodes)):
            self.submit()

    def chance(self, probability):
        return self.random.random() < probability

    def node(self, name):
        cpu, gpus = self.pick([(8, 4), (8, 4), (16, 8), (6, 0)])
        return NodeInfo(
            name,
            Resource({"cpu": cpu, GPU: gpus, "pods": self.pick([4, 110, 110])}),
            labels={"zone": self.pick("ab"), "model": self.pick("xy")},
            taints=[Taint("gpu")] * self.chance(0.3),
        )

    def queue(self, name):
        return QueueInfo(
            name,
            parent="org" if self.tree and self.chance(0.6) else None,
            weight=self.pick([1, 2, 5]),
            priority=int(self.chance(0.1)),
            deserved={GPU: self.pick([0, 2, 4])},
            capability={GPU: self.pick([2, 5])} if self.chance(0.3) else {},
            guarantee={GPU: 2} if self.chance(0.15) else {},
            open=self.chance(0.93),
            reclaimable=self.chance(0.9),
        )

    def quota(self, space):
        hard, used = {"cpu": self.pick([6, 12, 99])}, {"cpu": self.pick([0, 4])}
        return QuotaInfo(space, namespace=space, hard=hard, used=used)

    def submit(self):
        """A gang of equal workers, mostly with a launcher that differs from them."""
        pick, name = self.pick, f"j{next(self.serials)}"
        own, space = {"job": name, "app": pick("pq")}, pick(SPACES)
        rules = [Toleration("gpu")] * self.chance(0.7)
        rules += [NodeAffinity({"model": pick("xyz")})] * self.chance(0.3)
        if self.chance(self.peers):
            others = {"selector": {"app": pick("pq")}, "namespace_selector": {"tier": "gold"}}
            peers = [TaskAntiAffinity({"job": name}), Spread({"job": name}, topology_key="zone")]
            rules.append(pick([*peers, TaskAffinity(**others), TaskAntiAffinity(**others)]))
        requests = Resource({"cpu": pick([1, 2, 3]), GPU: pick([0, 1, 1, 2, 4])})
        workers, common = pick([1, 1, 2, 2, 3, 5]), {"job": name, "labels": own, "namespace": space}
        tasks = [
            TaskInfo(f"{name}-w-{i}", requests, role="w", constraints=rules, uid="0", **common)
            for i in range(workers)
        ]
        if self.chance(0.6):
            small = Resource(pick([{"cpu": 1}, {"cpu": 1}, {"cpu": 5}, {}]))
            tasks.append(TaskInfo(f"{name}-l-0", small, role="l", uid="0", **common))
        spare = int(workers > 1 and self.chance(0.2))
        roles = {"w": workers - spare, "l": len(tasks) - workers}
        job = JobInfo(
            name,
            queue=pick(TEAMS),
            namespace=space,
            priority=pick([0, 0, 10, 100]),
            min_available=len(tasks) - spare,
            role_minimums=roles if self.chance(0.7) else {},
            min_resources=requests * (workers - spare) if self.chance(0.8) else None,
            estimate=pick([20, 50, 500]),
        )
        budget = BudgetInfo(name, selector={"job": name}, namespace=space, allowed=pick([0, 1, 9]))
        for info in (job, *[budget] * self.chance(self.budgets), *tasks[: 9 * self.chance(0.95)]):
            self.cluster.apply(info)

    def carry_out(self, result):
        """A bind may be refused, or confirmed late. A victim takes up to two cycles to go."""
        cluster = self.cluster
        for bind in result.binds:
            if self.chance(0.02):
                cluster.refuse(bind)
            elif self.chance(0.9):
                cluster.apply(evolve(cluster.tasks[bind.task].info, node=bind.node))
        for eviction in result.evictions:
            self.leaving[eviction.task] = self.pick([0, 1, 2])

    def stir(self):
        """Often one thing alone happens, so that nothing else masks it."""
        cluster = self.cluster
        for name, cycles in list(self.leaving.items()):
            self.leaving[name] = cycles - 1
            if not cycles and (task := cluster.tasks.get(name)):
                again = {"uid": f"u{next(self.serials)}", "node": None, "phase": TaskPhase.ACTIVE}
                cluster.apply(evolve(task.info, **again))
        for _ in range(self.pick([0, 1, 1, 1, 2, 4])):
            if self.edits and self.chance(0.6):
                EDITS[self.pick(self.edits)](self)
            else:
                self.pick([self.submit, self._finish, self._finish, self._edit_job])()

    def _any(self, views):
        return views[self.pick(sorted(views))]

    def _finish(self):
        running = {name: job for name, job in self.cluster.jobs.items() if job.counts.bound}
        if running:
            job = self._any(running)
            for name in list(job.tasks):
                self.cluster.remove(TaskInfo, name)
            self.cluster.remove(JobInfo, job.name)
            self.cluster.remove(BudgetInfo, job.name)

    def _edit_job(self):
        if self.cluster.jobs:
            info = self._any(self.cluster.jobs).info
            budget = BudgetInfo(
                info.name, selector={"job": info.name}, namespace=info.namespace, allowed=0
            )
            edits = [evolve(info, priority=self.pick([0, 100])), evolve(info, queue=TEAMS[0])]
            edits += [evolve(info, min_resources={"cpu": 1}), budget, evolve(budget, allowed=9)]
            self.cluster.apply(self.pick(edits))

    def edit_node(self, change):
        if self.cluster.nodes:
            info = self._any(self.cluster.nodes).info
            self.cluster.apply(evolve(info, **change(info)))

    def edit_queue(self, *fields):
        name, field = self.pick(TEAMS), self.pick(fields)
        new = evolve(self.queue(name), annotations={"hold": self.pick("ny")})
        old = self.cluster.queues[name].info if name in self.cluster.queues else new
        self.cluster.apply(evolve(old, **{field: getattr(new, field)}))


def _label(crowd):
    key, value = crowd.pick([("zone", "abc"), ("model", "xyz"), ("seen", "123"), ("hold", "ny")])
    crowd.edit_node(lambda info: {"labels": {**info.labels, key: crowd.pick(value)}})


def _measure(crowd):
    usage = Usage(cpu=crowd.pick([0.1, 0.95]), memory=0.1, at=0)
    crowd.edit_node(lambda _: {"usage": usage})


EDITS = {
    "node added": lambda it: it.cluster.apply(it.node(f"{it.pick('an')}{next(it.serials)}")),
    "node removed": lambda it: it.cluster.remove(NodeInfo, f"n{it.pick(range(5))}"),
    "node replaced": lambda it: it.cluster.apply(it.node(f"n{it.pick(range(5))}")),
    "node resized": lambda it: it.edit_node(lambda _: {"allocatable": it.node("n").allocatable}),
    "node cordoned": lambda it: it.edit_node(lambda n: {"unschedulable": not n.unschedulable}),
    "node tainted": lambda it: it.edit_node(lambda n: {"taints": [Taint("gpu")] * (not n.taints)}),
    "node labelled": _label,
    "node annotated": lambda it: it.edit_node(lambda _: {"annotations": {"hold": it.pick("ny")}}),
    "node measured": _measure,
    "queue limited": lambda it: it.edit_queue("capability", "guarantee", "deserved", "weight"),
    "queue switched": lambda it: it.edit_queue("open", "reclaimable", "priority"),
    "queue moved": lambda it: it.edit_queue("parent"),
    "queue removed": lambda it: it.cluster.remove(QueueInfo, it.pick([*TEAMS, "org"])),
    "queue replaced": lambda it: it.cluster.apply(it.queue(it.pick(TEAMS))),
    "queue annotated": lambda it: it.edit_queue("annotations"),
    "namespace labelled": lambda it: it.cluster.apply(
        NamespaceInfo(it.pick(SPACES), labels={"tier": it.pick(["gold", "tin"])})
    ),
    "namespace removed": lambda it: it.cluster.remove(NamespaceInfo, it.pick(SPACES)),
    "quota replaced": lambda it: it.cluster.apply(it.quota(it.pick(SPACES))),
    "quota removed": lambda it: it.cluster.remove(QuotaInfo, it.pick(SPACES)),
}
