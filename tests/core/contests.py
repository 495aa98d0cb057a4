"""Small full clusters with one starving job, and every way of making room for it."""

import itertools
import random
from collections import Counter

import attrs
from hypothesis import strategies as st

from batchsched import (
    BudgetInfo,
    Cluster,
    Config,
    HostPort,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Scheduler,
    TaskAntiAffinity,
    TaskInfo,
    check_invariants,
)
from tests.core.naive import BOUND, HELD, PIPELINED, TERMINATING, Naive, share
from tests.core.worlds import GPU

TWISTS = (
    *("anti-affinity", "budgets", "gang", "gangs spared", "ports", "protections", "quotas"),
    *("rivals", "selectors", "unequal members"),
)
MOST_RESIDENTS = 8

twists = st.tuples(*[st.booleans()] * len(TWISTS)).map(
    lambda flags: tuple(itertools.compress(TWISTS, flags))
)


class Contest:
    """The job `urgent` wants room by `kind`.

    Under reclaim there is only cpu, so that what a task lacks is the same on every node.
    """

    def __init__(self, kind, seed, twists):
        self.kind, self.twists = kind, twists
        self.random = random.Random(seed)
        self.pick = self.random.choice
        gpus = {GPU: 2} if kind == "preempt" else {}
        self.nodes = [
            NodeInfo(
                f"n{i}",
                Resource({"cpu": self.pick([4, 5, 6]), **gpus}),
                labels={"zone": self.pick("ab")},
            )
            for i in range(self.pick([1, 2, 2, 3]))
        ]
        self.objects = [*self.nodes, *self._queues(), *self._residents(), *self._urgent()]
        if "budgets" in twists:
            for app in "xy":
                allowed = self.pick([0, 1, 1, 2, 3])
                self.objects.append(BudgetInfo(app, selector={"app": app}, allowed=allowed))
        gang = {"name": "gang", f"enable{kind.title()}able": "gangs spared" in twists}
        self.config = Config(
            actions=["enqueue", "allocate", kind],
            tiers=[
                ["priority", gang, "conformance", "pdb"],
                ["predicates", "proportion", "nodeorder", "binpack"],
            ],
        )
        self.before, self.gone = Naive(Cluster(self.objects)), []
        self.jobs = {job.name: job for job in self.before.jobs}

    def _has(self, twist, chance):
        return twist in self.twists and self.random.random() < chance

    def _queues(self):
        capability = {"cpu": self.pick([5, 7, 9])} if self._has("quotas", 0.7) else {}
        yield QueueInfo("default", weight=self.pick([1, 2, 4]), capability=Resource(capability))
        for name in ("red", "blue"):
            guarantee = Resource({"cpu": self.pick([1, 3])} if self._has("quotas", 0.3) else {})
            yield QueueInfo(
                name, guarantee=guarantee, reclaimable=not self._has("protections", 0.2)
            )

    def _task(self, name, job):
        constraints = [HostPort(80)] if self._has("ports", 0.3) else []
        if self._has("anti-affinity", 0.5 if job == "urgent" else 0.15):
            key = self.pick(["zone", "metadata.name"])
            constraints.append(TaskAntiAffinity({"app": self.pick("xyz")}, topology_key=key))
        if job == "urgent" and self._has("selectors", 0.5):
            constraints.append(NodeAffinity({"zone": self.pick(self.nodes).labels["zone"]}))
        gpus = self.pick([0, 0, 1, 2]) if self.kind == "preempt" else 0
        return TaskInfo(
            name,
            Resource({"cpu": self.pick([1, 1, 2, 2, 3]), GPU: gpus}),
            job=job,
            labels={"app": self.pick("xyz")},
            constraints=constraints,
            preemptable=not self._has("protections", 0.1),
            critical=self._has("protections", 0.1),
            created=0,
        )

    def _residents(self):
        idle = {node.name: node.allocatable for node in self.nodes}
        tasks = []
        for i in range(20):
            task = self._task(f"r{i}", job=f"j{self.random.randrange(5)}")
            fitting = [name for name, room in idle.items() if task.requests <= room]
            if fitting and len(tasks) < MOST_RESIDENTS:
                tasks.append(attrs.evolve(task, node=self.pick(fitting), started=-i))
                idle[tasks[-1].node] -= task.requests
        queues = ["default"] * 9 + ["red"] if self.kind == "preempt" else ["red", "blue"] * 3
        for job, size in Counter(task.job for task in tasks).items():
            yield JobInfo(
                job,
                queue=self.pick(["default", *queues]),
                min_available=self.pick([1, size, size, max(size - 1, 1)]),
                priority=self.pick([0, 1, 1, 2, 3, 3, 5, 7]),
                created=0,
            )
        yield from tasks

    def _urgent(self):
        size = self.pick([2, 2, 3]) if "gang" in self.twists else 1
        yield JobInfo("urgent", min_available=size, priority=5, created=1)
        task = self._task("urgent", "urgent")
        for rival in range(self.pick([1, 2]) if "rivals" in self.twists else 0):
            # Equal tasks that go first, and may fail, leave the search with something cached.
            name, members = f"rival{rival}", self.pick([1, 1, 3])
            yield JobInfo(name, min_available=members, priority=5, created=0)
            yield from (attrs.evolve(task, name=f"{name}-{i}", job=name) for i in range(members))
        for i in range(size):
            yield attrs.evolve(task, name=f"urgent-t-{i}")
            task = self._task("urgent", "urgent") if "unequal members" in self.twists else task

    def decide(self):
        """The victims and the nodes of `urgent`. What its rivals got is then taken as given."""
        cluster = Cluster(self.objects)
        result = Scheduler(cluster, self.config).run_cycle(now=10)
        check_invariants(cluster)
        places = [*result.binds, *result.pipelined]
        self.gone = [it.task for it in result.evictions if it.for_job != "urgent"]
        self.before.where |= {name: (TERMINATING, cluster.tasks[name].node) for name in self.gone}
        self.before.where |= {it.task: (PIPELINED, it.node) for it in places if it.job != "urgent"}
        victims = frozenset(it.task for it in result.evictions if it.for_job == "urgent")
        return victims, {it.task: it.node for it in places if it.job == "urgent"}

    def permitted_sets(self):
        residents = [task for job in self.jobs.values() for task in self.before.members(job, BOUND)]
        each = [task for task in residents if self._may_go(task)]
        sets = (it for size in range(len(each) + 1) for it in itertools.combinations(each, size))
        return [frozenset(task.name for task in it) for it in sets if self._may_go_together(it)]

    def _may_go(self, task):
        job = self.jobs[task.job]
        if self.kind == "preempt":
            justified = job.queue == "default" and job.priority < self.jobs["urgent"].priority
        else:
            justified = job.queue != "default" and self.before.queues[job.queue].reclaimable
        return justified and task.preemptable and not task.critical

    def _may_go_together(self, victims):
        for budget in (it for it in self.objects if isinstance(it, BudgetInfo)):
            spenders = [*victims, *(self.before.tasks[name] for name in self.gone)]
            if sum(budget.selector.matches(task.labels) for task in spenders) > budget.allowed:
                return False
        units = {name: [] for name in self.before.queues}
        for job in self.jobs.values():
            lost = [task.requests.units["cpu"] for task in victims if task.job == job.name]
            left = len(self.before.members(job, BOUND)) - len(lost)
            if lost and "gangs spared" in self.twists and left < job.min_available:
                if left:
                    return False
                lost = [sum(lost)]
            units[job.queue] += lost
        return self.kind == "preempt" or all(self._can_lose(*it) for it in units.items() if it[1])

    def _can_lose(self, queue, units):
        """The share is tested before each victim, so the largest goes last."""
        left = self.before.in_queue(queue, *HELD)["cpu"] - sum(units)
        guaranteed = self.before.queues[queue].guarantee.units.get("cpu", 0)
        return left >= guaranteed and left + max(units) > self.before.deserved[queue]["cpu"]

    def splits(self, victims, fewer):
        """Whether `fewer` keeps part of a job that reclaim took as one victim, which it may."""
        jobs = [{t.name for t in self.before.members(job, BOUND)} for job in self.jobs.values()]
        whole = [it for it in jobs if it <= victims and "gangs spared" in self.twists]
        return self.kind == "reclaim" and any(set() < it & fewer < it for it in whole)

    def fits(self, victims, nodes=None):
        """Whether the gang has a place without them: on these `nodes`, or by greedy choice."""
        naive, job = self.before, self.jobs["urgent"]
        untouched = dict(naive.where)
        naive.where |= {name: (TERMINATING, untouched[name][1]) for name in victims}
        tasks = naive.tasks_of["urgent"]
        fits = all(naive.put(job, task, ["future"], nodes and nodes[task.name]) for task in tasks)
        naive.where = untouched
        return fits

    def cost(self, victims):
        """The last victim queue that is needed, then the highest priority."""
        jobs = [self.jobs[self.before.tasks[name].job] for name in victims]
        naive = self.before
        held = {j.queue: naive.in_queue(j.queue, *HELD) for j in jobs}
        ranks = [-share(it, naive.deserved[queue]) for queue, it in held.items()]
        return (max(ranks), max(job.priority for job in jobs)) if jobs else ()
