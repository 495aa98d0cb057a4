"""The values that pass between plugins and the planners."""

import enum
from collections.abc import Iterable, Mapping
from typing import Literal

import attrs

from batchsched.cluster import Job, Queue, Task
from batchsched.cluster.table import Rows
from batchsched.model import Resource
from batchsched.model.frozen import EMPTY, FrozenMap
from batchsched.model.growing import Growing

Kind = Literal["preempt", "reclaim"]


def _frozen(amounts: Mapping[str, int]) -> Mapping[str, int]:
    return FrozenMap(amounts)


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(names)


def in_units(amounts: Mapping[str, int] | Resource) -> Mapping[str, int]:
    """A `Resource` reads as cores, where the books count thousandths."""
    return amounts.units if type(amounts) is Resource else amounts  # type: ignore[return-value]


@attrs.frozen
class Refusal(Growing):
    """A vote against admitting a job. If it is for lack of room, `lacking` names the resources.

    Leave `lacking` empty if no eviction could ever change the vote. The rest saves time.

    Attributes:
        amounts: By at least how much, in `Resource.units`, what is taken must fall.
        queue: The name of the queue in or below which it must. None if it is on the nodes, and
            freeing those amounts there is all that the vote asks.
    """

    reason: str
    lacking: frozenset[str] = attrs.field(default=frozenset(), converter=_names)
    amounts: Mapping[str, int] = attrs.field(
        default=EMPTY, converter=_frozen, kw_only=True, eq=False
    )
    queue: str | None = attrs.field(default=None, kw_only=True, eq=False)


@attrs.frozen
class Limit:
    """A queue may hold at most these `amounts`: a `Resource`, or a mapping in `Resource.units`.

    Other resources are not limited. `name` says what the limit is, such as "deserved share". With
    `subtree`, it covers the queues below too.
    """

    queue: Queue
    amounts: Mapping[str, int] = attrs.field(converter=in_units)
    name: str
    subtree: bool = attrs.field(default=False, kw_only=True)

    @property
    def allocated(self) -> Mapping[str, int]:
        """What counts against it now."""
        return (self.queue.total if self.subtree else self.queue._own).allocated

    def covers(self, queue: Queue) -> bool:
        """Whether what that queue holds counts against it."""
        return queue is self.queue or (self.subtree and self.queue in queue.ancestors)

    def excess(self, demand: Mapping[str, int]) -> dict[str, int]:
        """By how much `demand` on top would pass it, in the resources where it would."""
        allocated, limits, excess = self.allocated, self.amounts, {}
        for name, amount in demand.items():
            if name in limits and (over := allocated.get(name, 0) + amount - limits[name]) > 0:
                excess[name] = over
        return excess


@attrs.frozen
class Claim:
    """A job's wish for room that others hold.

    Attributes:
        task: The task to be placed. None while the job is judged on `min_resources` alone.
        demand: What the whole gang still needs, in `Resource.units`.
        lacking: The resources that the task is short of, on the node or in its queue.
        entitled: Whether it rests on an `Entitlement`, against which no share shields a queue.
    """

    kind: Kind
    job: Job
    task: Task | None
    demand: Mapping[str, int]
    lacking: frozenset[str]
    entitled: bool = attrs.field(default=False, kw_only=True)


class VictimUnit(enum.IntEnum):
    """How a job may be taken apart by eviction."""

    TASK = 1
    """Task by task."""
    GANG = 2
    """It loses its surplus, or goes whole."""
    SURPLUS = 3
    """It loses only its surplus."""


@attrs.frozen(eq=False)
class Domain(Growing):
    """A set of nodes to place within.

    Attributes:
        rows: Their positions in `Session.columns`, ascending. None stands for all nodes.
        score: Among a job's domains of one tier, the one whose subgroups get most wins.
        parts: For each lower tier, from the highest down, a number for each node of the cluster
            that says which domain it is in. A gang spans as few of them as it can.
    """

    name: str
    rows: Rows | None = attrs.field(default=None, repr=False)
    score: float = attrs.field(default=0, kw_only=True)
    parts: tuple[Rows, ...] = attrs.field(default=(), kw_only=True, repr=False)


@attrs.frozen(eq=False)
class Entitlement:
    """A queue may reclaim `amount` more of the `resource` `within` some nodes.

    `loans` has what each other queue holds of it there beyond its own share.
    """

    within: Domain
    resource: str
    amount: int
    loans: Mapping[Queue, int]
