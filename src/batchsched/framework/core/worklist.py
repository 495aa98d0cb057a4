"""What a cycle's actions and its requeuer tell each other: which jobs to try, and when again."""

from collections.abc import Callable, Collection, Iterable

from batchsched.cluster import Job


class Worklist:
    """The jobs of one session.

    Attributes:
        jobs: Those that the actions see. Parked jobs are not among them.
        unresolvable: Those among them that no eviction can help.
        shortlisted_for: The kinds of eviction that the running action was given the others for.
        held: Those that an action remembers, so that they may stay parked.
    """

    __slots__ = ("_parked", "held", "jobs", "shortlisted_for", "unresolvable")

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.unresolvable: Collection[Job] = ()
        self.shortlisted_for: Collection[str] = ()
        self.held: set[Job] = set()
        self._parked: tuple[list[Job], Collection[Job], Callable[[list[Job]], object]] | None = None

    def offer(self, unadmitted: Collection[Job], start: Callable[[list[Job]], object]) -> None:
        """Let the actions ask for the parked jobs that await admission. `start` unparks some."""
        self._parked = self.jobs, unadmitted, start

    @property
    def parked_unadmitted(self) -> Collection[Job]:
        """None while `jobs` is swapped for a few others, as the actions are then to see no more."""
        return self._parked[1] if self._parked and self._parked[0] is self.jobs else ()

    def wake(self, unadmitted: Iterable[Job]) -> None:
        """Add to `jobs` those of these that are `parked_unadmitted`."""
        if self._parked and (parked := self.parked_unadmitted):
            woken = [job for job in unadmitted if job in parked]
            self._parked[2](woken)
            self.jobs += woken


class Clock:
    """A session's time, and what its plugins' answers owe to it.

    Attributes:
        next_wakeup: The first later time at which an answer changes.
        retry_every_cycle: Whether an answer may change with no event and at no known time.
    """

    __slots__ = ("next_wakeup", "now", "retry_every_cycle")

    def __init__(self, now: float):
        self.now = now
        self.next_wakeup: float | None = None
        self.retry_every_cycle = False

    def has_passed(self, time: float) -> bool:
        if self.now < time:
            self.next_wakeup = earliest(self.next_wakeup, time)
        return self.now >= time


def earliest(one: float | None, other: float | None) -> float | None:
    return other if one is None else one if other is None else min(one, other)
