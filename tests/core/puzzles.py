"""Small clusters with one awkward gang, and whether it fits, by trying everything."""

import itertools
import random
from collections import Counter

from batchsched import (
    HostPort,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    QueueInfo,
    Resource,
    Spread,
    SubgroupPolicy,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    TaskStatus,
    Topology,
)
from tests.core.naive_nodes import feasible, is_selected

GPU = "nvidia.com/gpu"
HOST = "metadata.name"
LEVELS = ["rack", "zone"]


class Puzzle:
    """The gang is `job` with its `members`. `residents` run, each as a job of its own."""

    def __init__(self, seed, *, topology=False, crowded=False):
        self.random = random.Random(seed)
        self.pick = pick = self.random.choice
        self.nodes = [self._node(f"n{i}") for i in range(self.random.randint(2, 5))]
        self.residents = list(self._residents(crowded))
        self.quota = pick([None] * 5 + [10, 16])
        roles = self.random.sample("abcde", pick([1, 2, 2, 2, 3, 3, 4, 5]))
        counts = [self.random.randint(1, 8 - len(roles)), *(pick([1, 1, 1, 2]) for _ in roles[1:])]
        split = self.chance(0.25)
        self.members = [
            member
            for role, count in zip(roles, counts, strict=True)
            for member in self._members(role, count, roles, split)
        ][:7]
        size, present = len(self.members), Counter(member.role for member in self.members)
        limit = Topology(pick(LEVELS)) if topology and self.chance(0.6) else None
        policy = SubgroupPolicy(
            "part", keys=["part"], size=2, min_subgroups=pick([1, 2]), topology=limit
        )
        self.job = JobInfo(
            "gang",
            queue="q",
            priority=9,
            min_available=pick([size, size, size, self.random.randint(1, size)]),
            role_minimums={role: pick([1, n]) for role, n in present.items() if self.chance(0.25)},
            subgroups=[policy] * split,
            topology=Topology(pick(LEVELS)) if topology and self.chance(0.6) else None,
        )

    def chance(self, odds):
        return self.random.random() < odds

    @property
    def objects(self):
        queue = QueueInfo("q", capability=Resource(cpu=self.quota) if self.quota else Resource())
        return [queue, *self.nodes, *self.residents, self.job, *self.members]

    def _node(self, name):
        zone = self.pick("xyz"[: self.pick([2, 3])])
        labels = {"zone": zone, "rack": zone + self.pick("01"), "disk": self.pick(["ssd", "hdd"])}
        sizes = {"cpu": self.pick([3, 4, 5, 6, 8, 12]), GPU: self.pick([0, 2, 4, 4])}
        return NodeInfo(name, Resource(sizes), labels=labels)

    def _residents(self, crowded):
        for node in self.nodes:
            idle = node.allocatable["cpu"]
            for i in range(self.pick([0, 1, 2, 2] if crowded else [0, 0, 1])):
                if (cpu := self.pick([1, 2, 3, 4])) <= idle:
                    idle -= cpu
                    yield TaskInfo(
                        f"on-{node.name}-{i}",
                        Resource(cpu=cpu),
                        node=node.name,
                        queue="q",
                        labels={"role": self.pick("a" + "r" * 7)},
                    )

    def _members(self, role, count, roles, split):
        pick = self.pick
        requests = Resource({"cpu": pick([1, 1, 2, 2, 3, 4]), GPU: pick([0, 0, 0, 1, 2])})

        def peers():
            selector = pick([{"job": "gang"}, {"role": role}, {"role": pick(roles)}])
            return {"selector": selector, "topology_key": pick([HOST, "zone", "zone", "rack"])}

        rules = [NodeAffinity({"disk": "ssd"})] * self.chance(0.12)
        rules += [HostPort(80)] * self.chance(0.06)
        rules += [TaskAffinity(**peers())] * self.chance(0.25)
        rules += [TaskAntiAffinity(**peers())] * self.chance(0.12)
        while self.chance(0.22):
            rules.append(Spread(**peers(), max_skew=pick([1, 1, 2])))
        for i in range(count):
            labels = {"job": "gang", "role": role, "index": str(i)}
            labels |= {"part": pick("012")} if split and self.chance(0.85) else {}
            name = f"gang-{role}-{i}"
            yield TaskInfo(name, requests, job="gang", role=role, labels=labels, constraints=rules)

    # The rules, spelt out. A placement is a tuple of (member, node).

    def is_whole(self, placement):
        job, members = self.job, [member for member, _ in placement]
        roles = Counter(member.role for member in members)
        minimums = Counter(job.role_minimums)
        if minimums.total() <= job.min_available and minimums - roles:
            return False
        for policy in job.subgroups:
            parts = Counter(member.labels["part"] for member in members if "part" in member.labels)
            if len(parts) < policy.min_subgroups or min(parts.values()) < policy.size:
                return False
        return len(members) >= job.min_available

    def nodes_for(self, member, placement, residents):
        by_name = {node.name: node for node in self.nodes}
        everyone = [*((task, by_name[task.node]) for task in residents), *placement]
        cpu = sum(task.requests.units["cpu"] for task, _ in [*everyone, (member, None)])
        if self.quota and cpu > 1000 * self.quota:
            return []
        idle = self._idle(placement, residents)

        def is_close(node):
            limits = [(self.job.topology, placement)]
            if self.job.subgroups and (part := member.labels.get("part")):
                own = [pair for pair in placement if pair[0].labels.get("part") == part]
                limits.append((self.job.subgroups[0].topology, own))
            return all(
                at.labels[limit.tier] == node.labels[limit.tier]
                for limit, fellows in limits
                if limit
                for _, at in fellows
            )

        candidates = [n for n in self.nodes if _slots(member, idle[n.name]) and is_close(n)]
        placed = [(task, node, TaskStatus.BOUND) for task, node in everyone]
        return candidates and feasible(member, candidates, self.nodes, placed)

    def _idle(self, placement, residents):
        idle = {node.name: dict(node.allocatable.units) for node in self.nodes}
        for task, at in [*((t, t.node) for t in residents), *((t, n.name) for t, n in placement)]:
            for name, amount in task.requests.units.items():
                idle[at][name] = idle[at].get(name, 0) - amount
        return idle

    def fits(self, *, without=(), only=None):
        """Whether some members can start in some order; or all of `only`, on the nodes it gives."""
        residents = [task for task in self.residents if task.name not in without]
        members = [member for member in self.members if only is None or member.name in only]
        seen, minimum = set(), self.job.min_available
        all_needed = len(members) == minimum
        if self._lacks_room(residents) or (
            all_needed and not self.is_whole([(member, None) for member in members])
        ):
            return False

        def kind(member):
            return member.role, member.labels.get("part", ""), only[member.name] if only else ""

        def extend(placement, left):
            key = tuple(sorted((kind(member), node.name) for member, node in placement))
            if key in seen:
                return False
            seen.add(key)
            if self.is_whole(placement) and not (only and left):
                return True
            if len(placement) + self._most_that_fit(left, placement, residents) < minimum:
                return False
            return any(
                extend(
                    (*placement, (member, node)), [other for other in left if other is not member]
                )
                for member in {kind(member): member for member in left}.values()
                for node in self.nodes_for(member, placement, residents)
                if only is None or only[member.name] == node.name
            )

        return extend((), members)

    def _most_that_fit(self, members, placement, residents):
        """Only saves time: each role has all the idle room to itself, and no rule about others."""
        idle, most = self._idle(placement, residents), 0
        for role, count in Counter(member.role for member in members).items():
            member = next(member for member in members if member.role == role)
            nodes = (node for node in self.nodes if is_selected(member, node))
            most += min(count, sum(_slots(member, idle[node.name]) for node in nodes))
        return most

    def _lacks_room(self, residents):
        """Only saves time: the smallest members that could make the minimum are too large."""
        for name in ("cpu", GPU):
            smallest = sorted(member.requests[name] for member in self.members)
            room = sum(node.allocatable[name] for node in self.nodes)
            room = min(room, self.quota or room) if name == "cpu" else room
            held = sum(task.requests[name] for task in residents)
            if sum(smallest[: self.job.min_available]) > max(room - held, 0):
                return True
        return False

    def eviction_helps(self):
        """Whether the gang fits without some choice of residents."""
        names = [task.name for task in self.residents]
        attracted = any(
            isinstance(rule, TaskAffinity | Spread)
            for member in self.members
            for rule in member.constraints
        )
        # Only a resident that some member's rule counts can be of use to the gang.
        useful = [task.name for task in self.residents if attracted and task.labels["role"] == "a"]
        keeps = [kept for n in range(len(useful) + 1) for kept in itertools.combinations(useful, n)]
        return any(self.fits(without=set(names) - set(kept)) for kept in keeps)

    def fewest_victims(self, enough):
        """How many residents must go for the gang to fit, if `enough` are known to do."""
        names = [task.name for task in self.residents]
        for count in range(enough):
            if any(self.fits(without=gone) for gone in itertools.combinations(names, count)):
                return count
        return enough


