"""What a cycle's actions and its requeuer tell each other: which jobs to try, and when again."""

from collections.abc import Collection

from batchsched.cluster import Job


class Worklist:
    """The jobs of one session.

    Attributes:
        jobs: Those that the actions see. Parked jobs are not among them.
        unresolvable: Those among them that no eviction can help.
        held: Those that an action remembers, so that they may stay parked.
    """

    __slots__ = ("held", "jobs", "unresolvable")

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.unresolvable: Collection[Job] = ()
        self.held: set[Job] = set()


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
