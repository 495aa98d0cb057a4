"""Volumes, which tie the tasks that claim them to some nodes."""

from collections.abc import Mapping, Sequence

import attrs

from batchsched.model.checked import Checked
from batchsched.model.constraints import NodeAffinity
from batchsched.model.frozen import EMPTY
from batchsched.model.selector import Selector


@attrs.frozen(repr=False)
class Volume(Checked):
    """A volume of `size` bytes that no claim has yet. Each node that can reach it lists it.

    Its name is unique in the cluster. `modes` are the ways in which it can be used.
    """

    name: str
    storage_class: str
    size: int = attrs.field(default=0, kw_only=True)
    modes: Sequence[str] = attrs.field(default=(), kw_only=True)
    labels: Mapping[str, str] = attrs.field(default=EMPTY, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "size")


@attrs.frozen(repr=False)
class VolumeRequest(Checked):
    """What a claim without a volume needs: the smallest free `Volume` that suits it, or a new one.

    Attributes:
        size: The fewest bytes that will do.
        modes: The volume must have them all.
        selector: It must match the volume's labels.
        provision: Whether a new volume can be made, on the nodes in the claim's `reach`.
        one_node: A new volume serves only tasks on the node that it was made for.
    """

    storage_class: str
    size: int = attrs.field(default=0, kw_only=True)
    modes: Sequence[str] = attrs.field(default=(), kw_only=True)
    selector: Selector | None = attrs.field(default=None, kw_only=True)
    provision: bool = attrs.field(default=False, kw_only=True)
    one_node: bool = attrs.field(default=False, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "size")


@attrs.frozen(repr=False, kw_only=True)
class VolumeClaim(Checked):
    """A volume that a task mounts. All tasks with a claim of this name use the same one.

    Attributes:
        request: What it needs, if it has no volume yet.
        reach: A node must meet them all to use its volume, or to have one made.
        zone: The same, by the volume's zone. A configuration can switch it off separately.
        driver: What attaches the volume, for `NodeInfo.volume_limits`.
        exclusive: Only one task may use it at a time.
        shared: If False, the name is the task's own, and each task gets its own volume.
        problem: Why it cannot be met on any node, if that is known. The task then waits.
    """

    name: str = attrs.field(kw_only=False)
    request: VolumeRequest | None = None
    reach: Sequence[NodeAffinity] = ()
    zone: NodeAffinity | None = None
    driver: str = ""
    exclusive: bool = False
    shared: bool = True
    problem: str = ""

    def _validate(self) -> None:
        for field, rules in (("reach", self.reach), ("zone", [self.zone] if self.zone else [])):
            if any(rule.weight is not None for rule in rules):
                raise self._error(field, "is required of a node, so it takes no weight")


@attrs.frozen(repr=False)
class AssignedVolume(Checked):
    """The free `volume` that a placed task took for its `claim`. None: one is to be made."""

    volume: str | None
    claim: str = attrs.field(kw_only=True)