def _slots(member, idle):
    amounts = member.requests.units.items()
    return max(min(idle.get(name, 0) // amount for name, amount in amounts if amount), 0)


def planted(seed, *, nodes=40, workers=60):
    """Many workers and up to four others, on nodes cut down to about what one placement needs."""
    chance = random.Random(seed)
    pick, names = chance.choice, [f"n{i}" for i in range(nodes)]
    labels = {name: {"zone": (zone := pick("xyz")), "rack": zone + pick("012")} for name in names}
    roomy = [NodeInfo(name, Resource(cpu=1000), labels=labels[name]) for name in names]
    roles = ["worker", *"abcd"[: chance.randint(1, 4)]]
    members = []
    for role in roles:
        selector = pick([{"job": "gang"}, {"role": "worker"}, {"role": pick(roles)}])
        rule = pick(
            [
                None,
                None,
                TaskAffinity(selector, topology_key=pick(["zone", "zone", "rack", HOST])),
                TaskAntiAffinity(selector, topology_key=HOST),
                Spread(selector, topology_key=pick(["zone", "rack"])),
            ]
        )
        common = {"job": "gang", "labels": {"job": "gang", "role": role}, "role": role}
        requests, rules = Resource(cpu=chance.randint(2, 7)), [rule] if rule else []
        for i in range(workers if role == "worker" else 1):
            members.append(TaskInfo(f"gang-{role}-{i}", requests, constraints=rules, **common))
    placed, used = [], Counter()
    for member in chance.sample(members, len(members)):
        if options := feasible(member, roomy, roomy, placed):
            placed.append((member, node := pick(options), TaskStatus.BOUND))
            used[node.name] += member.requests["cpu"]
    return [
        *(NodeInfo(n, Resource(cpu=used[n] + pick([0, 0, 1])), labels=labels[n]) for n in names),
        JobInfo("gang", min_available=len(placed)),
        *(member for member, _, _ in placed),
    ]
