"""How the simulated cluster behaves, and misbehaves."""

from collections.abc import Callable

import attrs

from batchsched.model.checked import Checked
from batchsched.sim.speeds import Placement


@attrs.frozen(repr=False, kw_only=True)
class Conditions(Checked):
    """What happens to jobs apart from scheduling. Times are in seconds.

    Attributes:
        grace: How long a task keeps its room after it is told to stop.
        checkpoint: How often a job saves its progress. An interrupted job resumes from its last
            save: 0 loses nothing, and None restarts it from the beginning.
        node_mtbf: The mean time between failures of one node. None is never.
        gpu_mtbf: The same for one GPU.
        repair: How long a failed node or GPU is out of service.
        refusal_rate: The chance that the cluster refuses a bind.
        restore: How long an interrupted job holds its new room before it makes progress again.
        round: The scheduler runs only at multiples of this from the first arrival. None is at
            every event.
        speed: How fast a job runs in a `Placement`, where 1 makes it take its `duration`. See
            `Speeds`. None is 1, or for an elastic job its share of its tasks.
    """

    grace: float = 30
    checkpoint: float | None = None
    node_mtbf: float | None = None
    gpu_mtbf: float | None = None
    repair: float = 3600
    refusal_rate: float = 0
    restore: float = 0
    round: float | None = None
    speed: Callable[[Placement], float] | None = None

    def _validate(self) -> None:
        self._at_least(0, "grace", "checkpoint", "repair", "refusal_rate", "restore")
        self._at_least(1, "node_mtbf", "gpu_mtbf")
        if self.round is not None and self.round <= 0:
            raise self._error("round", f"must be above 0, got {self.round}")
        if self.speed is not None and not callable(self.speed):
            raise self._error(
                "speed", f"expected a function or Speeds(...), got {self.speed!r:.60}"
            )
        if self.refusal_rate >= 1:
            raise self._error("refusal_rate", f"must be below 1, got {self.refusal_rate}")

    def _saved(self, progress: float) -> float:
        if self.checkpoint is None:
            return 0
        return progress - progress % self.checkpoint if self.checkpoint else progress
