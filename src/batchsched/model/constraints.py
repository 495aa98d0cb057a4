"""What a task may demand of its node and of its neighbours."""

import enum
from collections.abc import Sequence

import attrs

from batchsched.model.checked import Checked
from batchsched.model.selector import NODE_NAME, Selector


class TaintEffect(enum.StrEnum):
    """What a `Taint` does to tasks that do not tolerate it."""

    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


@attrs.frozen(repr=False)
class Taint(Checked):
    """A mark on a node that keeps tasks away unless they have a matching `Toleration`."""

    key: str
    value: str = ""
    effect: TaintEffect = attrs.field(default=TaintEffect.NO_SCHEDULE, kw_only=True)

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


@attrs.frozen(repr=False)
class Toleration(Checked):
    """Lets a task onto nodes with matching taints. A field left as None matches anything."""

    key: str | None = None
    value: str | None = None
    effect: TaintEffect | None = attrs.field(default=None, kw_only=True)

    def tolerates(self, taint: Taint) -> bool:
        """Whether this matches `taint`."""
        return (
            self.key in (None, taint.key)
            and self.value in (None, taint.value)
            and self.effect in (None, taint.effect)
        )


@attrs.frozen(repr=False)
class NodeAffinity(Checked):
    """Run on a node that matches `selector` or one of the `alternatives`.

    With a `weight`, such a node is only preferred.
    """

    selector: Selector
    alternatives: Sequence[Selector] = attrs.field(default=(), kw_only=True)
    weight: int | None = attrs.field(default=None, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "weight")


@attrs.frozen(repr=False)
class HostPort(Checked):
    """A port that only one task per node can hold. An empty `address` means all of the node's."""

    port: int
    protocol: str = attrs.field(default="TCP", kw_only=True)
    address: str = attrs.field(default="", kw_only=True)

    def _validate(self) -> None:
        if not 0 < self.port < 65536:
            raise self._error("port", f"must be from 1 to 65535, got {self.port}")


@attrs.frozen(repr=False)
class TaskTerm(Checked):
    selector: Selector
    topology_key: str = attrs.field(default=NODE_NAME, kw_only=True)
    weight: int | None = attrs.field(default=None, kw_only=True)
    namespaces: Sequence[str] = attrs.field(default=(), kw_only=True)
    namespace_selector: Selector | None = attrs.field(default=None, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "weight")


@attrs.frozen(repr=False)
class TaskAffinity(TaskTerm):
    """Run beside tasks that match `selector`; with a `weight`, only prefer to.

    "Beside" is on the same node, or on one with the same value of the label `topology_key`.
    Tasks count if they are in `namespaces` or in one that `namespace_selector` matches; with
    neither given, in the task's own namespace.
    """


@attrs.frozen(repr=False)
class TaskAntiAffinity(TaskTerm):
    """Keep away from tasks that match `selector`, and keep them away. See `TaskAffinity`."""


@attrs.frozen(repr=False)
class Spread(Checked):
    """Keep the tasks that match `selector` level across the values of a node label.

    No value may have more than `max_skew` above the emptiest, which counts as 0 while there are
    fewer than `min_domains` values. If not `required`, level is only preferred. The `honor_`
    fields leave out the nodes that the task's affinity or the nodes' taints rule out.
    """

    selector: Selector
    topology_key: str = attrs.field(default=NODE_NAME, kw_only=True)
    max_skew: int = attrs.field(default=1, kw_only=True)
    required: bool = attrs.field(default=True, kw_only=True)
    min_domains: int = attrs.field(default=1, kw_only=True)
    honor_affinity: bool = attrs.field(default=True, kw_only=True)
    honor_taints: bool = attrs.field(default=False, kw_only=True)

    def _validate(self) -> None:
        self._at_least(1, "max_skew", "min_domains")


Constraint = NodeAffinity | Toleration | HostPort | TaskAffinity | TaskAntiAffinity | Spread
