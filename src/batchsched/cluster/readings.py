"""What sessions have read of the inventory's descriptions.

Every cache, and every reason for which a job is parked, comes from what some session read. So a
change to a part that none has ever read outdates nothing, and the next cycle need not look at it.
Nobody declares anything: the views note each reading, for a user's plugin as for a built-in one.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from batchsched.model import NodeInfo, QueueInfo

_QUEUE_METADATA = ("labels", "annotations")


class Readings:
    """`parts` has kinds that were read whole, (kind, field), and (kind, "labels", key)."""

    __slots__ = ("in_session", "parts")

    def __init__(self) -> None:
        self.in_session = False
        self.parts: set[object] = {(NodeInfo, "allocatable")}
        fields = attrs.fields_dict(QueueInfo).keys() - _QUEUE_METADATA
        self.parts.update((QueueInfo, field) for field in fields)

    def include_change(self, old: Any, new: Any) -> bool:
        """Whether anything was read in which the two descriptions of one object differ."""
        kind, parts = type(new), self.parts
        if kind in parts:
            return True
        for field in changed_fields(old, new):
            if (kind, field) in parts:
                return True
            if field == "labels":
                differing = old.labels.items() ^ new.labels.items()
                if any([(kind, field, key) in parts for key, _ in differing]):
                    return True
        return False


def changed_fields(old: Any, new: Any) -> Iterator[str]:
    for field in attrs.fields(type(new)):
        before, after = getattr(old, field.name), getattr(new, field.name)
        if before is not after and field.eq_key is not None:
            before, after = field.eq_key(before), field.eq_key(after)
        if before != after:
            yield field.name


class WatchedQueueInfo(QueueInfo):
    """Stands in for a queue's description in a session, and notes a reading of its metadata."""

    __slots__ = ("_readings", "_told")
    _readings: Readings
    _told: QueueInfo

    def __init__(self, told: QueueInfo, readings: Readings):
        plain = attrs.fields_dict(QueueInfo).keys() - _QUEUE_METADATA
        values = {field: getattr(told, field) for field in plain}
        for field, value in (values | {"_told": told, "_readings": readings}).items():
            object.__setattr__(self, field, value)

    @property
    def labels(self) -> Mapping[str, str]:
        self._readings.parts.add((QueueInfo, "labels"))
        return self._told.labels

    @property
    def annotations(self) -> Mapping[str, str]:
        self._readings.parts.add((QueueInfo, "annotations"))
        return self._told.annotations

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return QueueInfo

    def __reduce__(self) -> str | tuple[Any, ...]:
        return attrs.evolve(self).__reduce_ex__(2)

    def __repr__(self) -> str:
        return repr(attrs.evolve(self))
