"""What a cycle asks its host to do."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from batchsched.errors import InputError
from batchsched.model import AssignedDevice, AssignedVolume, CardShare
from batchsched.model.growing import Growing
from batchsched.model.plain import from_plain, plain


@attrs.frozen(kw_only=True)
class Decision(Growing):
    """A decision about the `task` with this `uid`, a member of `job`, on `node`."""

    task: str
    node: str
    job: str
    uid: str | None
    _serial: int = attrs.field(eq=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Its `kind` and its fields as plain JSON values, for a log or a message."""
        return {"kind": type(self).__name__, **plain(self)}

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> "Decision":
        """The decision that `to_dict` gave, which `Cluster.refuse` takes like the original."""
        kinds = {cls.__name__: cls for cls in (Bind, Nomination, Eviction)}
        fields = dict(content) if isinstance(content, Mapping) else {}
        kind = kinds.get(str(fields.pop("kind", None)))
        if kind is None:
            raise InputError(f"expected what Decision.to_dict gave, got {content!r:.60}")
        decision: Decision = from_plain(fields, kind)
        return decision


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
    """Stop the task. `for_job` gets its room; if that is None, only `cause` says why.

    If it is `forced`, an action has overridden whatever protects the task, budgets included.
    `to` is the node where room is held for the task's replacement, if any is.
    """

    for_job: str | None
    cause: str
    forced: bool = False
    to: str | None = None
