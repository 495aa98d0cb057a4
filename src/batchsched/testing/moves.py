"""What a host does to a scheduler, as plain values. Any sequence of them can be played."""

from collections.abc import Sequence

import attrs

from batchsched import Cluster, Decision, Info


@attrs.frozen
class Report:
    """The host describes an object."""

    info: Info

    def __call__(self, cluster: Cluster) -> None:
        cluster.apply(self.info)


@attrs.frozen
class Removal:
    """The host says that an object is gone."""

    kind: type[Info]
    name: str
    uid: str | None = None

    def __call__(self, cluster: Cluster) -> None:
        cluster.remove(self.kind, self.name, uid=self.uid)

    def __repr__(self) -> str:
        return f"Removal({self.kind.__name__}, {self.name!r}, uid={self.uid!r})"


@attrs.frozen
class Refusal:
    """The host refuses the latest decision of this kind about a task, or an `older` one."""

    kind: type[Decision]
    task: str
    older: int = 0


Change = Report | Removal | Refusal


@attrs.frozen
class Cycle:
    """A cycle, so many seconds `after` the last.

    Attributes:
        meanwhile: What reaches the inbox while it plans.
        forked: Whether a fork runs it too, while the original is first asked for its reasons.
        restarted: Whether the scheduler is first replaced by one from its snapshot.
        crash: After how many calls a plugin raises, if it does.
    """

    after: float = 0
    meanwhile: Sequence[Change] = ()
    forked: bool = False
    crash: int | None = None
    restarted: bool = False


@attrs.frozen
class Settling:
    """The host obeys, and brings every victim back, until the scheduler has nothing to do."""


@attrs.frozen
class RunningDry:
    """Nothing arrives any more, and one job after another ends, until none runs."""


@attrs.frozen
class Rehearsal:
    """A session by hand plans for every waiting job, and discards each plan."""


@attrs.frozen
class Reordering:
    """Two new schedulers are told of the same objects, in different orders."""

    seed: int = 0


Event = Change | Cycle | Settling | RunningDry | Rehearsal | Reordering
