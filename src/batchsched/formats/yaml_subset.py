"""Enough YAML for a scheduler's configuration, where PyYAML is not installed.

Even a JSON dump holds its configuration as YAML. This reads nested mappings and lists, in block
style or on one line, and comments. It turns down all else rather than guess.
"""

import json
import re
from typing import Any

from batchsched.formats.limits import MAX_DEPTH
from batchsched.formats.yaml_reader import plain_value

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_START = r"""(?:[^-?:\s,\[\]{}#&*!|>'"%@`]|-(?=[^\s,\[\]{}]))"""
_PLAIN = rf"{_START}(?:[^\s:]|:(?=\S)| ++(?=[^\s#:]))*+"
_FLOW_PLAIN = rf"{_START}(?:[^\s:,?\[\]{{}}]|:(?=[^\s,?\[\]{{}}])| ++(?=[^\s#:,?\[\]{{}}]))*+"
_KEY = re.compile(rf"({_QUOTED}|{_PLAIN}) *:(?: +|$)")
_SCALAR = re.compile(rf"({_QUOTED}|{_PLAIN})( +#.*)?")
_TOKEN = re.compile(rf" *({_QUOTED}|{_FLOW_PLAIN}|[\[\]{{}},]|:(?= ))")
_DASH = re.compile(r"-(?: +|$)")


class BeyondSubsetError(Exception):
    """The text is malformed, or needs a full parser."""


def load_subset(text: str) -> Any:
    """The one document in `text`."""
    lines = [line.rstrip(" ") for line in re.split(r"\r\n|\r|\n", text)]
    if not all(line.isprintable() for line in lines):
        raise BeyondSubsetError
    parser = _Parser(lines)
    if parser.indent() == 0 and parser.lines[-1] == "---":
        parser.lines.pop()
    document = parser.block(0, 0)
    if parser.indent() >= 0:
        raise BeyondSubsetError
    return document


class _Parser:
    def __init__(self, lines: list[str]):
        self.lines = lines[::-1]

    def indent(self) -> int:
        """That of the next line that says something, or -1 at the end."""
        while self.lines and self.lines[-1].lstrip()[:1] in ("", "#"):
            self.lines.pop()
        return _indent(self.lines[-1]) if self.lines else -1

    def block(self, least: int, depth: int) -> Any:
        indent = self.indent()
        if indent < least:
            return None
        if depth > MAX_DEPTH:
            raise BeyondSubsetError
        if _DASH.match(self.lines[-1], indent):
            return self._sequence(indent, depth + 1)
        if _KEY.match(self.lines[-1], indent):
            return self._mapping(indent, depth + 1)
        return self._inline(self.lines.pop()[indent:], least)

    def _sequence(self, indent: int, depth: int) -> list[Any]:
        items = []
        while self.indent() == indent and _DASH.match(self.lines[-1], indent):
            self.lines[-1] = self.lines[-1].replace("-", " ", 1)
            items.append(self.block(indent + 1, depth))
        return items

    def _mapping(self, indent: int, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while self.indent() == indent and (match := _KEY.match(self.lines[-1], indent)):
            key, rest = _key(match[1], mapping), self.lines.pop()[match.end() :]
            if rest and not rest.startswith("#"):
                mapping[key] = self._inline(rest, indent + 1)
            elif self.indent() == indent and _DASH.match(self.lines[-1], indent):
                mapping[key] = self._sequence(indent, depth + 1)
            else:
                mapping[key] = self.block(indent + 1, depth)
        return mapping

    def _inline(self, text: str, least: int) -> Any:
        parts = [text]
        while self.lines and _indent(line := self.lines[-1]) >= max(least, 1):
            if line.lstrip().startswith("#"):
                break
            parts.append(self.lines.pop().lstrip())  # a long value, folded over several lines
        text = " ".join(parts)
        if any(" #" in part or part.endswith("\\") for part in parts[:-1]):
            raise BeyondSubsetError
        if match := _SCALAR.fullmatch(text):
            return _scalar(match[1])
        tokens, position = [], 0
        while match := _TOKEN.match(text, position):
            tokens.append(match[1])
            position = match.end()
        tokens = ["", *reversed(tokens)]
        value = _flow(tokens, 0)
        if tokens != [""] or not re.fullmatch(r"(?: +#.*)?", text[position:]):
            raise BeyondSubsetError
        return value


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _flow(tokens: list[str], depth: int) -> Any:
    opening = tokens.pop()
    if opening not in ("[", "{"):
        return _scalar(opening)
    if depth > MAX_DEPTH:
        raise BeyondSubsetError
    closing = "]" if opening == "[" else "}"
    items: list[Any] = []
    mapping: dict[str, Any] = {}
    while tokens[-1] != closing:
        if opening == "[":
            items.append(_flow(tokens, depth + 1))
        else:
            key = _key(tokens.pop(), mapping)
            if tokens.pop() != ":":
                raise BeyondSubsetError
            mapping[key] = _flow(tokens, depth + 1)
        if tokens[-1] != closing and tokens.pop() != ",":
            raise BeyondSubsetError
    tokens.pop()
    return items if opening == "[" else mapping


def _key(token: str, mapping: dict[str, Any]) -> str:
    value = _scalar(token)
    key = value if isinstance(value, str) else token
    if key in mapping or token == "<<":
        raise BeyondSubsetError
    return key


def _scalar(token: str) -> Any:
    if token in ("", "[", "]", "{", "}", ",", ":") or token.startswith(("---", "...")):
        raise BeyondSubsetError
    if token[0] == "'":
        return token[1:-1].replace("''", "'")
    if token[0] != '"':
        return plain_value(token)
    try:
        return json.loads(token)
    except ValueError:
        raise BeyondSubsetError from None
