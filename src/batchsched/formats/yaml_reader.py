"""YAML documents, built straight from the parser's events.

PyYAML's own loaders are several times slower, recurse without limit, let a repeated key replace
the first, and turn the label `1.10` into a number.
"""

import re
from typing import Any

from batchsched.errors import InputError, MissingExtraError
from batchsched.formats import limits
from batchsched.formats.fields import BOOLEANS

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?")
_ADVICE = {
    "{{": "render templates first, as with `helm template`",
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the non-breaking spaces with plain ones",
    "```": "remove the Markdown fence",
    "\N{EN DASH}": "replace the typographic dash with `-`",
}
_NO_KEY: Any = object()
_MERGE: Any = object()


def plain_value(text: str) -> Any:
    """What an unquoted scalar means where no field says which type to expect."""
    if text in _NULLS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else BOOLEANS.get(text, text)


def load_yaml(text: str, *, typed: bool = False) -> list[Any]:
    """The documents in `text`. Unless `typed`, every scalar but null is text."""
    try:
        import yaml
    except ImportError:
        raise MissingExtraError(
            'reading YAML needs PyYAML: run pip install ".[cli]" in a clone of batchsched, '
            "or give JSON instead"
        ) from None
    try:
        # Files that were joined with `cat` carry each one's byte-order mark.
        text = text.replace("\n\ufeff", "\n").rstrip("\x1a")
        return _build(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text), typed)
    except yaml.MarkedYAMLError as error:
        problem = f"not valid YAML: {error.problem}"
        raise _error(problem + _advice(text, error.problem_mark), error.problem_mark) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def _error(problem: str, mark: Any) -> InputError:
    return InputError(problem, field=f"line {mark.line + 1}" if mark else "")


def _advice(text: str, mark: Any) -> str:
    """The likely cause of a syntax error. The parser may have stopped a little after it."""
    near = text.split("\n", mark.line + 1)[max(0, mark.line - 2) : mark.line + 1] if mark else []
    causes = (advice for line in reversed(near) for sign, advice in _ADVICE.items() if sign in line)
    return next((f"; {advice}" for advice in causes), "")


def _build(parser: Any, typed: bool) -> list[Any]:
    from yaml import events

    scalar, alias = events.ScalarEvent, events.AliasEvent
    starts = {events.MappingStartEvent: dict, events.SequenceStartEvent: list}
    ends = (events.MappingEndEvent, events.SequenceEndEvent)
    documents: list[Any] = []
    anchors: dict[str, tuple[Any, int]] = {}
    texts: dict[str, str] = {}
    stack: list[tuple[Any, Any, str | None, int]] = []
    holder: Any = documents
    key = _NO_KEY
    count = aliased = 0
    value: Any
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is scalar:
            value = texts.setdefault(event.value, event.value)
            size = 1 + len(value) // 32
            count += size
            if event.implicit[0] or (event.tag or "str").endswith(("int", "bool", "float", "null")):
                if key is _NO_KEY and type(holder) is dict:
                    value = _MERGE if value == "<<" else value
                elif typed or value in _NULLS:
                    value = plain_value(value)
            if event.anchor:
                anchors[event.anchor] = event.value if value is _MERGE else value, size
        elif kind in starts:
            stack.append((holder, key, event.anchor, count))
            if len(stack) > limits.MAX_DEPTH:
                raise _error(
                    f"is nested deeper than the limit of {limits.MAX_DEPTH}", event.start_mark
                )
            holder, key = starts[kind](), _NO_KEY
            count += 1
            continue
        elif kind in ends:
            value = _merged(holder, event) if type(holder) is dict and _MERGE in holder else holder
            holder, key, anchor, before = stack.pop()
            if anchor:
                anchors[anchor] = value, count - before
        elif kind is alias:
            if event.anchor not in anchors:
                raise _error(f"the alias *{event.anchor} has no finished anchor", event.start_mark)
            value, size = anchors[event.anchor]
            count += size
            aliased += size
            if aliased > limits.MAX_ALIASED:
                problem = f"aliases expand to more than the limit of {limits.MAX_ALIASED:,} values"
                raise _error(problem, event.start_mark)
        else:
            continue

        if key is not _NO_KEY:
            holder[key] = value
            key = _NO_KEY
        elif type(holder) is list:
            holder.append(value)
        elif type(value) in (dict, list):
            problem = "a key must be text; if this is a template, render it first"
            raise _error(problem, event.start_mark)
        elif value in holder:
            advice = "; is a `---` missing above?" * (len(stack) == 1)
            name = "<<" if value is _MERGE else value
            raise _error(f"the key {name!r:.60} appears twice{advice}", event.start_mark)
        else:
            key = value
    return documents


def _merged(mapping: dict[Any, Any], event: Any) -> dict[Any, Any]:
    sources = mapping.pop(_MERGE)
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise _error("`<<` merges only mappings", event.start_mark)
        for key, value in source.items():
            mapping.setdefault(key, value)
    return mapping
