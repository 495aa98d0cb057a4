"""Which members of a plugin are hooks.

The hooks of 0.1.0 are known by their names alone. Any other name was free then, so a plugin may
use it for a helper or a field. A hook of a later release therefore counts only where it is marked
with `@hook`, and no name is ever added to the lists here.
"""

import difflib
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from batchsched.errors import ConfigError, ConfigWarning, suggestion
from batchsched.framework.extension.plugin import Plugin

F = TypeVar("F", bound=Callable[..., Any])

_FIRST_HOOKS = frozenset(
    {
        *("uses", "begin", "end", "queue_key", "job_key", "subgroup_key", "task_key"),
        *("admits", "blocks", "limits", "deserved", "overused", "starts_whole"),
        *("filters", "scorers", "rules", "domains", "assign_cards"),
        *("starving", "victim_unit", "victim_queue_key", "justifies_preempt", "justifies_reclaim"),
        *("preempts_up_to", "reclaims_from", "protects", "forbids", "shields", "beyond_share"),
        *("claim_key", "shuffle_victims"),
    }
)
_VOLCANOS_NAMES = {f"{kind}_order": f"{kind}_key" for kind in ("queue", "job", "task")} | {
    "node_order": "scorers",
    "predicate": "filters",
    "preemptable": "justifies_preempt",
    "reclaimable": "justifies_reclaim",
}
_MARK = "_batchsched_hook"


def hook(method: F) -> F:
    """Mark a method as a hook. Only the hooks that came after 0.1.0 need it."""
    setattr(method, _MARK, True)
    return method


def is_marked(member: object) -> bool:
    return hasattr(member, _MARK)


def hook_names() -> list[str]:
    """All the hooks of this release."""
    methods = inspect.getmembers(Plugin, inspect.isfunction)
    return [name for name, _ in methods if not name.startswith("_")]


def overrides(cls: type[Plugin], name: str) -> bool:
    """Whether the class has a hook of its own under this name."""
    member = getattr(cls, name)
    return member is not getattr(Plugin, name) and (name in _FIRST_HOOKS or is_marked(member))


def check_hooks(name: str, cls: type[Plugin]) -> None:
    """Reject a value that would be called as a hook, and a method that never would."""
    subject = f"plugin {name!r}"
    for member in sorted(_FIRST_HOOKS):
        if not _can_be_called(cls, member):
            problem = f'is the name of a hook; rename it, with argument("{member}", ...) as its key'
            raise ConfigError(problem, subject=subject, field=member)
    hooks = hook_names()
    for member, method in inspect.getmembers(cls, inspect.isfunction):
        if member in _FIRST_HOOKS or member.startswith("_"):
            continue
        if is_marked(method):
            if member not in hooks:
                problem = f"is not a hook{suggestion(member, hooks)}"
                raise ConfigError(problem, subject=subject, field=member)
        elif member in hooks:
            theirs = getattr(Plugin, member)
            if method is not theirs and _parameters(method) == _parameters(theirs):
                doubt = f"{subject}: {member} is never called unless you mark it with @hook"
                warnings.warn(doubt, ConfigWarning, stacklevel=4)
        else:
            meant = _VOLCANOS_NAMES.get(member, member)
            if near := difflib.get_close_matches(meant, _FIRST_HOOKS, n=1, cutoff=0.75):
                problem = f"is not a hook; did you mean {near[0]!r}? Start a helper's name with _"
                raise ConfigError(problem, subject=subject, field=member)


def _can_be_called(cls: type[Plugin], member: str) -> bool:
    """A field may hold the function that serves as the hook."""
    field = attrs.fields_dict(cls).get(member) if attrs.has(cls) else None
    if field is None:
        value = getattr(cls, member)
        return callable(value) or inspect.isdatadescriptor(value)
    return callable(field.default) or "Callable" in str(field.type)


def _parameters(method: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(method).parameters)
