"""Settings such as `queue/research.weight=4`, in the names of our fields or of Volcano's."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from batchsched.cluster import Cluster
from batchsched.errors import InputError, suggestion
from batchsched.inspect.names import resolve
from batchsched.model import Info, Resource
from batchsched.model.resource import SLOTS


def _whole(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise InputError(f"expected a whole number, got {text!r:.60}")
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise InputError(f"expected true or false, got {text!r:.60}")
    return text.lower() == "true"


Parser = Callable[[str], object] | type[Resource] | type[dict[str, str]]

_FIELDS: Mapping[str, Mapping[str, Parser]] = {
    "queue": {
        **dict.fromkeys(("weight", "priority"), _whole),
        **dict.fromkeys(("capability", "deserved", "guarantee"), Resource),
        **dict.fromkeys(("open", "reclaimable"), _flag),
        "parent": lambda text: text or None,
    },
    "job": {
        **dict.fromkeys(("priority", "min_available"), _whole),
        "min_resources": Resource,
        "preemptable": _flag,
        "queue": str,
    },
    "node": {"unschedulable": _flag, "allocatable": Resource, "labels": dict},
}
_ALIASES = {
    "podgroup": "job",
    "minMember": "min_available",
    "minAvailable": "min_available",
    "minResources": "min_resources",
}


def changed_object(cluster: Cluster, setting: str) -> Info:
    """The object that the setting names, with its new value."""
    try:
        return _changed(cluster, setting)
    except InputError as error:
        raise InputError(error.problem, subject=setting) from None


def likely_typo(cluster: Cluster, setting: str) -> str | None:
    """What a valid setting names that the cluster does not know: a queue or a resource."""
    _, field, key, text, parse = _parsed(cluster, setting)
    if field in ("queue", "parent") and text not in ("", "root", *cluster.queues):
        return f"no queue is named {text!r}{suggestion(text, cluster.queues)}"
    if parse is Resource:
        known = {name for node in cluster.nodes.values() for name in node.info.allocatable}
        known.update(name for task in cluster.tasks.values() for name in task.info.requests)
        if key not in known | {SLOTS}:
            return f"no node has {key!r}, and no task asks for it{suggestion(key, known)}"
    return None


def _parsed(cluster: Cluster, setting: str) -> tuple[Info, str, str, str, Parser]:
    """The object, its field, the key within that, the new value's text and its parser."""
    target, equals, text = setting.partition("=")
    kind, slash, path = target.partition("/")
    if not (equals and slash and "." in path):
        raise InputError("expected KIND/NAME.FIELD=VALUE, such as queue/research.weight=4")
    kind = _ALIASES.get(kind.lower(), kind.lower())
    if kind not in _FIELDS:
        raise InputError(f"unknown kind {kind!r}{suggestion(kind, _FIELDS)}")
    views: Mapping[str, Any] = getattr(cluster, f"{kind}s")
    name, field, key = _split(path, _FIELDS[kind], views)
    return views[resolve(kind, name, views)].info, field, key, text, _FIELDS[kind][field]


def _changed(cluster: Cluster, setting: str) -> Info:
    info, field, key, text, parse = _parsed(cluster, setting)
    if parse is not Resource and parse is not dict:
        if key:
            raise InputError(f"{field} has no part {key!r}")
        value: Any = parse(text)  # type: ignore[arg-type]
    elif key:
        others = {entry: old for entry, old in (getattr(info, field) or {}).items() if entry != key}
        value = parse(others | ({key: text} if text else {}))
    else:
        example = "zone=a" if parse is dict else "cpu=64"
        raise InputError(f"name an entry of {field}, as in {field}.{example}")
    return attrs.evolve(info, **{field: value})


def _split(
    path: str, fields: Mapping[str, Parser], views: Mapping[str, object]
) -> tuple[str, str, str]:
    """The name, the field and the key within it. Names and keys may hold dots themselves."""
    parts = path.split(".")
    readings = [
        (".".join(parts[:i]).removesuffix(".spec"), field, ".".join(parts[i + 1 :]))
        for i in range(1, len(parts))
        if (field := _ALIASES.get(parts[i], parts[i])) in fields
    ]
    if not readings:
        named = (i for i in range(len(parts) - 1, 0, -1) if ".".join(parts[:i]) in views)
        field = parts[next(named, 1)]
        raise InputError(f"unknown field {field!r}{suggestion(field, fields)}")
    return next((reading for reading in readings if reading[0] in views), readings[0])
