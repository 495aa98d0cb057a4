"""The filters for tasks whose claims have volumes: reach, exclusive use and attach limits."""

import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import BoundedFilter, Column, Filter, Mask, Nodes, Reads, Tally, Task
from batchsched.model import NodeAffinity, NodeInfo, TaskInfo
from batchsched.plugins.rules.peers import Fellows

_UNLIMITED = 2**40


@attrs.frozen
class Users(Tally):
    """The tasks that use each shared claim."""

    def amounts(self, task: Task) -> Iterable[tuple[Hashable, int]]:
        return [(claim.name, 1) for claim in task.info.volume_claims if claim.shared]


@attrs.frozen(cache_hash=True)
class Reached:
    """For `Nodes.fixed`: the nodes that meet all of these affinities."""

    reach: Sequence[NodeAffinity]

    def __call__(self, nodes: Nodes) -> Mask:
        reached = np.ones(len(nodes), dtype=bool)
        for affinity in self.reach:
            meets = nodes.matching(affinity.selector)
            for selector in affinity.alternatives:
                meets |= nodes.matching(selector)
            reached &= meets
        return reached


@attrs.frozen(cache_hash=True)
class WithinReach(Filter):
    """It leaves out the claim's name, so that the claims of one zone share their verdict."""

    affinity: NodeAffinity
    what: str

    reads = Reads.NODE_DESCRIPTION

    @property
    def reason(self) -> str:
        where = textwrap.shorten(str(self.affinity.selector), 100)
        return f"outside {self.what} ({where}{' or others' * bool(self.affinity.alternatives)})"

    def passes(self, nodes: Nodes) -> Mask:
        return Reached((self.affinity,))(nodes)


@attrs.frozen
class NotInUse(BoundedFilter):
    """No other task uses an exclusive claim, on any node."""

    claim: str

    reads = Reads.ALL_NODES
    awaits_room = True
    order_matters = False

    @property
    def reason(self) -> str:
        return f"ruled out, as another task uses the exclusive volume claim {self.claim}"

    def passes(self, nodes: Nodes) -> Mask:
        return np.full(len(nodes), not nodes.counted(Users(), self.claim))

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return ()

    def most_in_all(
        self, nodes: Nodes, task: TaskInfo, fellows: Fellows, slots: Column, evicting: bool
    ) -> int:
        return int(evicting or not nodes.counted(Users(), self.claim))


def limit_filters(task: TaskInfo) -> Iterator[Filter]:
    for driver in sorted({claim.driver for claim in task.volume_claims} - {""}):
        claims = [claim for claim in task.volume_claims if claim.driver == driver]
        shared = tuple(claim.name for claim in claims if claim.shared)
        yield Attachable(driver, shared, len(claims) - len(shared))


@attrs.frozen
class _Attached:
    """For `Nodes.summary`: how many volumes of a driver a node has. A shared one counts once."""

    driver: str

    def __call__(self, info: NodeInfo, tasks: Sequence[Task]) -> Sequence[int]:
        volumes = {
            (claim.name, None if claim.shared else task.name)
            for task in (tasks if self.driver in info.volume_limits else ())
            for claim in task.info.volume_claims
            if claim.driver == self.driver
        }
        return (len(volumes),)


@attrs.frozen
class _Limit:
    driver: str

    def __call__(self, nodes: Nodes) -> NDArray[np.int64]:
        return nodes.by_field(
            "volume_limits", lambda limits: min(limits.get(self.driver, _UNLIMITED), _UNLIMITED)
        )


@attrs.frozen
class Attachable(BoundedFilter):
    """The node can attach those of the `shared` claims that it lacks, and `own` more volumes."""

    driver: str
    shared: tuple[str, ...]
    own: int

    reads = Reads.NODE_LOAD
    awaits_room = True
    order_matters = False

    @property
    def reason(self) -> str:
        return f"at their limit of attached volumes of {self.driver}"

    def passes(self, nodes: Nodes) -> Mask:
        new = np.full(len(nodes), self.own)
        for claim in self.shared:
            new += nodes.tally(Users(), claim) == 0
        passes: Mask = (new == 0) | (new <= self._room(nodes))
        return passes

    def _room(self, nodes: Nodes) -> Column:
        attached = nodes.summary(_Attached(self.driver)).sum(axis=0)
        room: Column = nodes.fixed(_Limit(self.driver)) - attached
        return room

    def traits(self, nodes: Nodes) -> Sequence[NDArray[Any]]:
        return [self._room(nodes), *[nodes.tally(Users(), claim) > 0 for claim in self.shared]]

    def most_per_node(self, nodes: Nodes, task: TaskInfo, fellows: Fellows) -> Column:
        return self.passes(nodes) * (self._room(nodes) // self.own if self.own else _UNLIMITED)
