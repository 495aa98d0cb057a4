"""What the host says about its nodes, tasks, jobs and queues."""

import enum
from collections.abc import Mapping, Sequence

import attrs

from batchsched.model.cards import Card, CardRequest, CardShare
from batchsched.model.checked import Checked
from batchsched.model.constraints import Constraint, Taint
from batchsched.model.devices import AssignedDevice, Device, DeviceClaim
from batchsched.model.frozen import EMPTY
from batchsched.model.network import SubgroupPolicy, Topology
from batchsched.model.resource import CPU, MEMORY, NOTHING, SLOTS
from batchsched.model.resource_list import Resource
from batchsched.model.volumes import AssignedVolume, Volume, VolumeClaim

DEFAULT_QUEUE = "default"
DEFAULT_NAMESPACE = "default"
ROOT_QUEUE = "root"


def as_listed(amounts: Resource | None) -> Mapping[str, int] | None:
    """Compare limits by what they list: a limit of zero is not the same as no limit."""
    return None if amounts is None else amounts.units


class Named(Checked):
    __slots__ = ()
    name: str

    def _validate(self) -> None:
        if not self.name:
            raise self._error("name", "must not be empty")

    def _named_apart(self, *fields: str) -> None:
        for field in fields:
            parts = getattr(self, field)
            if len({part.name for part in parts}) < len(parts):
                raise self._error(field, "two of them have the same name")


@attrs.frozen(repr=False, kw_only=True)
class Usage(Checked):
    """The fractions of a node's cpu and memory that were really in use at the time `at`."""

    cpu: float
    memory: float
    at: float

    def _validate(self) -> None:
        self._at_least(0, "cpu", "memory")


@attrs.frozen(repr=False, kw_only=True)
class NodeInfo(Named):
    """A machine that tasks run on.

    Attributes:
        allocatable: What tasks may use. The resource `pods` limits how many tasks it holds.
        unschedulable: Cordoned: its tasks stay, and no new ones come.
        images: The size in bytes of each container image that it already has.
        cards: The devices that tasks can share.
        usage: Its measured use, for the usage and rescheduling plugins.
        devices: The devices that tasks can claim.
        volumes: The free volumes that it reaches.
        volume_limits: The most volumes that it can attach, by driver.
    """

    name: str = attrs.field(kw_only=False)
    allocatable: Resource = attrs.field(kw_only=False, eq=as_listed)
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    taints: Sequence[Taint] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = EMPTY
    cards: Sequence[Card] = ()
    usage: Usage | None = None
    devices: Sequence[Device] = ()
    volumes: Sequence[Volume] = ()
    volume_limits: Mapping[str, int] = EMPTY

    def _validate(self) -> None:
        Named._validate(self)
        self._not_negative("allocatable", self.allocatable)
        if len({card.name for card in self.cards}) < len(self.cards):
            raise self._error("cards", "two cards have the same name")
        if self.devices or self.volumes:
            self._named_apart("devices", "volumes")
        for driver, limit in self.volume_limits.items():
            if limit < 0:
                raise self._error(f"volume_limits[{driver}]", f"must be at least 0, got {limit}")


class TaskPhase(enum.StrEnum):
    """Where the host says that a task is in its life."""

    ACTIVE = "active"
    """Waiting, or placed if it has a node."""
    TERMINATING = "terminating"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    """Out of contact: it occupies its node, but does not count for its job."""


