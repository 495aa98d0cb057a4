"""Random objects for a small, crowded cluster. Names are few, so that events collide."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import attrs

from batchsched import (
    BudgetInfo,
    Card,
    CardRequest,
    HostPort,
    HyperNodeInfo,
    Info,
    JobInfo,
    NodeAffinity,
    NodeGroups,
    NodeInfo,
    QueueInfo,
    QuotaInfo,
    Resource,
    Selector,
    Spread,
    SubgroupPolicy,
    Taint,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Toleration,
    Topology,
    Usage,
)
from batchsched.model import Constraint
from batchsched.testing.promises import Features

T = TypeVar("T")

GPU = "nvidia.com/gpu"
NODES = ("n0", "n1", "n2", "n3", "n4", "n5")
JOBS = ("a", "b", "c", "d", "e", "f", "g", "h")
LONERS = ("s0", "s1", "s2", "s3", "s4", "s5")
QUEUES = ("default", "q1", "q2", "q3")
PARENTS = ("p1", "p2")
APPS = ("red", "blue", "green")
RACKS = ("r0", "r1", "r2")
_ZONES = ("east", "west")
_GROUPS = ("g0", "g1")


class Maker:
    """Makes objects with these `features`. Each cluster has its own taste for the rare ones."""

    def __init__(self, dice: random.Random, features: Features):
        self.dice = dice
        self.features = features
        self._spice = self.one_of(0, 0.5, 1, 1, 2)
        self._queues = QUEUES[: self.one_of(1, 2, 2, 3, 4)]
        self._priorities: Sequence[int] = (0, 1, 2, 3, 5, 8)
        self._two_currencies = features.deserved and self.chance(0.4)
        """Whether most tasks need cpu and GPUs, so that a queue can be rich in only one of them."""
        if self._two_currencies:
            self._queues, self._spice = QUEUES[: self.one_of(2, 2, 2, 3)], self.one_of(0, 0, 0.5)

    def one_of(self, *options: T) -> T:
        return options[self.dice.randrange(len(options))]

    def chance(self, probability: float) -> bool:
        return self.dice.random() > 1 - probability

    def rarely(self, probability: float) -> bool:
        return self.chance(probability * self._spice)

    def cluster(self) -> list[Info]:
        count = self.one_of(1, 1, 2) if self._two_currencies else self.one_of(1, 2, 2, 3, 3, 4, 6)
        objects: list[Info] = [self.node(name) for name in NODES[:count]]
        parents = PARENTS if self.features.queue_tree else ()
        objects += [self.queue(name) for name in (*self._queues, *parents)]
        if self.features.topology:
            objects += [self.hypernode(name) for name in (*RACKS, "spine")]
        if self.features.budgets:
            objects += [self.budget(app) for app in APPS if self.rarely(0.3)]
        # Early work of low priority, mostly in one queue, gives later work something to evict.
        later = self._queues, self._priorities
        self._queues, self._priorities = self._queues[: self.one_of(1, 1, 2, 4)], (0, 0, 1)
        for name in JOBS[: self.one_of(2, 3, 4)]:
            objects += self.gang(name, 0)
        objects += [self.loner(name, 0) for name in LONERS[: self.one_of(0, 2, 4)]]
        self._queues, self._priorities = later
        return objects

    def node(self, name: str) -> NodeInfo:
        features, number = self.features, NODES.index(name)
        amounts = {"cpu": self.one_of(4, 3, 4, 6), "memory": 2**30 * self.one_of(8, 4, 16)}
        amounts |= {GPU: self.one_of(2, 1, 4)} if self.chance(0.6) else {}
        amounts |= {"cpu": 8, "memory": 2**36, GPU: 4} if self._two_currencies else {}
        amounts |= {"pods": self.one_of(3, 2, 5)} if self.rarely(0.1) else {}
        labels = {"zone": _ZONES[number % 2], "rack": RACKS[number // 2]}
        if self.rarely(0.1):
            labels = {"rack": self.one_of(*RACKS)}
        if features.node_groups and self.chance(0.8):
            labels["volcano.sh/nodegroup-name"] = self.one_of(*_GROUPS)
        if features.revocable and self.chance(0.3):
            labels["volcano.sh/revocable-zone"] = "rz1"
        cards = [self._card(f"c{i}") for i in range(self.one_of(2, 0, 1, 2) * features.cards)]
        if cards and GPU in amounts and self.chance(0.7):
            amounts[GPU] = len(cards)
        load = Usage(cpu=self.one_of(0.1, 0.5, 0.95), memory=self.one_of(0.1, 0.5), at=0)
        return NodeInfo(
            name,
            Resource(amounts),
            labels=labels,
            taints=[Taint("special")] * (features.constraints and self.rarely(0.1)),
            unschedulable=self.rarely(0.04),
            cards=cards,
            usage=load if features.usage else None,
        )

    def _card(self, name: str) -> Card:
        model, slots = self.one_of("A", "A", "B"), self.one_of(None, None, 2)
        memory = self.one_of(1000, 1000, 600)
        return Card(name, model=model, memory=memory, slots=slots, healthy=not self.rarely(0.05))

    def _share(self) -> Resource:
        amounts = {"cpu": self.one_of(4, 2, 1, 8), GPU: self.one_of(2, 1, 0, 4)}
        if self._two_currencies:
            cpu, gpus = self.one_of((6, 1), (2, 3), (6, 2), (2, 2), (5, 1), (3, 3))
            return Resource({"cpu": cpu, GPU: gpus})
        return Resource({name: n for name, n in amounts.items() if self.chance(0.75)})

    def queue(self, name: str) -> QueueInfo:
        features, more = self.features, dict[str, Any]()
        if features.queue_tree and self.chance(0.3 if name in PARENTS else 0.8):
            more["parent"] = self.one_of(*PARENTS) if name != "p1" or self.rarely(0.1) else None
            if name == "p2" and not self.rarely(0.1):
                more["parent"] = "p1"
        if features.weighted_tree and self.chance(0.8):
            path, weights = f"root/{self.one_of(*PARENTS)}/{name}", f"1/2/{self.one_of(1, 3)}"
            more["annotations"] = {
                "volcano.sh/hierarchy": path,
                "volcano.sh/hierarchy-weights": weights,
            }
        if features.node_groups and self.chance(0.8):
            more["node_groups"] = NodeGroups(
                required=self.one_of(_GROUPS, _GROUPS[:1]), preferred=self.one_of((), _GROUPS[1:])
            )
        for field, probability in (("capability", 0.25), ("guarantee", 0.15)):
            if self.rarely(probability):
                more[field] = self._share()
        if features.deserved and self.chance(0.85):
            more["deserved"] = self._share()
        return QueueInfo(
            name,
            weight=self.one_of(1, 1, 2, 3),
            priority=int(self.rarely(0.1)),
            open=not self.rarely(0.03),
            reclaimable=not self.rarely(0.1),
            **more,
        )

    def hypernode(self, name: str) -> HyperNodeInfo:
        if name not in RACKS:
            children = self.one_of(RACKS[:2], RACKS, RACKS[1:])
            return HyperNodeInfo(name, tier=2, tier_name="spine", children=children)
        return HyperNodeInfo(name, tier=1, tier_name="rack", selectors=[Selector({"rack": name})])

    def budget(self, app: str) -> BudgetInfo:
        return BudgetInfo(app, selector=Selector({"app": app}), allowed=self.one_of(1, 0, 2, 3))

    def quota(self) -> QuotaInfo:
        return QuotaInfo(
            "quota", hard=self._share() * 2, used=self.one_of(Resource(), self._share())
        )

    def priority(self) -> int:
        return self.one_of(*self._priorities)

    def queue_name(self) -> str:
        return self.one_of(*QUEUES, *PARENTS) if self.rarely(0.03) else self.one_of(*self._queues)

    def requests(self) -> Resource:
        if self.rarely(0.08):
            return Resource()
        amounts = {"cpu": self.one_of(1, 1, 1, 2, 2, 0.5, 3)}
        amounts |= {"memory": 2**30 * self.one_of(1, 2, 4)} if self.chance(0.4) else {}
        amounts |= {GPU: self.one_of(1, 1, 2)} if self.chance(0.2) else {}
        if self._two_currencies and self.chance(0.95):
            amounts = {"cpu": self.one_of(1, 2, 3, 4, 5), GPU: self.one_of(1, 1, 2, 4)}
        return Resource({"memory": 2**64} if self.rarely(0.005) else amounts)

    def _constraint(self) -> Constraint:
        peers, key = Selector({"app": self.one_of(*APPS)}), self.one_of("metadata.name", "zone")
        weight = self.one_of(None, None, None, 10)
        options: Sequence[Constraint] = (
            HostPort(80),
            Toleration("special"),
            NodeAffinity(Selector({"zone": self.one_of(*_ZONES)}), weight=weight),
            TaskAntiAffinity(peers, topology_key=key, weight=weight),
            TaskAffinity(peers, topology_key=key, weight=weight),
            Spread(peers, topology_key=key, required=weight is None),
        )
        return self.one_of(*options)

    def _card_request(self) -> CardRequest:
        part: dict[str, Any] = self.one_of({"fraction": 0.5}, {"memory": 300}, {"memory": 700}, {})
        count, cores = self.one_of(1, 1, 1, 2), self.one_of(0, 0, 30, 60)
        return CardRequest(count=count, cores=cores, models=["A"] * self.rarely(0.2), **part)

    def task(self, name: str, now: float) -> TaskInfo:
        features = self.features
        constrained = features.constraints and self.rarely(0.25)
        revocable = features.revocable and self.chance(0.4)
        return TaskInfo(
            name,
            self.requests(),
            uid=str(self.dice.randrange(1000)),
            labels={"app": self.one_of(*APPS)},
            annotations={"volcano.sh/revocable-zone": "*"} if revocable else {},
            constraints=[self._constraint() for _ in range(constrained * self.one_of(1, 1, 2))],
            created=now if self.chance(0.5) else None,
            preemptable=not self.rarely(0.04),
            may_preempt=not self.rarely(0.04),
            critical=self.rarely(0.03),
            cooldown=30 * self.rarely(0.06),
            card_requests=[self._card_request()] if features.cards and self.chance(0.4) else [],
        )

    def loner(self, name: str, now: float) -> TaskInfo:
        return attrs.evolve(self.task(name, now), queue=self.queue_name(), priority=self.priority())

    def _topology(self) -> Topology | None:
        if not self.features.topology or self.chance(0.5):
            return None
        tiers: Sequence[int | str] = (1, 1, 2, "rack", "spine")
        tier = "unheard-of" if self.rarely(0.03) else self.one_of(*tiers)
        return Topology(tier, required=not self.chance(0.25))

    def gang(self, name: str, now: float) -> list[JobInfo | TaskInfo]:
        size, like = self.one_of(1, 2, 2, 3, 4, 4, 6), self.task(name, now)
        size = self.one_of(size, 1, 1, 2) if self._two_currencies else size
        tasks = [
            attrs.evolve(
                (unlike := self.task(name, now) if self.rarely(0.15) else like),
                name=f"{name}-w-{i}",
                job=name,
                role="worker" if i else "chief",
                labels={**unlike.labels, "part": str(i // 2), "job": name},
                priority=self.priority() * self.rarely(0.2),
                gates=["wait"] * self.rarely(0.02),
            )
            for i in range(size)
        ]
        if size > 1 and self.features.constraints and self.chance(0.3):
            tie = self._tie(name)
            tasks[1:] = [attrs.evolve(it, constraints=[*it.constraints, tie]) for it in tasks[1:]]
            tasks[0] = attrs.evolve(tasks[0], constraints=self.one_of([], [], [tie]))
        if size > 1 and self.chance(0.4):  # a launcher, whose name sorts first or last
            small = Resource(cpu=self.one_of(1, 0.5, 2))
            renamed = self.one_of(f"{name}-launcher", f"{name}-w-9")
            tasks[0] = attrs.evolve(tasks[0], name=renamed, requests=small, card_requests=())
        return [self.job(name, tasks, now), *tasks]

    def _tie(self, job: str) -> Constraint:
        """A rule among a gang's own members."""
        own, key = Selector({"job": job}), self.one_of("zone", "zone", "metadata.name")
        kind = self.one_of(TaskAffinity, TaskAffinity, TaskAntiAffinity, Spread)
        tie: Constraint = kind(own, topology_key=key)
        return tie

    def job(self, name: str, tasks: Sequence[TaskInfo], now: float) -> JobInfo:
        size, more = len(tasks), dict[str, Any]()
        minimum = self.one_of(size, size, (size + 1) // 2, 1)
        minimum = self.one_of(0, size + 1) if self.rarely(0.04) else minimum
        if self.chance(0.4):
            more["min_resources"] = sum((task.requests for task in tasks[:minimum]), Resource())
        if self.features.progress and tasks and self.chance(0.12):  # more tasks are to come
            more["min_resources"] = sum((task.requests for task in tasks), tasks[0].requests)
        if self.rarely(0.15):
            more["role_minimums"] = {"chief": 1, "worker": self.one_of(0, 1, 2)}
        if size > 1 and self.rarely(0.2):
            least, topology = self.one_of(1, 0, size // 2), self._topology()
            more["subgroups"] = [
                SubgroupPolicy(
                    "pair", keys=["part"], size=2, min_subgroups=least, topology=topology
                )
            ]
        if self.features.task_topology and size > 1 and self.chance(0.5):
            wish = self.one_of("affinity", "anti-affinity")
            more["annotations"] = {f"volcano.sh/task-topology-{wish}": "chief,worker"}
        return JobInfo(
            name,
            queue=self.queue_name(),
            min_available=minimum,
            priority=self.priority(),
            uid=str(self.dice.randrange(1000)),
            created=now if self.chance(0.5) else None,
            preemptable=not self.rarely(0.04),
            topology=self._topology(),
            estimate=self.one_of(None, 20, 100, 1000),
            checkpoint=self.one_of(None, None, 0, 20) if self.features.progress else None,
            max_wait=60 if self.rarely(0.1) else None,
            **more,
        )
