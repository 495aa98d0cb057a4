"""What reading one object needs to know of the others, and what it can reuse from them."""

import difflib
import functools
import marshal
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from batchsched.formats.claims.store import Store
from batchsched.formats.fields import Fields, printable
from batchsched.model import Resource
from batchsched.model.frozen import EMPTY, FrozenMap

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)

_POOL_SIZE = 100_000  # a live host reads for ever, so a full pool starts again
_NAMES_SHOWN = 10
_BULKY_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"


class PriorityClass(NamedTuple):
    value: int
    may_preempt: bool = True
    is_default: bool = False


SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(2_000_000_000),
    "system-node-critical": PriorityClass(2_000_001_000),
}


def _unknown_class(name: str) -> str:
    return f"PriorityClass {name!r} is not in the input, so the default one applies"


class ReadContext:
    """The state of one reading: priority classes, namespaces, shared values and warnings."""

    def __init__(self, scheduler_name: str):
        self.scheduler_name = scheduler_name
        # Volcano reads only its own PodGroups. Any other scheduler is taken to read them all.
        self.is_volcano = "volcano" in scheduler_name
        self.classes = dict(SYSTEM_CLASSES)
        self.default_class = PriorityClass(0)
        self.namespace_queues: dict[str, str] = {}
        self.card_memory: dict[str, int] = {}
        self.store = Store()
        self.subject = ""
        self._notes: defaultdict[str, set[str]] = defaultdict(set)
        self._parsed: dict[object, Any] = {}
        self._values: dict[object, Any] = {}

    def set_class(self, name: str, priority: PriorityClass | None) -> None:
        if priority is None:
            self.classes.pop(name, None)
        else:
            self.classes[name] = priority
            self._notes.pop(_unknown_class(name), None)  # it has only come late
        defaults = [known for known in self.classes.values() if known.is_default]
        self.default_class = min(defaults, default=PriorityClass(0))

    def priority_class(self, name: str) -> PriorityClass:
        if name and name not in self.classes:
            self.warn(_unknown_class(name))
        return self.classes.get(name, self.default_class)

    def cached(self, content: tuple[Any, ...], parse: Callable[..., T], *arguments: Any) -> T:
        """`parse(*arguments)`, worked out once for each raw `content`."""
        try:
            # Version 2 writes equal content alike, whichever of its parts are the same object.
            key = parse, marshal.dumps(content, 2)
        except ValueError:  # it holds something that JSON could not
            return parse(*arguments)
        value: T | None = self._parsed.get(key)
        if value is None:
            if len(self._parsed) >= _POOL_SIZE:
                self._parsed.clear()
            value = self._parsed[key] = parse(*arguments)
        return value

    def share(self, value: H) -> H:
        """The first value seen that equals this one."""
        if len(self._values) >= _POOL_SIZE:
            self._values.clear()
        key: Any = value
        if type(key) is Resource:  # equal ones may differ in the zeros that they list
            key = Resource, key.units
        shared: H = self._values.setdefault(key, value)
        return shared

    def labels(self, metadata: Fields) -> FrozenMap[str, str]:
        return self._shared_table(metadata.table("labels"))

    def annotations(self, metadata: Fields, *without: str) -> FrozenMap[str, str]:
        table = metadata.table("annotations", free=True)
        return self._shared_table(table, (_BULKY_ANNOTATION, *without))

    def _shared_table(
        self, table: Mapping[str, str], without: tuple[str, ...] = ()
    ) -> FrozenMap[str, str]:
        if not table:
            return EMPTY
        first = self._values.setdefault
        items = [(first(k, k), first(v, v)) for k, v in table.items() if k not in without]
        return self.share(FrozenMap(items)) if items else EMPTY

    def warn(self, *messages: str) -> None:
        """Note something about the object that is being read."""
        for message in messages:
            self._notes[message].add(self.subject)

    def warnings(self, most: int | None = None) -> tuple[str, ...]:
        """One line for each thing noted, with at `most` so many of the objects that it affects."""
        lines = []
        for message, subjects in sorted(self._notes.items()):
            names = sorted(subjects)[:most]
            rest = len(subjects) - len(names)
            lines.append(
                printable(f"{message}: {', '.join(names)}{f' and {rest} more' * (rest > 0)}")
            )
        return tuple(lines)

    def take_warnings(self) -> tuple[str, ...]:
        """The warnings since the last call, abridged."""
        lines = self.warnings(_NAMES_SHOWN)
        self._notes.clear()
        return lines


def misspellings(fields: Fields, known: frozenset[str]) -> list[str]:
    """A warning for each key that is nearly one of the `known`. Others may just be new."""
    if fields.raw.keys() <= known:
        return []
    unknown = [str(key)[:60] for key in fields.raw if key not in known][:100]
    return [
        f"{fields.place(key)} is ignored (did you mean {near!r}?)"
        for key in unknown
        for near in _nearest(key, known)
    ]


@functools.lru_cache(maxsize=1024)
def _nearest(key: str, known: frozenset[str]) -> list[str]:
    return difflib.get_close_matches(key, known, n=1, cutoff=0.85)
