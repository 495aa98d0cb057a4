"""The objects that claims depend on, and who has read which.

A pod's claims follow from other objects, and so do a node's devices and volumes. In a watch any
of these may change at any time. Every look-up is therefore recorded under its reader, and a change
makes stale exactly the readers that looked at what changed.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class _Derived(NamedTuple):
    """A function of the store. It is a reader itself, and can be read."""

    function: Callable[..., Any]
    arguments: tuple[Hashable, ...]


class Store:
    """Values by kind and name. Each may be filed under tags too."""

    def __init__(self) -> None:
        self._values: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._tags: dict[tuple[str, str], tuple[Hashable, ...]] = {}
        self._filed: dict[tuple[str, Hashable], set[str]] = {}
        self._listed: set[str] = set()
        self._derived: dict[_Derived, Any] = {}
        self._reader: Hashable = None
        self._readers: dict[Hashable, set[Hashable]] = {}
        self._reads: dict[Hashable, set[Hashable]] = {}
        self._stale: dict[Hashable, None] = {}

    def put(self, kind: str, name: str, value: Any, tags: Iterable[Hashable] = ()) -> None:
        """Add or replace a value, or for None remove it."""
        values = self._values[kind]
        if values.get(name) == value:
            return
        old, new = self._tags.pop((kind, name), ()), tuple(set(tags))
        for tag in old:
            self._filed[kind, tag].remove(name)
            if not self._filed[kind, tag]:
                del self._filed[kind, tag]
        if value is None:
            del values[name]
        else:
            values[name], self._tags[kind, name] = value, new
            self.note_listed(kind)
            for tag in new:
                self._filed.setdefault((kind, tag), set()).add(name)
        if self._readers:
            tagged = [("tag", kind, tag) for tag in (*old, *new)]
            self._changed(("name", kind, name), ("every", kind), *tagged)

    def note_listed(self, kind: str) -> None:
        """The input covers this kind, so an object that it lacks does not exist."""
        if kind not in self._listed:
            self._listed.add(kind)
            self._changed(("listed", kind))

    def covers(self, *kinds: str) -> bool:
        for kind in kinds:
            self._read(("listed", kind))
        return not self._listed.isdisjoint(kinds)

    def get(self, kind: str, name: str) -> Any:
        self._read(("name", kind, name))
        return self._values[kind].get(name)

    def every(self, kind: str) -> dict[str, Any]:
        self._read(("every", kind))
        return dict(sorted(self._values[kind].items()))

    def under(self, kind: str, *tags: Hashable) -> dict[str, Any]:
        """The values with any of these tags, by name."""
        names: set[str] = set()
        for tag in tags:
            self._read(("tag", kind, tag))
            names.update(self._filed.get((kind, tag), ()))
        return {name: self._values[kind][name] for name in sorted(names)}

    def derived(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(store, *arguments)`, worked out once. It must not call `derived` itself."""
        key = _Derived(function, arguments)
        self._read(key)
        if key not in self._derived or key in self._stale:
            self._derive(key)
        value: T = self._derived[key]
        return value

    @contextmanager
    def reading(self, reader: Hashable) -> Iterator[None]:
        """Record the look-ups of a `with` block, in place of that reader's earlier ones."""
        self.forget(reader)
        outer, self._reader = self._reader, reader
        try:
            yield
        finally:
            self._reader = outer

    def forget(self, reader: Hashable) -> None:
        self._stale.pop(reader, None)
        for key in self._reads.pop(reader, ()):
            self._readers[key].remove(reader)
            if not self._readers[key]:
                del self._readers[key]

    def take_stale(self) -> list[Any]:
        """The readers whose look-ups would now give something else."""
        for key in [key for key in self._stale if isinstance(key, _Derived)]:
            if key in self._readers:
                self._derive(key)
            else:
                self.forget(key)
                self._derived.pop(key, None)
        stale, self._stale = self._stale, {}
        return sorted(stale, key=repr)

    def _derive(self, key: _Derived) -> None:
        with self.reading(key):
            value = key.function(self, *key.arguments)
        if self._derived.setdefault(key, value) != value:
            self._derived[key] = value
            self._changed(key)

    def _read(self, key: Hashable) -> None:
        if self._reader is not None:
            self._readers.setdefault(key, set()).add(self._reader)
            self._reads.setdefault(self._reader, set()).add(key)

    def _changed(self, *keys: Hashable) -> None:
        for key in keys:
            self._stale.update(dict.fromkeys(self._readers.get(key, ())))
