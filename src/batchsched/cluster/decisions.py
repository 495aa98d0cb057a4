"""What a cycle asks its host to do."""

from collections.abc import Sequence

import attrs

from batchsched.model import AssignedDevice, AssignedVolume, CardShare
from batchsched.model.growing import Growing


@attrs.frozen(kw_only=True)
class Decision(Growing):
    """A decision about the `task` with this `uid`, a member of `job`, on `node`."""

    task: str
    node: str
    job: str
    uid: str | None
    _serial: int = attrs.field(eq=False, repr=False)


@attrs.frozen(kw_only=True)
class Bind(Decision):
    """Start the task on the node, on these parts of its `cards` and on these `devices`.

    `volumes` are those to bind, or to make, for the task's claims that have none yet.
    """

    cards: Sequence[CardShare]
    devices: Sequence[AssignedDevice] = ()
    volumes: Sequence[AssignedVolume] = ()


@attrs.frozen(kw_only=True)
class Nomination(Decision):
    """The node holds room for the task, which a later cycle will bind."""


@attrs.frozen(kw_only=True)
class Eviction(Decision):
    """Stop the task. `for_job` gets its room; if that is None, only `cause` says why."""

    for_job: str | None
    cause: str
