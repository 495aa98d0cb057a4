"""Objects of a large file, kept small until they are read.

All objects are parsed before any is read, since their order must not matter. As dicts they take
about eight times the room of their JSON; marshalled, they take no more than it.
"""

import marshal
from collections.abc import Iterator, Mapping
from typing import Any


class Packed(Mapping[str, Any]):
    """A mapping that is unpacked anew for each use. `Fields` unpacks it once for many."""

    __slots__ = ("_data",)

    def __init__(self, content: dict[str, Any]):
        self._data = marshal.dumps(content)

    def unpack(self) -> dict[str, Any]:
        content: dict[str, Any] = marshal.loads(self._data)
        return content

    def __getitem__(self, key: str) -> Any:
        return self.unpack()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.unpack())

    def __len__(self) -> int:
        return len(self.unpack())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.unpack(),)  # marshal's format may change with Python's version


def pack(content: dict[str, Any]) -> Mapping[str, Any]:
    """For a JSON decoder's `object_hook`: packs what looks like an object from a cluster."""
    if "metadata" in content and "status" in content and "items" not in content:
        try:
            return Packed(content)
        except ValueError:  # a part of it is packed already, such as the template of a claim
            pass
    return content
