"""The raw objects of one reading, by kind and name."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from batchsched.errors import InputError
from batchsched.formats.config import CONFIG_KEY
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.kinds import (
    ONLY_OWNERS,
    Origin,
    kind_of,
    looks_like_workload,
    name_of,
    unwrap,
)

T = TypeVar("T")
Reader = Callable[[Fields, str, ReadContext], T]


class Manifest(NamedTuple):
    kind: str
    name: str
    raw: Raw
    origin: Origin


Entry = Manifest  # as the pickles of a Dump from 0.1.0 name it


class Inventory:
    """Holds objects until all have arrived, so that their order does not matter."""

    def __init__(self, context: ReadContext):
        self.context = context
        self.manifests: defaultdict[str, dict[str, Manifest]] = defaultdict(dict)
        self.skipped: Counter[str] = Counter()
        self.unread_workloads: dict[str, None] = {}  # their kinds, in order
        self._repeats: defaultdict[tuple[str, str], list[Manifest]] = defaultdict(list)

    def add(self, documents: list[Any], source: str) -> None:
        origin = Origin(source)
        for number, document in enumerate(documents, 1):
            where = f"document {number}" if len(documents) > 1 else ""
            place = ""
            try:
                for raw, implied, place in unwrap(document):
                    self._add(raw, implied, origin)
                    place = ""
            except InputError as error:
                raise origin.locate(error, f"{where} {place}".strip()) from None

    def _add(self, raw: Raw, implied: str, origin: Origin) -> None:
        item = Fields(raw)
        kind, is_read = kind_of(item, implied, for_volcano=self.context.is_volcano)
        if (not is_read or kind in ONLY_OWNERS) and looks_like_workload(kind, item):
            with contextlib.suppress(InputError):  # what is not read need not be valid
                name = name_of(kind, item)
                self.unread_workloads[kind] = None
                if not is_read:
                    self.manifests[kind][name] = Manifest(kind, name, raw, origin)
        if not is_read or (kind == "ConfigMap" and not item.child("data").has(CONFIG_KEY)):
            self.skipped[kind] += 1
            return
        if kind in ONLY_OWNERS:
            self.skipped[kind] += 1
        manifest = Manifest(kind, name_of(kind, item), raw, origin)
        if self.manifests[kind].setdefault(manifest.name, manifest) is not manifest:
            self._repeats[kind, manifest.name].append(manifest)

    def find(self, kind: str, name: str) -> Fields | None:
        manifest = self.manifests[kind].get(name)
        return None if manifest is None else Fields(manifest.raw)

    def each(self, kind: str, reader: Reader[T]) -> Iterator[tuple[Manifest, T]]:
        """Read all objects of a kind. One that is there twice must mean the same both times."""
        for manifest in self.manifests[kind].values():
            value = self.read(manifest, reader)
            for other in self._repeats.get((kind, manifest.name), ()):
                if self.read(other, reader) != value:
                    first = manifest.origin.source
                    also = f" (also in {first})" if first != other.origin.source else ""
                    problem = f"appears twice with different content{also}; keep one"
                    raise other.origin.locate(InputError(problem), self.context.subject)
            yield manifest, value

    def read(self, manifest: Manifest, reader: Reader[T]) -> T:
        """Call `reader`, with errors and warnings naming the manifest."""
        kind, name, raw, origin = manifest
        subject = self.context.subject = origin.subject or f"{kind} {name}"
        try:
            return reader(Fields(raw, origin.path), name, self.context)
        except InputError as error:
            raise origin.locate(error, subject) from None
        except RecursionError:
            raise origin.locate(InputError("is nested too deeply"), subject) from None
