"""Whether a job surely has a place, by trying every assignment in every order.

It errs on one side only. Where it does not model something (cards, claims, exact shares), or runs
out of steps, it finds no place, and so blames no scheduler.
"""

from collections import Counter
from collections.abc import Collection, Sequence

import attrs

from batchsched import JobInfo, NodeInfo, Spread, TaskAffinity, TaskInfo
from batchsched.testing.checks import filters, quota
from batchsched.testing.checks.room import counts_cards_twice, overdrawn
from batchsched.testing.scene import Scene, Seat, is_whole, subgroup_of

_MOST_STEPS = 1500


def place(scene: Scene, job: JobInfo, gone: Collection[str] = ()) -> Sequence[Seat]:
    """Places for the job's minimum in the room of the future, with the `gone` tasks' room too."""
    staying = [seat for name, seat in scene.seats.items() if seat.stays and name not in gone]
    return place_among(scene, job, staying)


def place_among(scene: Scene, job: JobInfo, seats: Sequence[Seat]) -> Sequence[Seat]:
    """Places for as many of the job's tasks as its minimum needs, beside these `seats`."""
    seated = {seat.info.name for seat in seats}
    members = [entry for entry in scene.members[job.name] if entry.info.name not in seated]
    waiting = [
        entry.info
        for entry in members
        if scene.before[entry.info.name].state == "waiting" and _is_modelled(scene, entry.info)
    ]
    ready = [task for task in scene.placed(job.name) if task.name in seated]
    ready += [entry.info for entry in members if entry.state == "succeeded"]
    if not waiting or is_whole(job, ready) or not quota.is_usable(scene, job.queue):
        return ()
    if _has_topology(job) and not _may_start_with_minimum(scene, job):
        return ()
    return _Search(scene, job, seats, ready).extend((), waiting)


def _has_topology(job: JobInfo) -> bool:
    return bool(job.topology or any(policy.topology for policy in job.subgroups))


def _may_start_with_minimum(scene: Scene, job: JobInfo) -> bool:
    """Unless told otherwise, the plugin wants a domain that holds all of the job's tasks."""
    switch = scene.promises.argument("network-topology-aware", "start_with_minimum")
    return switch is not None and (
        bool(switch) or len(scene.members[job.name]) == job.min_available
    )


def _is_modelled(scene: Scene, task: TaskInfo) -> bool:
    affinities = [rule for rule in task.constraints if isinstance(rule, TaskAffinity)]
    return (
        not (task.gates or task.card_requests or task.device_claims or task.volume_claims)
        and (bool(task.requests) or "backfill" in scene.promises.actions)
        and sum(rule.weight is None for rule in affinities) <= 1
    )


class _Search:
    def __init__(self, scene: Scene, job: JobInfo, seats: Sequence[Seat], ready: list[TaskInfo]):
        self._scene, self._job, self._ready = scene, job, ready
        self._holders = [seat.info for seat in seats if scene.holds_quota(seat.info.name)]
        self._seats = [seat for seat in seats if seat.node in scene.ledger.nodes]
        self._tried: set[frozenset[tuple[tuple[int, str], int]]] = set()
        self._kinds: dict[TaskInfo, int] = {}
        self._kind_of: dict[str, int] = {}

    def extend(self, chosen: tuple[Seat, ...], left: Sequence[TaskInfo]) -> Sequence[Seat]:
        state = frozenset(Counter((self._kind(seat.info), seat.node) for seat in chosen).items())
        if state in self._tried or len(self._tried) > _MOST_STEPS:
            return ()
        self._tried.add(state)
        tasks = [seat.info for seat in chosen]
        if chosen and not self._within_topology(chosen):
            return ()
        if chosen and self._suffices(tasks):
            return chosen
        if not is_whole(self._job, [*self._ready, *tasks, *left]):
            return ()
        for task in {self._kind(task): task for task in left}.values():
            if not quota.surely_allows(self._scene, self._job.queue, self._holders, [*tasks, task]):
                continue
            rest = [other for other in left if other is not task]
            for node in self._scene.ledger.nodes.values():
                seat = Seat(task, node.name, (), False, True)
                if self._fits(seat, node, [*self._seats, *chosen]) and (
                    found := self.extend((*chosen, seat), rest)
                ):
                    return found
        return ()

    def _kind(self, task: TaskInfo) -> int:
        """A number that interchangeable tasks share."""
        if task.name not in self._kind_of:
            labels = {key: value for key, value in task.labels.items() if self._is_read(key)}
            plain = attrs.evolve(task, name="task", uid=None, labels=labels)
            self._kind_of[task.name] = self._kinds.setdefault(plain, len(self._kinds))
        return self._kind_of[task.name]

    def _is_read(self, label: str) -> bool:
        return label != "part" or bool(self._job.subgroups)

    def _suffices(self, tasks: Sequence[TaskInfo]) -> bool:
        job, members = self._job, [*self._ready, *tasks]
        sizes = Counter(subgroup_of(job, task) for task in members)
        groups = filter(None, (subgroup_of(job, task) for task in tasks))
        return is_whole(job, members) and all(sizes[group] >= group[0].size for group in groups)

    def _within_topology(self, chosen: Sequence[Seat]) -> bool:
        job, ledger = self._job, self._scene.ledger
        if not _has_topology(job):
            return True
        seats = [seat for seat in self._scene.seats.values() if seat.info in self._ready]
        seats += chosen
        group = subgroup_of(job, chosen[-1].info)
        fellows = [seat for seat in seats if group and subgroup_of(job, seat.info) == group]
        return all(
            topology is None or filters.within(ledger, topology, {seat.node for seat in members})
            for topology, members in ((job.topology, seats), (group and group[0].topology, fellows))
        )

    def _fits(self, seat: Seat, node: NodeInfo, others: Sequence[Seat]) -> bool:
        scene, task = self._scene, seat.info
        if overdrawn(node, seat, [seat, *(other for other in others if other.node == node.name)]):
            return False
        if task.requests[scene.promises.whole_cards] and counts_cards_twice(scene, node):
            return False
        if any(filters.conflicts(scene, seat, others)):
            return False
        for rule in task.constraints:
            if isinstance(rule, TaskAffinity) and rule.weight is None:
                if not filters.surely_beside(scene, seat, rule, others):
                    return False
            elif (
                isinstance(rule, Spread)
                and rule.required
                and not filters.surely_even(scene, seat, rule, others)
            ):
                return False
        return True
