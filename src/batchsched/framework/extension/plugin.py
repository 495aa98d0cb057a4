"""What a plugin may advise on, and what an action is."""

import abc
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from batchsched.cluster import Job, Queue, Subgroup, Task
from batchsched.framework.api.node_columns import Nodes
from batchsched.framework.api.rules import Filter, Scorer
from batchsched.framework.api.values import Claim, Domain, Entitlement, Limit, Refusal, VictimUnit
from batchsched.model import AssignedDevice, AssignedVolume, CardShare, TaskInfo
from batchsched.model.frozen import EMPTY
from batchsched.model.growing import Growing

if TYPE_CHECKING:
    from batchsched.framework.extension.session import Session


class Plugin(Growing):
    """A policy: a frozen attrs class of its arguments, which overrides some of these hooks.

    It keeps no state of its own. Sums over tasks are a `Tally`; all else goes in `Session.store`.
    A sort key is anything that sorts, lowest first.

    Attributes:
        orders_by_priority: Set it to True if `job_key` is the job's priority. A gang that holds
            room without being able to run then goes first within its priority, not before all.
        stable_job_key: Set it to True if a waiting job's `job_key` changes only when the job does.
            It only saves time: `easy`, `fcfs` and `rank` then keep the keys between cycles.
        stable_protection: Set it to True if `protects` reads only the infos of the tasks and their
            job, and their budgets. It only saves time: its verdicts are then kept between cycles.
    """

    __slots__ = ()
    orders_by_priority: ClassVar[bool] = False
    stable_job_key: ClassVar[bool] = False
    stable_protection: ClassVar[bool] = False

    def uses(self, hook: str) -> bool:
        """Return False for an overridden hook that these arguments switch off."""
        return True

    def begin(self, session: "Session") -> None:
        """Called when a session opens."""

    def after_actions(self, session: "Session") -> None:
        """Called in each cycle once the actions have run. It may decide, through statements."""

    def end(self, session: "Session") -> None:
        """Called when a session's decisions are final, before it closes."""

    def queue_key(self, session: "Session", queue: Queue) -> Any:
        """The sort key of a queue."""

    def job_key(self, session: "Session", job: Job) -> Any:
        """The sort key of a job within its queue."""

    def subgroup_key(self, session: "Session", subgroup: Subgroup) -> Any:
        """The sort key of a subgroup within its job."""

    def task_key(self, session: "Session", task: Task) -> Any:
        """The sort key of a task within its job."""

    def admits(self, session: "Session", job: Job) -> Literal[True] | Refusal | None:
        """Vote on a job with `min_resources`. The first tier to vote decides; a refusal wins."""
        return None

    def admits_up_to(self, session: "Session", queue: Queue | None) -> Mapping[str, int]:
        """The most `min_resources` that `admits` could accept now. It only saves time.

        It is for the jobs of one queue, or with None for those of all. Amounts are in
        `Resource.units`, and must not rise when a job is admitted. Those for all rise by no more
        than tasks free on the nodes. Mark it with `@hook`.
        """
        return EMPTY

    def blocks(self, session: "Session", job: Job) -> str | None:
        """Why none of the job's tasks may be placed, if that is so."""
        return None

    def limits(self, session: "Session", queue: Queue) -> Iterable[Limit]:
        """The limits that the queue's tasks must stay within. Asked once in a session."""
        return ()

    def deserved(self, session: "Session", queue: Queue) -> Mapping[str, int] | None:
        """The queue's share in `Resource.units`, for display and for the cost of reclaiming."""
        return None

    def enforces(self) -> Collection[str]:
        """The limits in the host's reports that it applies. The scheduler warns of the others.

        They are a queue's `capability`, `deserved`, `guarantee`, `open` and `node_groups`; `parent`
        if the first three cover the queues below; `quotas`; `budgets`; `min_runtime`; and the
        queue's fields from `strict_order` on. Mark it with `@hook`.
        """
        return ()

    def overused(self, session: "Session", queue: Queue) -> bool:
        """Whether the queue should get nothing more, and reclaim nothing."""
        return False

    def borrows(self, session: "Session", job: Job) -> bool:
        """Whether the job's next turn in `allocate` is to wait until the others have had theirs."""
        return False

    def keeps_room(self, session: "Session") -> Iterable[tuple[Job, float | None, Sequence[str]]]:
        """For `Scheduler.line`: each job that it keeps nodes for, and when that should start."""
        return ()

    def starts_whole(self, job: Job) -> bool:
        """Whether the job's tasks start only once all of its minimums have a place."""
        return False

    def filters(self, task: TaskInfo) -> Iterable[Filter]:
        """The filters for a task. Tasks that agree in the fields read here share the answer."""
        return ()

    def scorers(self, task: TaskInfo) -> Iterable[Scorer]:
        """The scorers for a task. Tasks that agree in the fields read here share the answer."""
        return ()

    def rules(self, session: "Session", task: Task) -> Iterable[Filter | Scorer]:
        """Rules that depend on more than the task's info. Asked before each placement."""
        return ()

    def domains(
        self,
        session: "Session",
        job: Job,
        subgroup: Subgroup | None,
        within: Domain | None,
        room: Callable[[str], NDArray[np.float64]],
    ) -> Iterable[Iterable[Domain]] | Refusal | None:
        """Where to try a job or subgroup that has a topology: tier by tier, best domain first.

        Domains must lie `within` that one. `room` is the most of a resource that each node could
        give: what is or will be free, or for eviction all that it has. A refusal says why no
        domain will do.
        """
        return None

    def assign_cards(self, task: TaskInfo, node: Nodes) -> Sequence[CardShare] | None:
        """The cards for a task with `card_requests`, on one node that passed its filters."""
        return None

    def assign_claims(
        self, task: TaskInfo, node: Nodes
    ) -> Sequence[AssignedDevice | AssignedVolume] | None:
        """The devices, then the volumes, for a task with claims, on a node that passed its filters.

        The first plugin to answer decides. With no such plugin, claims are ignored.
        """
        return None

    def starving(self, session: "Session", job: Job) -> bool | None:
        """Whether the job may evict others. All in the first tier that answers must agree."""
        return None

    def victim_unit(self, job: Job) -> VictimUnit:
        """How the job may be taken apart. The strictest answer holds."""
        return VictimUnit.TASK

    def victim_queue_key(self, session: "Session", claimant: Queue, queue: Queue) -> Any:
        """The sort key of a queue to reclaim from. Ties fall to the reverse of `queue_key`."""

    def victim_cost(self, session: "Session", victims: Sequence[Task]) -> float:
        """The work that these running tasks of one job would lose. It outweighs their number."""
        return 0

    def justifies_preempt(self, session: "Session", claim: Claim, victims: Sequence[Task]) -> bool:
        """Whether to evict these tasks, all of one job in the claimant's queue.

        The books show earlier victims as gone. All in a tier must agree.
        """
        return False

    def justifies_reclaim(self, session: "Session", claim: Claim, victims: Sequence[Task]) -> bool:
        """As `justifies_preempt`, for tasks of another queue."""
        return False

    def preempts_up_to(self, job: Job) -> int | None:
        """The highest priority that `justifies_preempt` could accept. It only saves time."""
        return None

    def reclaims_from(self, session: "Session", claim: Claim, queue: Queue) -> bool:
        """Whether `justifies_reclaim` could accept any task of the queue. It only saves time."""
        return True

    def protects(self, session: "Session", victims: Sequence[Task]) -> str | None:
        """Why nobody may evict these tasks of one job, if that is so. It holds from any tier."""
        return None

    def forbids(self, session: "Session", claim: Claim, victims: Sequence[Task]) -> str | None:
        """Why this claim may not evict them, if that is so. It holds from any tier."""
        return None

    def shields(self, session: "Session", claim: Claim, queue: Queue) -> str | None:
        """Why this claim may reclaim nothing from the queue, if that is so."""
        return None

    def lenders(self, session: "Session", claim: Claim) -> Mapping[Queue, Mapping[str, int]]:
        """The queues that `shields` leaves open to the claim, in one answer. It only saves time.

        Each may come with its loans: once it has lost that much of a resource, this plugin lets
        no further task go that holds any. The answer may depend on the claim only through
        `lacking` and `claim_key`.
        """
        return dict.fromkeys(session.queues.values(), EMPTY)

    def entitlements(self, session: "Session", queue: Queue) -> Iterable[Entitlement]:
        """What the queue may reclaim on some nodes, whatever the shares of the whole cluster."""
        return ()

    def beyond_share(self, session: "Session", claim: Claim) -> Collection[str]:
        """The resources that the claim may not reclaim, as they would exceed its queue's share."""
        return ()

    def claim_key(self, session: "Session", claim: Claim) -> Hashable:
        """What verdicts on victims depend on, beyond the claimant's queue, priority and task.

        Claims with equal keys share their refusals, which only saves time.
        """
        return claim.job

    def shuffle_victims(self, session: "Session") -> Iterable[tuple[Task, str]]:
        """Tasks for `shuffle` to evict, each with the cause."""
        return ()


class Action(Growing, abc.ABC):
    """A step of the cycle: a frozen attrs class of its arguments.

    Attributes:
        only_places: Set it to True if all that the action does is admit and place jobs, in free
            room or by `make_room`. A job with no chance of either then stays parked.
        evicts: The kinds of `Statement.make_room` that it uses, or `consolidate`.
        decides_admission: Whether it admits jobs. Without such an action, all are admitted.
        keeps_job_order: Whether, of equal jobs, the first in line gets free room first. Freed
            room then wakes only as many of them as it could take.
        only_best_effort: Whether it places only tasks that request nothing.
    """

    __slots__ = ()
    only_places: ClassVar[bool] = False
    evicts: ClassVar[Collection[str]] = ()
    decides_admission: ClassVar[bool] = False
    keeps_job_order: ClassVar[bool] = False
    only_best_effort: ClassVar[bool] = False

    @abc.abstractmethod
    def run(self, session: "Session") -> None:
        """Make this step's decisions, through statements."""

    def explain(self, session: "Session", job: Job) -> str | None:
        """What this action holds the job back for, or has promised it. Asked only on demand."""
        return None