@attrs.frozen(repr=False, kw_only=True)
class TaskInfo(Named):
    """One process or pod. Without a `job` it is a job of one, in `queue`.

    Attributes:
        uid: Tells this task from an earlier one of the same name.
        node: Where it is placed, if it is.
        priority: Ranks it within its job; a job of one takes it as its own.
        role: Its part in the job, for `JobInfo.role_minimums`.
        created: When it was submitted, in seconds.
        started: When it was placed. If left out, when a cycle bound or first saw it.
        nominated_node: The node that was promised to it, to restore that after a restart.
        managed: False for another scheduler's task, which only occupies its node.
        gates: It is not placed while any is listed.
        preemptable: Whether it may be evicted.
        may_preempt: Whether others may be evicted for it.
        critical: Part of the system, which the conformance plugin protects.
        cooldown: For how many seconds after its start the cdp plugin protects it.
        card_requests: The parts of cards that it needs.
        cards: The parts of cards that it holds on its node.
        device_claims: The devices that it needs.
        devices: The devices that it holds for those claims.
        volume_claims: The volumes that it mounts.
        volumes: The volumes found for those of its claims that had none.
        images: The container images that it needs.
        limits: The most that it may use, for estimates of load.
        nominal: The cpu and memory that it weighs when nodes are ranked by load. If left out,
            its requests, with 0.1 cpu and 200Mi for one that they do not list.
        owner: The workload that replaces it when it is deleted, as in `Deployment/web`; empty if
            there is none. Only `batchsched.inspect` reads this and `deadline`.
        deadline: After how many seconds of running it is stopped.
    """

    name: str = attrs.field(kw_only=False)
    requests: Resource = attrs.field(kw_only=False, default=NOTHING, eq=as_listed)
    job: str | None = None
    uid: str | None = None
    node: str | None = None
    phase: TaskPhase = TaskPhase.ACTIVE
    priority: int = 0
    role: str = ""
    queue: str = DEFAULT_QUEUE
    namespace: str = DEFAULT_NAMESPACE
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    constraints: Sequence[Constraint] = ()
    created: float | None = None
    started: float | None = None
    nominated_node: str | None = None
    managed: bool = True
    gates: Sequence[str] = ()
    preemptable: bool = True
    may_preempt: bool = True
    critical: bool = False
    cooldown: float = 0
    card_requests: Sequence[CardRequest] = ()
    cards: Sequence[CardShare] = ()
    device_claims: Sequence[DeviceClaim] = ()
    devices: Sequence[AssignedDevice] = ()
    volume_claims: Sequence[VolumeClaim] = ()
    volumes: Sequence[AssignedVolume] = ()
    images: Sequence[str] = ()
    limits: Resource = NOTHING
    nominal: Resource | None = None
    owner: str | None = None
    deadline: float | None = None

    def _validate(self) -> None:
        if "" in (self.name, self.job, self.node, self.nominated_node):
            field = next(
                f for f in ("name", "job", "node", "nominated_node") if getattr(self, f) == ""
            )
            raise self._error(field, "must not be empty")
        self._not_negative("requests", self.requests)
        if self.nominal is not None:
            self._not_negative("nominal", self.nominal)
        if self.device_claims or self.volume_claims:
            self._named_apart("device_claims", "volume_claims")
        if self.job is not None and self.queue != DEFAULT_QUEUE:
            raise self._error("queue", "a task with a job is in its job's queue; set it there")


class JobPhase(enum.StrEnum):
    """Where a job is in its life, as Volcano names it."""

    PENDING = "Pending"
    """Not admitted yet."""
    INQUEUE = "Inqueue"
    """Admitted, and waiting to start."""
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    """Some tasks run, but fewer than the minimum."""
    COMPLETED = "Completed"


@attrs.frozen(repr=False, kw_only=True)
class JobInfo(Named):
    """A gang: tasks that start together, once `min_available` of them have a place.

    Attributes:
        role_minimums: How many tasks of each role it needs. Ignored if they add up to more
            than `min_available`.
        min_resources: What admission asks the queue and the cluster to have room for.
        uid: Tells this job from an earlier one of the same name.
        created: When it was submitted. If left out, when a cycle first saw it.
        phase: The phase that it had reached, to restore that after a restart.
        preemptable: Whether its tasks may be evicted.
        estimate: How many seconds it is expected to run, for reservations.
        checkpoint: It saves its work every so many seconds of a run; with 0, eviction loses none.
        max_wait: How many seconds after its creation the sla plugin admits it regardless.
        attained: How many seconds of its work earlier runs have done and saved.
        quota_demand: What a `QuotaInfo` charges it, if that is not `min_resources`.
    """

    name: str = attrs.field(kw_only=False)
    queue: str = DEFAULT_QUEUE
    min_available: int = 1
    role_minimums: Mapping[str, int] = EMPTY
    min_resources: Resource | None = None
    priority: int = 0
    uid: str | None = None
    created: float | None = None
    phase: JobPhase = JobPhase.PENDING
    namespace: str = DEFAULT_NAMESPACE
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    preemptable: bool = True
    topology: Topology | None = None
    subgroups: Sequence[SubgroupPolicy] = ()
    estimate: float | None = None
    checkpoint: float | None = None
    max_wait: float | None = None
    quota_demand: Resource | None = None
    attained: float = 0

    def _validate(self) -> None:
        Named._validate(self)
        self._at_least(0, "min_available", "estimate", "checkpoint", "max_wait", "attained")
        self._not_negative("min_resources", self.min_resources)
        self._not_negative("quota_demand", self.quota_demand)
        for role, minimum in self.role_minimums.items():
            if minimum < 0:
                raise self._error(f"role_minimums[{role}]", f"must be at least 0, got {minimum}")


