"""What the books remember of a job whose decisions the host refuses.

Two delays start at each refusal. The job is not tried at all for a few seconds, which double up
to ten. And it evicts nobody for as long as its binds have been refused so far, so each round of
evictions in vain at least doubles the time that the victims have to finish. That pause is also
at most two seconds to the power of the number of refusals, so that two mishaps a day apart do not
cost a day.
"""

from collections.abc import Mapping

import attrs

from batchsched.model.frozen import EMPTY, FrozenMap

_LONGEST_DELAY = 10


@attrs.frozen(kw_only=True)
class Backoff:
    """The refusals of one job since it last started.

    Attributes:
        serial: The number of the latest cycle that had decided anything at the last refusal.
        refused_at: The time of the latest cycle then.
        rounds: After how many cycles anything was refused.
        bind_rounds: After how many a bind was.
        bind_seconds: The time from the first refused bind to the last refusal.
        delay: The job is not tried for so long after `refused_at`. None once that is over.
        eviction_delay: The same, for evicting others.
        nodes: Those to try last, each with the serial of the bind that was refused there.
    """

    serial: int = -1
    refused_at: float = 0
    rounds: int = 0
    bind_rounds: int = 0
    bind_seconds: float = 0
    delay: float | None = None
    eviction_delay: float | None = None
    nodes: Mapping[str, int] = EMPTY

    @property
    def ends_at(self) -> float | None:
        """When the job may next do more than it may now."""
        delay = self.delay or self.eviction_delay
        return None if delay is None else self.refused_at + delay

    def after_refusal(self, serial: int, now: float) -> "Backoff":
        """The refusals between two cycles count as one."""
        rounds = self.rounds + (serial != self.serial)
        passed = max(now - self.refused_at, 0) if self.bind_rounds else 0
        return attrs.evolve(
            self,
            serial=serial,
            refused_at=now,
            rounds=rounds,
            bind_seconds=self.bind_seconds + passed,
            delay=min(_doubled(rounds - 1), _LONGEST_DELAY),
        )

    def after_refused_bind(self, node: str, serial: int) -> "Backoff":
        rounds = self.bind_rounds + (serial not in self.nodes.values())
        nodes = self.nodes
        if nodes.get(node, serial) != serial:
            # Only refused nodes were left. Any of them may have recovered, so each gets a new turn.
            nodes = {name: bind for name, bind in nodes.items() if bind == serial}
        return attrs.evolve(
            self,
            bind_rounds=rounds,
            eviction_delay=min(self.bind_seconds, _doubled(rounds)) or None,
            nodes=FrozenMap({**nodes, node: serial}),
        )

    def at(self, now: float, *, hurried: bool) -> "Backoff":
        """Without the delays that are over. If the clock has stepped back, they run from `now`."""
        start = min(self.refused_at, now)
        delay, eviction_delay = (
            None if seconds is None or start + seconds <= now else seconds
            for seconds in (None if hurried else self.delay, self.eviction_delay)
        )
        if (start, delay, eviction_delay) == (self.refused_at, self.delay, self.eviction_delay):
            return self
        return attrs.evolve(self, refused_at=start, delay=delay, eviction_delay=eviction_delay)


def _doubled(times: int) -> float:
    return 2.0 ** min(times, 1000)
