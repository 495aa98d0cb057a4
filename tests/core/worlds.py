"""Random clusters and events. A failure shrinks to the few features that it needs."""

import itertools
import random

import attrs
from hypothesis import settings
from hypothesis import strategies as st

from batchsched import (
    HostPort,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    Operator,
    QueueInfo,
    Requirement,
    Resource,
    Selector,
    Spread,
    Taint,
    TaintEffect,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    TaskPhase,
    TaskStatus,
    Toleration,
)

GPU = "nvidia.com/gpu"
FEATURES = (
    *("admission", "affinity", "anti-affinity", "best effort", "big gangs", "few shapes"),
    *("gates", "images", "node events", "ports", "priorities", "queues", "quotas"),
    *("residents", "roles", "selectors", "slots", "spread", "taints", "terminating"),
)
SOFT = TaintEffect.PREFER_NO_SCHEDULE

seeds = st.integers(0, 2**32)
features = st.tuples(*[st.booleans()] * len(FEATURES)).map(
    lambda flags: tuple(itertools.compress(FEATURES, flags))
)


def effort(factor):
    """More or fewer examples than the profile's."""
    return settings(max_examples=round(settings().max_examples * factor))


class World:
    """Makes the objects of one cluster, and then what happens to them."""

    def __init__(self, seed, features=FEATURES, *, nodes=None, jobs=None):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.features = features
        self.serials = itertools.count()
        self.queues = ["default", "red", "blue"] if "queues" in features else ["default"]
        self.node_names = [f"n{i}" for i in range(nodes or self.random.randint(1, 7))]
        self.objects = [*map(self.queue, self.queues), *map(self.node, self.node_names)]
        for _ in range(jobs or self.random.randint(1, 6)):
            self.objects += self.job()

    def has(self, feature, chance=1.0):
        return feature in self.features and self.random.random() < chance

    def queue(self, name):
        return QueueInfo(
            name,
            weight=self.pick([1, 1, 2, 5]),
            priority=int(self.has("priorities", 0.2)),
            capability=Resource({self.pick(["cpu", GPU]): 6} if self.has("quotas", 0.4) else {}),
            guarantee=Resource({"cpu": self.pick([2, 9])} if self.has("quotas", 0.3) else {}),
            open=not self.has("quotas", 0.1),
        )

    def node(self, name):
        cpu, memory, gpus = self.pick([(4, 8, 0), (8, 16, 2), (8, 16, 2), (16, 24, 4), (7, 30, 8)])
        slots = {"pods": self.pick([3, 5, 110])} if self.has("slots", 0.9) else {}
        labels = {"zone": self.pick("abc"), "rack": str(self.random.randrange(5))}
        taints = [Taint("gpu"), Taint("old", effect=SOFT), Taint("slow", effect=SOFT)]
        return NodeInfo(
            name,
            Resource({"cpu": cpu, "memory": f"{memory}Gi", GPU: gpus, **slots}),
            labels={key: value for key, value in labels.items() if self.random.random() < 0.9},
            taints=[taint for taint in taints if self.has("taints", 0.2)],
            unschedulable=self.has("taints", 0.1),
            images={it: 900 * 2**20 for it in ("torch", "jax") if self.has("images", 0.5)},
        )

    def requests(self):
        if self.has("best effort", 0.25):
            return Resource()
        if self.has("few shapes"):
            return self.pick([Resource(cpu=1, memory="1Gi"), Resource(cpu=0.5, memory="3Gi")])
        amounts = {
            "cpu": self.pick([0, 0.25, 0.5, 1, 1, 2, 3]),
            "memory": self.pick([0, "300Mi", "1Gi", "1Gi", "5Gi"]),
            GPU: self.pick([0, 0, 0, 1, 2]),
        }
        return Resource({name: it for name, it in amounts.items() if it} or {"cpu": 1})

    def constraints(self):
        pick, weights = self.pick, [None, None, 10, 70]
        apps = Selector(requirements=[Requirement("app", Operator.NOT_IN, ["x"])])

        def peers():
            selector = pick([{"app": "x"}, {"app": "y"}, {"app": "z"}, apps])
            return {"selector": selector, "topology_key": pick(["metadata.name", "zone", "rack"])}

        if self.has("selectors", 0.4):
            racks = Requirement("rack", pick([Operator.GT, Operator.NOT_IN]), ["1"])
            selector = pick([{"zone": pick("abc")}, Selector(requirements=[racks])])
            others = pick([[], [{"rack": "0"}]])
            yield NodeAffinity(selector, alternatives=others, weight=pick(weights))
        if self.has("taints", 0.5):
            yield Toleration(pick(["gpu", "old", None]))
        if self.has("ports", 0.3):
            yield HostPort(pick([80, 80, 443]), address=pick(["", "10.0.0.1", "10.0.0.2"]))
        for feature, kind in (("affinity", TaskAffinity), ("anti-affinity", TaskAntiAffinity)):
            while self.has(feature, 0.25):
                spaces = pick([[], [], ["default", "lab"]])
                yield kind(**peers(), weight=pick(weights), namespaces=spaces)
        while self.has("spread", 0.3):
            yield Spread(
                **peers(),
                max_skew=pick([1, 1, 2]),
                required=pick([True, False]),
                min_domains=pick([1, 1, 3]),
                honor_affinity=pick([True, False]),
                honor_taints=pick([True, False]),
            )

    def task(self, name, **fields):
        return TaskInfo(
            name,
            self.requests(),
            labels={"app": self.pick("xyz")},
            namespace=self.pick(["default"] * 5 + ["lab"]),
            constraints=list(self.constraints()),
            images=["torch"] if self.has("images", 0.5) else [],
            priority=self.pick([0, 1, 2]) if self.has("priorities") else 0,
            created=self.random.randrange(3),
            **fields,
        )

    def job(self):
        """A lone task, or a job with its tasks, which come in one or two kinds."""
        name, queue, pick = f"j{next(self.serials)}", self.pick(self.queues), self.pick
        if self.has("residents", 0.2):
            return [self.task(name, node=pick(self.node_names), managed=False)]
        if self.random.random() < 0.25:
            return [self.task(name, queue=queue)]
        size = self.random.randint(6, 14) if self.has("big gangs", 0.5) else pick([1, 2, 3, 4])
        kinds = [self.task(name, job=name, role=role) for role in pick(["a", "a", "ab"])]
        tasks = [attrs.evolve(pick(kinds), name=f"{name}-t-{i}") for i in range(size)]
        minimum = pick([size, size, size, max(size // 2, 1), 1, size + self.has("gates", 0.5)])
        job = JobInfo(
            name,
            queue=queue,
            min_available=minimum,
            role_minimums={"a": 1, "b": pick([0, 1, 2])} if self.has("roles", 0.5) else {},
            priority=pick([0, 5, 10]) if self.has("priorities") else 0,
            created=self.random.randrange(3),
        )
        if self.has("admission", 0.7):
            job = attrs.evolve(job, min_resources=sum(it.requests for it in tasks[:minimum]))
        if self.has("residents", 0.3):
            tasks = [attrs.evolve(it, node=pick(self.node_names)) for it in tasks]
        elif self.has("gates", 0.3):
            tasks[0] = attrs.evolve(tasks[0], gates=["hold"])
        return [job, *tasks[: 0 if self.has("admission", 0.1) else size]]

    def stir(self, cluster):
        """Let up to three things happen. Often it is one, which nothing else then masks."""
        for _ in range(self.pick([0, 1, 1, 1, 2, 3])):
            self.pick([self._arrive, self._end, self._end, self._end, self._edit, self._shift])(
                cluster
            )

    def _any(self, views):
        return views[self.pick(sorted(views))] if views else None

    def _arrive(self, cluster):
        for info in self.job():
            cluster.apply(info)

    def _end(self, cluster):
        on_nodes = {n: t for n, t in cluster.tasks.items() if t.node and t.status != "pipelined"}
        one = self._any(on_nodes)
        if one is None:
            return
        whole = one.job is not None and self.random.random() < 0.5
        phase = self.pick([None, None, TaskPhase.SUCCEEDED, TaskPhase.FAILED])
        if self.has("terminating", 0.8) and one.status is TaskStatus.BOUND:
            phase = self.pick([TaskPhase.TERMINATING] * 5 + [TaskPhase.UNKNOWN])
        for name in sorted(on_nodes.keys() & one.job.tasks.keys()) if whole else [one.name]:
            task = on_nodes[name]
            if phase is None:
                cluster.remove(TaskInfo, name)
            else:
                cluster.apply(attrs.evolve(task.info, node=task.node, phase=phase))

    def _edit(self, cluster):
        task = self._any(cluster.tasks)
        if task is None:
            return
        node = task.node if task.status is TaskStatus.BOUND else task.info.node
        match self.random.randrange(7):
            case 0:
                cluster.apply(attrs.evolve(task.info, node=node, labels={"app": self.pick("xyz")}))
            case 1:
                cluster.apply(attrs.evolve(task.info, node=node, requests=self.requests()))
            case 2:
                for member in list(task.job.tasks.values()) if task.job else ():
                    cluster.apply(attrs.evolve(member.info, gates=()))
            case 3:
                cluster.remove(TaskInfo, task.name)
            case 4 if task.info.job in cluster.jobs:
                changes = {"min_available": self.pick([1, 2]), "queue": self.pick(self.queues)}
                cluster.apply(attrs.evolve(task.job.info, **changes))
            case 5 if task.info.job:
                cluster.remove(JobInfo, task.info.job)
            case _:
                name = f"{task.info.job}-t-{100 + next(self.serials)}"
                cluster.apply(attrs.evolve(task.info, name=name, node=None, phase="active"))

    def _shift(self, cluster):
        name = self.pick([*self.node_names, "spare"])
        if self.has("node events", 0.3):
            cluster.remove(NodeInfo, name)
        elif self.has("node events", 0.7):
            cluster.apply(self.node(name))
        elif self.has("quotas", 0.1):
            cluster.remove(QueueInfo, self.pick(self.queues))
        else:
            cluster.apply(self.queue(self.pick(self.queues)))
