"""A scheduler to check by eye: the default configuration, with every sum counted afresh.

It reads only what the host said and each task's status and node, and changes nothing.
Where the greedy order fails, any valid placement of a gang is as good as another. So there it is
shown the one that was found, and checks it; and for a small gang, that none was overlooked.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from fractions import Fraction

from batchsched import JobPhase, TaskStatus
from tests.core.naive_nodes import best_node, feasible

PENDING, GATED, PIPELINED, BOUND, TERMINATING, STUCK, SUCCEEDED, *_ = TaskStatus
READY = (BOUND, SUCCEEDED)
PLACED = (*READY, PIPELINED)
VALID = (*PLACED, PENDING, GATED)
HELD = (BOUND, PIPELINED)
USED = (BOUND, TERMINATING, STUCK)


def guaranteed(queue, name):
    return min(queue.guarantee.units.get(name, 0), queue.capability.units.get(name, math.inf))


def demand(*tasks):
    total = Counter()
    for task in tasks:
        for name, amount in (*task.requests.units.items(), ("pods", 1)):
            if amount:
                total[name] = total.get(name, 0) + amount
    return total


def task_key(task):
    index = re.fullmatch(r".*-.*-(\d+)", task.name)
    name = re.sub(r"\d+$", lambda number: number[0].zfill(20), task.name)
    return -task.priority, int(index[1]) if index else -1, task.created, name


def kind(task):
    return task.requests, task.labels, task.namespace, task.constraints


def share(held, whole):
    return max((held[name] / float(size) for name, size in whole.items() if size), default=0)


class Naive:
    """One cycle. `where` is all that changes, so a copy of it is an undo."""

    def __init__(self, cluster):
        self.nodes = {name: node.info for name, node in cluster.nodes.items()}
        self.queues = {name: queue.info for name, queue in cluster.queues.items()}
        self.tasks = {name: task.info for name, task in cluster.tasks.items()}
        self.where = {name: (task.status, task.node) for name, task in cluster.tasks.items()}
        jobs = [job for job in cluster.jobs.values() if job.info.queue in self.queues]
        self.jobs = [job.info for job in jobs]
        self.phase = {job.name: job.phase for job in jobs}
        self.tasks_of = {
            job.name: sorted((task.info for task in job.tasks.values()), key=task_key)
            for job in jobs
        }
        self.total = sum((Counter(it.allocatable.units) for it in self.nodes.values()), Counter())
        if not all("pods" in node.allocatable for node in self.nodes.values()):
            self.total["pods"] = 2**62
        self.deserved = self.divide()

    def run(self, searched):
        """Returns the binds and the nominations, each as nodes by task.

        `searched` has the moves that a search found, by the names of the tasks that it was given.
        """
        self.searched = searched
        before = dict(self.where)
        for job in self.jobs:
            started = self.members(job, BOUND) and self.reaches(job, READY)
            if started and self.phase[job.name] is JobPhase.INQUEUE:
                self.phase[job.name] = JobPhase.RUNNING
        self.review_nominations()
        self.enqueue()
        self.allocate()
        self.backfill()
        for job in self.jobs:
            if not self.reaches(job, PLACED):
                self.release(self.members(job, PIPELINED))
        now = self.where.items()
        binds = {name: at for name, (it, at) in now if it is BOUND and before[name][0] is not BOUND}
        return binds, {name: at for name, (it, at) in now if it is PIPELINED}

    # Jobs and queues

    def members(self, job, *statuses):
        return [task for task in self.tasks_of[job.name] if self.where[task.name][0] in statuses]

    def short_roles(self, job, statuses):
        if sum(job.role_minimums.values()) > job.min_available:
            return Counter()
        return Counter(job.role_minimums) - Counter(t.role for t in self.members(job, *statuses))

    def reaches(self, job, statuses):
        enough = len(self.members(job, *statuses)) >= job.min_available
        return enough and not self.short_roles(job, statuses)

    def is_blocked(self, job):
        return not self.reaches(job, VALID) or not self.queues[job.queue].open

    def in_queue(self, queue, *statuses):
        jobs = [job for job in self.jobs if job.queue == queue]
        return demand(*(task for job in jobs for task in self.members(job, *statuses)))

    def ceiling(self, queue, name):
        promised = sum(guaranteed(it, name) for it in self.queues.values())
        left = max(self.total[name] - promised, 0) + guaranteed(queue, name)
        return min(left, queue.capability.units.get(name, left))

    def eats_a_guarantee(self, queue, name, amount):
        held = {it: self.in_queue(it, *HELD)[name] for it in self.queues}
        unused = {it: max(guaranteed(self.queues[it], name) - held[it], 0) for it in held}
        own = unused.pop(queue)
        kept = sum(unused.values())
        return amount > own and kept and sum(held.values()) + amount + kept > self.total[name]

    def divide(self):
        """Each queue's deserved share: pour each resource by weight until nobody takes more."""
        asked = {job.queue: self.in_queue(job.queue, *HELD, PENDING, GATED) for job in self.jobs}
        for job in self.jobs:
            unborn = not self.tasks_of[job.name] and self.phase[job.name] is not JobPhase.COMPLETED
            if unborn and job.min_resources:
                asked[job.queue].update(job.min_resources.units)
        deserved = {queue: Counter() for queue in asked}
        for name in {name for q in asked for name in (*asked[q], *self.queues[q].guarantee)}:
            absent = sum(guaranteed(q, name) for q in self.queues.values() if q.name not in asked)
            total = Fraction(max(self.total[name] - absent, 0))
            active, pool = [self.queues[queue] for queue in asked], total
            most = {q.name: min(asked[q.name][name], self.ceiling(q, name)) for q in active}
            while active:
                drop = pool / sum(queue.weight for queue in active)
                for queue in active:
                    part = min(deserved[queue.name][name] + drop * queue.weight, most[queue.name])
                    deserved[queue.name][name] = max(part, guaranteed(queue, name))
                pool = total - sum(it[name] for it in deserved.values())
                active = [q for q in active if pool > 0 and deserved[q.name][name] < most[q.name]]
            while pool < 0 and (above := self.first_to_give_back(deserved, name)):
                level = Fraction(deserved[above[0].name][name], above[0].weight)
                lower = [Fraction(deserved[q][name], self.queues[q].weight) for q in asked]
                lower += [Fraction(guaranteed(q, name), q.weight) for q in above]
                weight = sum(queue.weight for queue in above)
                drop = min(-pool / weight, level - max(it for it in lower if it < level))
                for queue in above:
                    deserved[queue.name][name] -= drop * queue.weight
                pool += drop * weight
        return deserved

    def first_to_give_back(self, deserved, name):
        """Of the queues above their guarantees, those with the most for their weight."""
        levels = {
            queue: Fraction(share[name]) / self.queues[queue].weight
            for queue, share in deserved.items()
            if share[name] > guaranteed(self.queues[queue], name)
        }
        return [self.queues[it] for it, level in levels.items() if level == max(levels.values())]

    def job_key(self, job):
        ready = self.reaches(job, READY)
        holds_room_in_vain = bool(self.members(job, BOUND)) and not ready
        total = {name: size for name, size in self.total.items() if size < 2**62}
        dominant = share(demand(*self.members(job, *HELD)), total)
        return -job.priority, not holds_room_in_vain, ready, dominant, job.created, job.name

    def first(self, jobs):
        def queue_key(name):
            used = share(self.in_queue(name, *HELD), self.deserved[name])
            return -self.queues[name].priority, used, self.queues[name].created or 0, name

        queue = min({job.queue for job in jobs}, key=queue_key)
        return min((job for job in jobs if job.queue == queue), key=self.job_key)

    def in_turn(self, jobs):
        """Takes jobs out of the list one by one. More may be appended meanwhile."""
        while jobs:
            jobs.remove(job := self.first(jobs))
            yield job

    def admitted(self):
        return [job for job in self.jobs if self.phase[job.name] is not JobPhase.PENDING]

    # Nodes

    def candidates(self, job, task, when, among):
        """`when` is "now", "soon" (the room of terminating tasks counts) or "future" (all gone)."""
        held, wanted = self.in_queue(job.queue, *HELD), demand(task)
        limited = wanted.keys() - {"pods"}
        if any(held[it] + wanted[it] > math.floor(self.deserved[job.queue][it]) for it in limited):
            return []
        if any(self.eats_a_guarantee(job.queue, it, wanted[it]) for it in limited):
            return []
        placed, residents = self.placed(), defaultdict(list)
        for other, node, status in placed:
            residents[node.name].append((other, status))

        def has_room(node):
            used = demand(*(it for it, status in residents[node.name] if status in USED))
            future = demand(*(it for it, status in residents[node.name] if status != TERMINATING))
            must_be_idle = {"now": wanted, "soon": ["pods"], "future": []}[when]
            sizes = {"pods": math.inf, **node.allocatable.units}
            return all(
                max(future[name], used[name] * (name in must_be_idle)) + amount
                <= sizes.get(name, 0)
                for name, amount in wanted.items()
            )

        seen = [it for it in placed if when != "future" or it[2] is not TERMINATING]
        return feasible(task, filter(has_room, among), self.nodes.values(), seen)

    def placed(self):
        return [
            (self.tasks[name], self.nodes[node], status)
            for name, (status, node) in self.where.items()
            if node in self.nodes and status in (*USED, PIPELINED)
        ]

    def put(self, job, task, times=("now", "soon"), only=None):
        among = [node for node in self.nodes.values() if only in (None, node.name)]
        for when in times:
            if candidates := self.candidates(job, task, when, among):
                node = best_node(task, candidates, self.nodes.values(), self.placed())
                self.where[task.name] = (BOUND if when == "now" else PIPELINED), node.name
                return True
        return False

    def release(self, tasks):
        self.where |= {task.name: (PENDING, None) for task in tasks}

    # Actions

    def review_nominations(self):
        jobs = sorted(self.jobs, key=lambda it: (-self.queues[it.queue].priority, self.job_key(it)))
        nominees = [(job, self.homes(job)) for job in jobs if not self.is_blocked(job)]
        before = dict(self.where)
        self.release(self.tasks[name] for name, it in before.items() if it[0] is PIPELINED)
        for job, homes in nominees:
            if not self.put_in_some_order(job, homes, "future"):
                while left := [
                    pair for pair in homes if not self.put(job, pair[0], ["future"], pair[1])
                ]:
                    if left == homes:
                        break
                    homes = left
            if self.members(job, PIPELINED) and self.phase[job.name] is JobPhase.PENDING:
                self.phase[job.name] = JobPhase.INQUEUE

    def homes(self, job):
        return [(task, self.where[task.name][1]) for task in self.members(job, PIPELINED)]

    def put_in_some_order(self, job, homes, when, failed=None):
        """Put every task on its node, or none."""
        before, failed = dict(self.where), set() if failed is None else failed
        key = frozenset(Counter((kind(task), node) for task, node in homes).items())
        for task, node in () if key in failed else homes:
            rest = [pair for pair in homes if pair[0] is not task]
            if self.put(job, task, [when], node) and self.put_in_some_order(
                job, rest, when, failed
            ):
                return True
            self.where = dict(before)
        failed.add(key)
        return not homes

    def enqueue(self):
        waiting = [job for job in self.jobs if self.phase[job.name] is JobPhase.PENDING]
        for job in self.in_turn(waiting):
            if job.min_resources is None or self.has_room_for_minimum(job):
                self.phase[job.name] = JobPhase.INQUEUE

    def has_room_for_minimum(self, job):
        queue = self.queues[job.queue]
        in_queue = Counter()
        in_cluster = demand(*(task for task, _, status in self.placed() if status in USED))
        for other in (it for it in self.jobs if it.min_resources is not None):
            minimum, phase = Counter(other.min_resources.units), self.phase[other.name]
            core = minimum & demand(*self.members(other, *HELD))
            due = minimum - demand(*self.members(other, GATED))
            if phase is JobPhase.RUNNING and len(self.members(other, BOUND)) >= other.min_available:
                in_cluster += due - core
            elif phase is JobPhase.INQUEUE:
                in_cluster += due
            else:
                due = Counter()
            if other.queue == job.queue:
                in_queue += due | core
        return queue.open and all(
            in_queue[name] + amount <= self.ceiling(queue, name)
            and in_cluster[name] + amount <= self.total[name] * 12 // 10
            for name, amount in (+Counter(job.min_resources.units)).items()
        )

    def allocate(self):
        for job in self.in_turn([job for job in self.admitted() if self.members(job, PIPELINED)]):
            self.bind_nominees(job, anywhere=False)
        line = [
            job
            for job in self.admitted()
            if self.members(job, PIPELINED) or any(t.requests for t in self.members(job, PENDING))
        ]
        untried = {job.name: self.members(job, PENDING) for job in line}
        for job in self.in_turn(line):
            self.bind_nominees(job, anywhere=True)
            held = self.in_queue(job.queue, *HELD)
            overused = all(held[name] >= it for name, it in self.deserved[job.queue].items())
            if not overused and self.turn(job, untried[job.name]) and self.members(job, PENDING):
                line.append(job)

    def bind_nominees(self, job, anywhere):
        before, homes = dict(self.where), self.homes(job)
        self.release(task for task, _ in homes)
        if self.put_in_some_order(job, homes, "now"):
            return
        self.where = dict(before)
        for task in self.members(job, PIPELINED):
            nomination = self.where[task.name]
            self.release([task])
            at_home = self.put(job, task, ["now"], nomination[1])
            if not at_home and not (anywhere and self.put(job, task, ["now"])):
                self.where[task.name] = nomination
        if not self.reaches(job, READY):
            self.where = before

    def turn(self, job, untried):
        """Start the gang, or add a task. While some members only have a nomination, go on."""
        before = dict(self.where)
        if self.is_blocked(job) or not self.start(job, untried):
            return False
        while untried and (self.where == before or not self.reaches(job, READY)):
            task = untried.pop(0)
            if task.requests and self.where[task.name][0] is PENDING:
                self.put(job, task)
        self.hold_back_unless_ready(job, before)
        return self.where != before

    def start(self, job, tasks):
        """Place what the minimums need, or nothing. Tasks that request nothing fill the gang up."""
        before = dict(self.where)
        pending = [task for task in tasks if self.where[task.name][0] is PENDING]
        free, others = [t for t in tasks if not t.requests], [t for t in tasks if t.requests]
        first = max(job.min_available - len(self.members(job, *PLACED)) - len(free), 0)
        for task in others[:first] + free + others[first:]:
            short = self.short_roles(job, PLACED)
            missing = job.min_available - len(self.members(job, *PLACED))
            if task.role in short or missing > short.total():
                self.put(job, task)
        waits = any(self.where[task.name][0] is PIPELINED for task in pending)
        if self.reaches(job, PLACED) and not waits:
            return True
        greedy, self.where = self.reaches(job, PLACED) and self.where, before
        if moves := self.searched.pop(frozenset(task.name for task in pending), None):
            for name, status, node in moves:
                assert status is BOUND or not greedy
                assert self.put(job, self.tasks[name], ["now" if status is BOUND else "soon"], node)
            assert self.reaches(job, PLACED)
            return True
        if greedy:
            self.where = greedy
            return True
        assert len(pending) > 3 or len(self.nodes) > 7 or not self.could_start(job, pending), job
        return False

    def could_start(self, job, tasks):
        before, found = dict(self.where), self.reaches(job, PLACED)
        for task, node in itertools.product(tasks, self.nodes):
            if not found and self.put(job, task, only=node):
                found = self.could_start(job, [other for other in tasks if other is not task])
                self.where = dict(before)
        return found

    def hold_back_unless_ready(self, job, before):
        if not self.reaches(job, READY):
            for task in self.members(job, BOUND):
                if before[task.name][0] is not BOUND:
                    self.where[task.name] = PIPELINED, self.where[task.name][1]

    def backfill(self):
        for job in list(self.in_turn(self.admitted())):
            before = dict(self.where)
            tasks = [task for task in self.members(job, PENDING) if not task.requests]
            if tasks and not self.is_blocked(job) and self.start(job, tasks):
                for task in tasks:
                    if self.where[task.name][0] is PENDING:
                        self.put(job, task)
                self.hold_back_unless_ready(job, before)
