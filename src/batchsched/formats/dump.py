"""A whole set of objects, read at once."""

import contextlib
import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from batchsched.errors import InputError
from batchsched.formats.config import CONFIG_KEY, ConfigText, choose_config
from batchsched.formats.context import Context
from batchsched.formats.fields import Fields, Raw
from batchsched.formats.files import Source, documents, open_sources
from batchsched.formats.groups import implied_by, read_group
from batchsched.formats.kinds import READERS, Origin, kind_of, name_of, remember, unwrap
from batchsched.formats.objects import read_priority_class
from batchsched.formats.pods import controller, read_pod
from batchsched.model import Info, JobInfo, NamespaceInfo, TaskInfo
from batchsched.model.constraints import TaskTerm
from batchsched.model.frozen import FrozenMap

T = TypeVar("T")
Entry = tuple[Raw, Origin]


@attrs.frozen(repr=False)
class Dump:
    """What was read from files or dicts.

    Attributes:
        objects: The values to build a `Cluster` from.
        skipped: How many objects there were of each kind that is not read.
        warnings: What could not be taken into account, each with the objects that it affects.
    """

    objects: tuple[Info, ...]
    skipped: Mapping[str, int]
    warnings: tuple[str, ...]
    _configs: tuple[ConfigText, ...]

    @property
    def config(self) -> dict[str, Any] | None:
        """The configuration in the scheduler's ConfigMap, for `Config.from_dict`, if there is one.

        It is parsed when asked for, so a broken one stops only those who use it.
        """
        return choose_config(self._configs)

    def __repr__(self) -> str:
        counts = Counter(type(info).__name__ for info in self.objects)
        return f"<Dump of {', '.join(f'{n} {kind}' for kind, n in counts.items()) or 'nothing'}>"


def read(*sources: Source, scheduler_name: str = "volcano") -> Dump:
    """Read Kubernetes objects in JSON or YAML from paths, folders, open files or `"-"` (stdin).

    Pods that name `scheduler_name` are ours to place. Raises `InputError` for bad input.
    """
    with _collector_paused():
        reading = _Reading(scheduler_name)
        for name, text in open_sources(sources):
            reading.add(documents(text, name), name)
            del text  # as large as the file
        return reading.finish()


def from_objects(objects: Iterable[Mapping[str, Any]], scheduler_name: str = "volcano") -> Dump:
    """Read Kubernetes objects, or lists of them, that are already plain dicts. See `read`."""
    single = isinstance(objects, Mapping | str | bytes) or not isinstance(objects, Iterable)
    with _collector_paused():
        reading = _Reading(scheduler_name)
        reading.add([objects if single else list(objects)], "")
        return reading.finish()


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed documents hold no cycles, and searching them for some doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Reading:
    """Collects raw objects, then reads them kind by kind, so that their order does not matter."""

    def __init__(self, scheduler_name: str):
        self.context = Context(scheduler_name)
        self.entries: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        self.repeats: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        self.skipped: Counter[str] = Counter()

    def add(self, parsed: list[Any], source: str) -> None:
        origin = Origin(source)
        for number, document in enumerate(parsed, 1):
            where = f"document {number}" if len(parsed) > 1 else ""
            place = ""
            try:
                for raw, implied, place in unwrap(document):
                    self._add(raw, implied, origin)
                    place = ""
            except InputError as error:
                raise origin.blame(error, f"{where} {place}".strip()) from None

    def _add(self, raw: Raw, implied: str, origin: Origin) -> None:
        item = Fields(raw)
        kind, is_read = kind_of(item, implied)
        if not is_read or (kind == "ConfigMap" and not item.child("data").has(CONFIG_KEY)):
            self.skipped[kind] += 1
            return
        name, entry = name_of(kind, item), (raw, origin)
        if self.entries[kind].setdefault(name, entry) is not entry:
            self.repeats[kind, name].append(entry)

    def each(self, kind: str, reader: Callable[[Fields, str, Context], T]) -> Iterator[T]:
        """Read all objects of a kind. One that is there twice must mean the same both times."""
        for name, entry in self.entries[kind].items():
            value = self._read(kind, name, entry, reader)
            for other in self.repeats.get((kind, name), ()):
                if self._read(kind, name, other, reader) != value:
                    first = entry[1].source
                    also = f" (also in {first})" if first != other[1].source else ""
                    problem = f"appears twice with different content{also}; keep one"
                    raise other[1].blame(InputError(problem), f"{kind} {name}")
            yield value

    def _read(
        self, kind: str, name: str, entry: Entry, reader: Callable[[Fields, str, Context], T]
    ) -> T:
        raw, origin = entry
        self.context.subject = origin.subject or f"{kind} {name}"
        try:
            return reader(Fields(raw, origin.path), name, self.context)
        except InputError as error:
            raise origin.blame(error, self.context.subject) from None

    def finish(self) -> Dump:
        list(self.each("PriorityClass", _remember_class))
        list(self.each("Namespace", _remember_namespace))
        objects = [info for kind, reader in READERS.items() for info in self.each(kind, reader)]
        jobs = {group.job.name: group.job for group in self.each("PodGroup", read_group)}
        tasks = []
        strays = defaultdict(list)
        for task, is_implied in self.each("Pod", read_pod):
            tasks.append(task)
            if is_implied and task.job not in jobs:
                strays[task.job].append(task)
        objects += [*jobs.values(), *map(self._implied_job, strays.values()), *tasks]
        self._check_namespaces(objects, tasks)
        texts = zip(self.each("ConfigMap", _config_text), self.entries["ConfigMap"].items())  # noqa: B905
        configs = (ConfigText(text, origin.source, name) for text, (name, (_, origin)) in texts)
        skipped = FrozenMap(sorted(self.skipped.items()))
        return Dump(tuple(objects), skipped, self.context.take_warnings(), tuple(configs))

    def _implied_job(self, members: list[TaskInfo]) -> JobInfo:
        first = min(members, key=lambda task: (task.created is None, task.created, task.name))
        placed = any(task.node for task in members)

        def reader(pod: Fields, name: str, context: Context) -> JobInfo:
            owner = self._owner_annotations(pod, first.namespace)
            return implied_by(first, pod, owner, placed, context).job

        return self._read("Pod", first.name, self.entries["Pod"][first.name], reader)

    def _owner_annotations(self, pod: Fields, namespace: str) -> Mapping[str, str]:
        owner = controller(pod.child("metadata"))
        entry = owner and self.entries[owner.text("kind")].get(f"{namespace}/{owner.text('name')}")
        return self.context.annotations(Fields(entry[0]).child("metadata")) if entry else {}

    def _check_namespaces(self, objects: list[Info], tasks: list[TaskInfo]) -> None:
        known = {info.name for info in objects if type(info) is NamespaceInfo}
        if {task.namespace for task in tasks} <= known:
            return
        for task in tasks:
            for rule in task.constraints:
                chosen = rule.namespace_selector if isinstance(rule, TaskTerm) else None
                if chosen and (chosen.labels or chosen.requirements):
                    self.context.subject = f"Pod {task.name}"
                    self.context.warn("A namespaceSelector sees only the Namespaces in the input")


def _remember_class(item: Fields, name: str, context: Context) -> object:
    remember("PriorityClass", name, item, context)
    return read_priority_class(item)


def _remember_namespace(item: Fields, name: str, context: Context) -> object:
    remember("Namespace", name, item, context)
    return context.namespace_queues.get(name)


def _config_text(item: Fields, name: str, context: Context) -> str:
    return item.table("data", free=True)[CONFIG_KEY]