@attrs.frozen(repr=False, kw_only=True)
class NodeGroups(Checked):
    """The groups of nodes that a queue must, should, must not and should not use."""

    required: Sequence[str] = ()
    preferred: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    avoided: Sequence[str] = ()


@attrs.frozen(repr=False, kw_only=True)
class QueueInfo(Named):
    """A tenant of the cluster. Queues share it; jobs compete within a queue.

    Attributes:
        weight: Its share relative to other queues, under the proportion plugin.
        priority: Queues of higher priority are served first.
        capability: The most that it may hold, in the resources listed.
        deserved: Its share under the capacity plugin. Beyond this it borrows.
        guarantee: What is kept for it, even while it is idle.
        parent: The queue above it. A queue named `root` is above all that have none.
        open: A closed queue starts nothing new.
        reclaimable: Whether other queues may take back what it holds beyond its share.
        preempt_min_runtime: For how many seconds its tasks run before they make way for another of
            its jobs. If left out, as in the queue above.
        reclaim_min_runtime: The same, for a job of another queue.
        strict_order: Whether its jobs start strictly by priority, and then by arrival.
        user_capability: The most that each user may hold in it. A job's label `user` names them.
        user_turns: Whether the user who holds least goes first, within a priority.
        model_capability: The most GPUs of each model that it may hold. `*` is each other model.
        model_deserved: The GPUs of each model that it may reclaim, and that nobody reclaims.
    """

    name: str = attrs.field(kw_only=False)
    weight: int = 1
    priority: int = 0
    capability: Resource = attrs.field(default=NOTHING, eq=as_listed)
    deserved: Resource = attrs.field(default=NOTHING, eq=as_listed)
    guarantee: Resource = NOTHING
    parent: str | None = None
    open: bool = True
    reclaimable: bool = True
    created: float | None = None
    node_groups: NodeGroups | None = None
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    preempt_min_runtime: float | None = None
    reclaim_min_runtime: float | None = None
    strict_order: bool = False
    user_capability: Resource = attrs.field(default=NOTHING, eq=as_listed)
    user_turns: bool = False
    model_capability: Mapping[str, int] = EMPTY
    model_deserved: Mapping[str, int] = EMPTY

    def _validate(self) -> None:
        Named._validate(self)
        self._at_least(1, "weight")
        self._at_least(0, "preempt_min_runtime", "reclaim_min_runtime")
        for field in ("capability", "deserved", "guarantee", "user_capability"):
            self._not_negative(field, getattr(self, field))
        for field in ("model_capability", "model_deserved"):
            for model, count in getattr(self, field).items():
                if count < 0:
                    raise self._error(f"{field}[{model}]", f"must be at least 0, got {count}")
        if "*" in self.model_deserved:
            raise self._error("model_deserved", "must name each model; '*' is only for a cap")


@attrs.frozen(repr=False)
class ClusterResourceInfo(Named):
    """So many of something that belongs to no node, such as licences. Tasks request it by name."""

    name: str
    amount: int

    def _validate(self) -> None:
        Named._validate(self)
        self._at_least(0, "amount")
        if self.name in (CPU, MEMORY, SLOTS):
            raise self._error("name", "is a resource of the nodes")
