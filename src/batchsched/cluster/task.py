"""The books' view of a task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from batchsched.cluster.amounts import Units, footprint
from batchsched.cluster.decisions import Bind, Eviction
from batchsched.cluster.status import ABSENT, Counts, TaskStatus
from batchsched.model import AssignedDevice, AssignedVolume, CardShare, TaskInfo

if TYPE_CHECKING:
    from batchsched.cluster.job import Job, Subgroup

T = TypeVar("T")


class Moment:
    """The time of a cycle. Objects share it before that cycle runs, so none needs stamping."""

    __slots__ = ("time",)

    def __init__(self, time: float | None = None):
        self.time = time


Assignment = Sequence[CardShare | AssignedDevice | AssignedVolume]
"""All that a task holds on its node beyond amounts: its cards, then devices, then volumes."""

State = tuple[TaskStatus, str | None, Assignment, Moment]
"""A task's status, node and assignment, and since when it has had them."""


class Assumption(NamedTuple):
    """A decision that the host has not answered, and the state to return to if it refuses."""

    decision: Bind | Eviction
    before: State
    serves: "Job | None"

    @property
    def serial(self) -> int:
        return self.decision._serial


class Task:
    """A task as the books see it. Read-only, and always current.

    Attributes:
        info: What the host last said.
        node: The node that it is on or nominated to.
        assignment: Its `cards`, `devices` and `volumes` there, together.
        job: Its job; None if another scheduler manages it.
        subgroup: The part of its job that it starts with, if the job has subgroups.
        demand: Its requests in `Resource.units`, with one of `pods`.
        nominal: The cpu and memory that it weighs when nodes are ranked by load.
    """

    __slots__ = (
        "_bind",
        "_counters",
        "_eviction",
        "_seen",
        "_since",
        "assignment",
        "demand",
        "info",
        "job",
        "name",
        "node",
        "nominal",
        "status",
        "subgroup",
    )
    demand: Units

    def __init__(self, info: TaskInfo, seen: Moment):
        self.name = info.name
        self.status: TaskStatus = ABSENT
        self.node: str | None = None
        self.assignment: Assignment = ()
        self.job: Job | None = None
        self.subgroup: Subgroup | None = None
        self._counters: tuple[Counts, ...] = ()
        self._seen = self._since = seen
        self._bind: Assumption | None = None
        self._eviction: Assumption | None = None
        self._describe(info)

    def _describe(self, info: TaskInfo) -> None:
        self.info = info
        nominal = None if info.nominal is None else info.nominal.units
        self.demand, self.nominal = footprint(info.requests.units, nominal)

    @property
    def _state(self) -> State:
        return self.status, self.node, self.assignment, self._since

    @_state.setter
    def _state(self, state: State) -> None:
        """Past the books, which must then recount."""
        self.status, self.node, self.assignment, self._since = state

    @property
    def cards(self) -> Sequence[CardShare]:
        """The parts of cards that it holds on its node."""
        return _only(CardShare, self.assignment) if self.assignment else ()

    @property
    def devices(self) -> Sequence[AssignedDevice]:
        """The devices that it holds for its claims."""
        return _only(AssignedDevice, self.assignment) if self.assignment else ()

    @property
    def volumes(self) -> Sequence[AssignedVolume]:
        """The volumes found for those of its claims that had none."""
        return _only(AssignedVolume, self.assignment) if self.assignment else ()

    @property
    def best_effort(self) -> bool:
        """Whether it requests nothing."""
        return len(self.demand) == 1 and not (self.info.card_requests or self.info.device_claims)

    @property
    def created(self) -> float:
        """When it was submitted, or else when a cycle first saw it."""
        created = self.info.created
        return (self._seen.time or 0) if created is None else created

    @property
    def started(self) -> float:
        """When a bound task was placed, or else when a cycle first saw it there."""
        started = self.info.started
        return (self._since.time or 0) if started is None else started

    def __repr__(self) -> str:
        return f"<Task {self.name!r} {self.status}{f' on {self.node!r}' if self.node else ''}>"


def _only(kind: type[T], assignment: Assignment) -> tuple[T, ...]:
    return tuple([part for part in assignment if isinstance(part, kind)])
