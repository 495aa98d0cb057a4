"""Batsim's JSON workloads. Without a platform, only profiles made of delays have a length."""

import json
import re
from collections.abc import Mapping
from typing import Any

from batchsched.errors import InputError
from batchsched.formats.traces.splitting import Splitter, cores
from batchsched.formats.traces.workload import Submission, Workload
from batchsched.model import NodeInfo
from batchsched.model.checked import conform

_DELAYS = ("delay", "DelayProfile")
_SEQUENCES = ("composed", "SequentialCompositionProfile")
_DEEPEST = 100


def is_batsim(text: str) -> bool:
    return bool(re.match(r"\s*\{", text) and re.search(r'"(nb_res|subtime)"\s*:', text))


def read_batsim(text: str, source: str, splitter: Splitter | None) -> Workload:
    """A resource is a core. Without a `splitter`, they are one pool of `nb_res`."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}", source=source) from None
    reader = _Reader(source)
    listed = reader.field(content, "jobs", list, "")
    profiles = reader.field(content, "profiles", dict, "")
    jobs, stopped = [], 0
    for position, job in enumerate(listed):
        name = str(reader.field(job, "id", str | int, f"jobs[{position}]"))
        subject = f"job {name!r}"
        length = reader.length(profiles, reader.field(job, "profile", str, subject))
        walltime = reader.field(job, "walltime", float | None, subject)
        limit = walltime if walltime and walltime > 0 else None
        stopped += limit is not None and length > limit
        count = reader.field(job, "res", int, subject, least=1)
        tasks, each = splitter.processors(count) if splitter else (1, cores(count))
        at = reader.field(job, "subtime", float, subject, least=0)
        duration = min(length, limit or length)
        jobs.append(Submission(name, each, tasks=tasks, at=at, duration=duration, estimate=limit))
    notes = [f"{stopped:,} run times were cut to the walltime"] if stopped else []
    if splitter:
        return Workload((), jobs, notes=notes)
    size = reader.field(content, "nb_res", int, "", least=1)
    return Workload([NodeInfo("pool", cores(size))], jobs, notes=notes)


class _Reader:
    def __init__(self, source: str):
        self._source = source
        self._lengths: dict[str, float] = {}

    def field(
        self, content: object, key: str, hint: Any, subject: str, least: int | None = None
    ) -> Any:
        try:
            if not isinstance(content, Mapping):
                raise InputError(f"expected an object that has it, got {content!r:.60}")
            value = conform(content.get(key), hint)
            if least is not None and value is not None and value < least:
                raise InputError(f"must be at least {least}, got {value}")
        except InputError as error:
            raise InputError(
                error.problem, source=self._source, subject=subject, field=key
            ) from None
        return value

    def length(self, profiles: Mapping[str, Any], name: str, depth: int = 0) -> float:
        if name in self._lengths:
            return self._lengths[name]
        subject, profile = f"profile {name!r}", profiles.get(name)
        if profile is None or depth > _DEEPEST:
            problem = "is not among the profiles" if profile is None else "contains itself"
            raise InputError(problem, source=self._source, subject=subject)
        kind = self.field(profile, "type", str, subject)
        if kind in _DELAYS:
            length: float = self.field(profile, "delay", float, subject, least=0)
        elif kind in _SEQUENCES:
            repeat = self.field(profile, "repeat", int | None, subject, least=1) or 1
            parts = self.field(profile, "seq", list, subject)
            length = repeat * sum(self.length(profiles, str(part), depth + 1) for part in parts)
        else:
            problem = f"{kind!r} has a length only on a SimGrid platform; use delay profiles"
            raise InputError(problem, source=self._source, subject=subject, field="type")
        self._lengths[name] = length
        return length
