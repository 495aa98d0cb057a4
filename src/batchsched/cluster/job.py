"""The books' view of a job, and the arithmetic of its minimums."""

from collections import Counter
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from batchsched.cluster.amounts import Sums, Units, as_resource
from batchsched.cluster.status import BOUND, PENDING, Counts
from batchsched.cluster.task import Moment, Task
from batchsched.model import JobInfo, JobPhase, Resource, SubgroupPolicy
from batchsched.model.frozen import EMPTY

if TYPE_CHECKING:
    from batchsched.cluster.queue import Queue

Counting = Literal["ready", "placed", "valid"]

_NOBODY = Counts()


class Subgroup:
    """The tasks of a job that one `SubgroupPolicy` gathers under equal label `values`."""

    __slots__ = ("_tasks", "counts", "policy", "values")

    def __init__(self, policy: SubgroupPolicy, values: tuple[str, ...]):
        self.policy = policy
        self.values = values
        self.counts = Counts()
        self._tasks: dict[str, Task] = {}

    @property
    def name(self) -> str:
        """The policy's name and the values, unique within the job."""
        return "/".join((self.policy.name, *self.values))

    @property
    def tasks(self) -> Mapping[str, Task]:
        """Its members."""
        return MappingProxyType(self._tasks)

    def __repr__(self) -> str:
        return f"<Subgroup {self.name!r} of {len(self._tasks)} tasks>"


class Job:
    """A job as the books see it. Read-only, and always current.

    Attributes:
        info: What the host last said.
        counts: How many of its tasks are in which state.
        role_minimums: Those of `info`, or none if they add up to more than `min_available`.
    """

    __slots__ = (
        "_allocated",
        "_charged",
        "_known",
        "_refusal",
        "_roles",
        "_seen",
        "_subgroups",
        "_tasks",
        "counts",
        "info",
        "name",
        "phase",
        "queue",
        "role_minimums",
    )
    queue: "Queue"

    def __init__(self, info: JobInfo, seen: Moment, *, known: bool):
        self.name = info.name
        self.phase: JobPhase = info.phase
        self._known = known
        self._seen = seen
        self._tasks: dict[str, Task] = {}
        self._refusal: str | None = None
        self._clear()
        self._describe(info)

    def _clear(self) -> None:
        """All that follows from its tasks."""
        self.counts = Counts()
        self._tasks.clear()
        self._roles: dict[str, Counts] = {}
        self._subgroups: dict[tuple[str, ...], Subgroup] = {}
        self._allocated: Sums = {}
        self._charged: tuple[Units, ...] = ()

    def _describe(self, info: JobInfo) -> None:
        self.info = info
        minimums = info.role_minimums
        self.role_minimums = minimums if sum(minimums.values()) <= info.min_available else EMPTY

    def _join(self, task: Task) -> None:
        self._tasks[task.name] = task
        task.job = self
        task._counters = (self.counts,)
        if task.info.role in self.role_minimums:
            task._counters += (self._roles.setdefault(task.info.role, Counts()),)
        labels = task.info.labels
        for policy in self.info.subgroups:
            selected = policy.selector is None or policy.selector.matches(labels)
            if selected and policy.keys and all(key in labels for key in policy.keys):
                values = tuple(labels[key] for key in policy.keys)
                group = self._subgroups.setdefault((policy.name, *values), Subgroup(policy, values))
                group._tasks[task.name] = task
                task.subgroup = group
                task._counters += (group.counts,)
                break

    def _leave(self, task: Task) -> None:
        del self._tasks[task.name]
        if group := task.subgroup:
            del group._tasks[task.name]
            if not group._tasks:
                del self._subgroups[group.policy.name, *group.values]
        task.job, task.subgroup, task._counters = None, None, ()

    @property
    def tasks(self) -> Mapping[str, Task]:
        """Its members, finished ones included."""
        return MappingProxyType(self._tasks)

    @property
    def subgroups(self) -> list[Subgroup]:
        """Its subgroups, by name."""
        return [self._subgroups[key] for key in sorted(self._subgroups)]

    @property
    def allocated(self) -> Resource:
        """What its bound and pipelined tasks request."""
        return as_resource(self._allocated)

    @property
    def held(self) -> Units:
        """The same as `allocated`, in `Resource.units` and with one of `pods` for each task."""
        return MappingProxyType(self._allocated)

    @property
    def created(self) -> float:
        """When it was submitted, or else when a cycle first saw it."""
        created = self.info.created
        return (self._seen.time or 0) if created is None else created

    @property
    def missing_tasks(self) -> list[Task]:
        """Its pending tasks, among which `Statement.place` finds those that it needs."""
        return [task for task in self._tasks.values() if task.status is PENDING]

    def attained(self, now: float) -> float:
        """Its attained service in seconds: what earlier runs saved, and this run up to `now`."""
        if not self.counts.bound or not self.reaches_minimum():
            return self.info.attained
        started = min([task.started for task in self._tasks.values() if task.status is BOUND])
        return self.info.attained + max(now - started, 0)

    def reaches_minimum(self, counting: Counting = "ready") -> bool:
        """Whether that kind of `counts` meets `min_available` and each role's and subgroup's."""
        if getattr(self.counts, counting) < self.info.min_available:
            return False
        if self.role_minimums and self.short_roles(counting):
            return False
        return not (self.info.subgroups and self.short_subgroups(counting))

    def short_roles(self, counting: Counting = "ready") -> dict[str, int]:
        """How many tasks each role is short of its minimum, where it is."""
        return {
            role: short
            for role, minimum in self.role_minimums.items()
            if (short := minimum - getattr(self._roles.get(role, _NOBODY), counting)) > 0
        }

    def short_subgroups(self, counting: Counting = "ready") -> dict[str, int]:
        """How many full subgroups each policy is short of its minimum, where it is."""
        full = Counter(
            group.policy.name
            for group in self._subgroups.values()
            if getattr(group.counts, counting) >= group.policy.size
        )
        return {
            policy.name: short
            for policy in self.info.subgroups
            if (short := policy.min_subgroups - full[policy.name]) > 0
        }

    @property
    def _waits(self) -> bool:
        counts = self.counts
        if counts.valid > counts.ready:
            return True
        return self.phase is JobPhase.PENDING and self._known

    def __repr__(self) -> str:
        ready = f"{self.counts.ready} of {len(self._tasks)} tasks ready"
        return f"<Job {self.name!r} {self.phase}, {ready}>"
