"""One cycle as the checks see it, and the arithmetic of gangs."""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from batchsched import CardShare, CycleResult, JobInfo, SubgroupPolicy, TaskInfo
from batchsched.testing.ledger import Entry, Ledger
from batchsched.testing.promises import Promises


class BrokenGuaranteeError(AssertionError):
    """A scheduler did not keep the guarantee of this number. `check` names the kind of fault."""

    def __init__(self, guarantee: int, check: str, details: str):
        super().__init__(guarantee, check, details)
        self.guarantee = guarantee
        self.check = check
        self.details = details

    def __str__(self) -> str:
        return f"guarantee {self.guarantee}: {self.check}: {self.details}"


class Seat(NamedTuple):
    """A task on a node. It `occupies` it now, or is nominated to it; it `stays`, or is leaving."""

    info: TaskInfo
    node: str
    cards: Sequence[CardShare]
    occupies: bool
    stays: bool


@attrs.frozen(kw_only=True, slots=False)
class Scene:
    """The `ledger` has the result in it, and `before` has its tasks as they were without.

    Attributes:
        promised: The node of each task that was nominated when the cycle began.
        nominees: The tasks that are nominated now.
        stuck: The terminating tasks that the scheduler has given up waiting for.
        unadmitted: The jobs that are Pending.
        backing_off: The jobs that may be backing off after a refusal.
        holds_room: Whether room is held for a replacement, or was when the cycle began.
        raced: Whether events arrived while the cycle planned.
    """

    promises: Promises
    ledger: Ledger
    before: Mapping[str, Entry]
    promised: Mapping[str, str]
    nominees: Mapping[str, Seat]
    stuck: frozenset[str]
    unadmitted: frozenset[str]
    backing_off: frozenset[str]
    result: CycleResult
    now: float
    raced: bool
    holds_room: bool = False

    @cached_property
    def seats(self) -> dict[str, Seat]:
        seats = {
            name: Seat(
                it.info, it.node, it.cards, True, it.state != "leaving" or name in self.stuck
            )
            for name, it in self.ledger.tasks.items()
            if it.node is not None
        }
        return seats | dict(self.nominees)

    @cached_property
    def newcomers(self) -> list[Seat]:
        """The tasks that this cycle bound, or nominated to a new node."""
        nominees = [it for name, it in self.nominees.items() if self.promised.get(name) != it.node]
        return [self.seats[bind.task] for bind in self.result.binds] + nominees

    @cached_property
    def members(self) -> dict[str | None, list[Entry]]:
        members = defaultdict(list)
        for entry in self.ledger.tasks.values():
            members[entry.job].append(entry)
        return members

    @cached_property
    def running_jobs(self) -> list[str]:
        return sorted({entry.job for entry in self.ledger.in_state("running") if entry.job})

    def holds_quota(self, task: str) -> bool:
        return self.ledger.tasks[task].state == "running" or task in self.nominees

    def with_running(self, victims: Iterable[str]) -> "Scene":
        """The scene as it would be had these not been evicted."""
        ledger = copy.copy(self.ledger)
        ledger.tasks = ledger.tasks | {name: self.before[name] for name in victims}
        return attrs.evolve(self, ledger=ledger)

    def with_cordons(self, nodes: Collection[str]) -> "Scene":
        ledger = copy.copy(self.ledger)
        ledger.nodes = {
            name: attrs.evolve(node, unschedulable=True) if name in nodes else node
            for name, node in ledger.nodes.items()
        }
        return attrs.evolve(self, ledger=ledger)

    def on(self, node: str) -> list[Seat]:
        return [seat for seat in self.seats.values() if seat.node == node]

    def running(self, job: str) -> list[TaskInfo]:
        return [entry.info for entry in self.members[job] if entry.state == "running"]

    def ready(self, job: str) -> list[TaskInfo]:
        return [it.info for it in self.members[job] if it.state in ("running", "succeeded")]

    def placed(self, job: str) -> list[TaskInfo]:
        nominees = [it.info for it in self.members[job] if it.info.name in self.nominees]
        return self.ready(job) + nominees

    def job(self, name: str) -> JobInfo:
        job = self.ledger.job(name)
        if job is None:
            raise BrokenGuaranteeError(10, "a decision for a job that does not exist", name)
        return job


def job_name(task: TaskInfo) -> str:
    return task.job or task.name


def subgroup_of(job: JobInfo, task: TaskInfo) -> tuple[SubgroupPolicy, tuple[str, ...]] | None:
    for policy in job.subgroups:
        keyed = policy.keys and all(key in task.labels for key in policy.keys)
        if keyed and (policy.selector is None or policy.selector.matches(task.labels)):
            return policy, tuple(task.labels[key] for key in policy.keys)
    return None


def is_whole(job: JobInfo, tasks: Sequence[TaskInfo]) -> bool:
    """Whether these members meet all of the job's minimums."""
    roles = Counter(task.role for task in tasks)
    roles_count = sum(job.role_minimums.values()) <= job.min_available
    sizes = Counter(filter(None, (subgroup_of(job, task) for task in tasks)))
    full = Counter(policy for (policy, _), size in sizes.items() if size >= policy.size)
    return (
        len(tasks) >= job.min_available
        and not (roles_count and any(roles[role] < n for role, n in job.role_minimums.items()))
        and all(full[policy] >= policy.min_subgroups for policy in job.subgroups)
    )


def describe(seats: Iterable[Seat]) -> str:
    return ", ".join(f"{seat.info.name} on {seat.node}" for seat in seats)


def names(tasks: Iterable[TaskInfo]) -> list[str]:
    return sorted(task.name for task in tasks)
