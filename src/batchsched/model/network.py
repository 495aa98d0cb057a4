"""How close together nodes are, and how close a job needs them to be."""

from collections.abc import Sequence

import attrs

from batchsched.model.checked import Checked
from batchsched.model.pattern import pattern_problem
from batchsched.model.selector import Selector


@attrs.frozen(repr=False)
class HyperNodeInfo(Checked):
    """A set of nodes that share a switch, such as a rack. A lower `tier` is closer.

    It holds the `nodes` named, those whose names match one of the regular expressions in
    `patterns`, those that one of the `selectors` matches, and all that its `children` hold.
    A pattern that could backtrack for long is turned down.
    """

    name: str
    tier: int = attrs.field(kw_only=True)
    tier_name: str = attrs.field(default="", kw_only=True)
    nodes: Sequence[str] = attrs.field(default=(), kw_only=True)
    patterns: Sequence[str] = attrs.field(default=(), kw_only=True)
    selectors: Sequence[Selector] = attrs.field(default=(), kw_only=True)
    children: Sequence[str] = attrs.field(default=(), kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "tier")
        for pattern in self.patterns:
            if problem := pattern_problem(pattern):
                raise self._error("patterns", f"{pattern!r:.60} {problem}")


@attrs.frozen(repr=False)
class Topology(Checked):
    """Keep tasks within one domain of at most this `tier`, given by number or by name.

    If not `required`, they only stay as close together as they can.
    """

    tier: int | str | None = None
    required: bool = attrs.field(default=True, kw_only=True)


@attrs.frozen(repr=False)
class SubgroupPolicy(Checked):
    """Splits a job into smaller gangs of `size` tasks, of which `min_subgroups` must start.

    Tasks that match `selector` and agree in all the labels `keys` form one subgroup.
    """

    name: str
    keys: Sequence[str] = attrs.field(kw_only=True)
    selector: Selector | None = attrs.field(default=None, kw_only=True)
    size: int = attrs.field(default=1, kw_only=True)
    min_subgroups: int = attrs.field(default=0, kw_only=True)
    topology: Topology | None = attrs.field(default=None, kw_only=True)

    def _validate(self) -> None:
        self._at_least(1, "size")
        self._at_least(0, "min_subgroups")
