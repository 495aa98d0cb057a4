"""A cluster to schedule, with the outcome that it must have."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from batchsched import Cluster, Config, CycleResult, Scheduler, check_invariants
from batchsched.model import Info

Plugin = str | Mapping[str, Any]


class WrongOutcomeError(AssertionError):
    """The scheduler decided wrongly, so its speed means nothing."""


def require(holds: bool, complaint: str) -> None:
    """Fail the benchmark unless `holds`."""
    if not holds:
        raise WrongOutcomeError(complaint)


class Outcome(NamedTuple):
    """How many decisions of each kind a cycle made."""

    binds: int = 0
    pipelined: int = 0
    evictions: int = 0

    @classmethod
    def of(cls, result: CycleResult) -> "Outcome":
        """Count the decisions in `result`."""
        return cls(len(result.binds), len(result.pipelined), len(result.evictions))

    def check(self, result: CycleResult) -> None:
        """Fail unless `result` has these counts."""
        actual = Outcome.of(result)
        require(actual == self, f"expected {self}, got {actual}")


@attrs.frozen
class Workload:
    """Objects, and a configuration that differs from Volcano's shipped one as the fields say.

    Attributes:
        expected: The first cycle's counts, if they follow from the objects alone.
        audit: Checks what counts cannot show.
    """

    objects: Sequence[Info]
    expected: Outcome | None
    audit: Callable[[Cluster], None] | None = None
    evicting_actions: Sequence[str] = ()
    queue_plugin: Plugin = "proportion"
    more_plugins: Sequence[Plugin] = ()

    def scheduler(self) -> Scheduler:
        """A cold scheduler on a new cluster of these objects."""
        gang, drf = ({"name": name, "enablePreemptable": False} for name in ("gang", "drf"))
        sharing: list[Plugin] = ["overcommit", drf, "predicates", self.queue_plugin]
        tiers: list[list[Plugin]] = [
            ["priority", gang, "conformance"],
            [*sharing, "nodeorder", "binpack", *self.more_plugins],
        ]
        config = {
            "actions": ", ".join(["enqueue", "allocate", *self.evicting_actions, "backfill"]),
            "tiers": [
                {"plugins": [{"name": p} if isinstance(p, str) else p for p in tier]}
                for tier in tiers
            ],
        }
        return Scheduler(Cluster(self.objects), config=Config.from_dict(config))

    def check(self, cluster: Cluster, result: CycleResult) -> None:
        """Fail unless the first cycle gave the right `result` and left `cluster` in order."""
        if self.expected is not None:
            self.expected.check(result)
        if self.audit is not None:
            self.audit(cluster)
        check_invariants(cluster)
