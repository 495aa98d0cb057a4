"""Turning down regular expressions that could backtrack for minutes on a node's name.

Backtracking needs a choice that the next character does not settle: a repeat or an alternative
that can start with what may also follow it. Such choices multiply, and this counts the product.
"""

import functools
import re
from typing import Any, NamedTuple

MAX_LENGTH = 4096
_OPEN_CHOICE = 16  # the stopping places that an open-ended repeat is taken to have in a name
_MAX_WAYS = _OPEN_CHOICE**4

# Sets of characters are bit masks: one bit for each in ASCII, and one for all others.
_ALL = 2**129 - 1
_OTHERS = 2**128
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


class _UnsupportedError(Exception):
    pass


class _Start(NamedTuple):
    characters: int
    may_be_empty: bool

    def before(self, follow: int) -> int:
        return self.characters | (follow if self.may_be_empty else 0)


@functools.lru_cache(maxsize=1024)
def pattern_problem(pattern: str) -> str | None:
    """Why `pattern` cannot be used to search names, or None if it can."""
    if len(pattern) > MAX_LENGTH:
        return f"is longer than the limit of {MAX_LENGTH} characters"
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        return "uses a class such as [:alpha:], which Python would misread; list the characters"
    # Private to CPython, so imported late: a change there must not break `import batchsched`.
    from re import _parser  # type: ignore[attr-defined]

    try:
        re.compile(pattern)
        items = list(_parser.parse(pattern))
        anchored = bool(items) and str(items[0][1]) in ("AT_BEGINNING", "AT_BEGINNING_STRING")
        ways = _ways(items, 0) * (1 if anchored else _OPEN_CHOICE)
    except (re.error, OverflowError, ValueError) as error:
        return f"is not a regular expression: {error}"
    except RecursionError:
        return "is nested too deeply"
    except _UnsupportedError:
        return "uses a back-reference, a look-around or an atomic group, which Volcano lacks too"
    if ways > _MAX_WAYS:
        return "could take too long to match; avoid repeats within repeats, and many `.*`"
    return None


def _ways(items: Any, follow: int) -> int:
    """In how many ways `items` can match at one place, if one of `follow` comes next."""
    ways = 1
    for operation, argument in reversed(list(items)):
        match str(operation):
            case "SUBPATTERN":
                ways *= _ways(argument[-1], follow)
            case "BRANCH":
                ways *= _branch_ways(argument[1], follow)
            case "MAX_REPEAT" | "MIN_REPEAT":
                ways *= _repeat_ways(argument[0], argument[1], argument[2], follow)
        ways = min(ways, _MAX_WAYS + 1)
        follow = _start([(operation, argument)]).before(follow)
    return ways


def _branch_ways(options: Any, follow: int) -> int:
    seen = empties = 0
    overlap = False
    for option in options:
        start = _start(option)
        empties += start.may_be_empty
        overlap |= bool(seen & start.before(follow)) or empties > 1
        seen |= start.before(follow)
    ways = [_ways(option, follow) for option in options]
    return sum(ways) if overlap else max(ways)


def _repeat_ways(least: int, most: int, body: Any, follow: int) -> int:
    start = _start(body)
    if start.may_be_empty and most > 1:
        return _MAX_WAYS + 1
    each = _ways(body, follow | (start.characters if most > 1 else 0))
    is_open = start.may_be_empty or start.characters & follow
    stops = min(most - least + 1, _OPEN_CHOICE) if is_open else 1
    return stops * int(each ** min(most, 32))


def _start(items: Any) -> _Start:
    characters = 0
    for operation, argument in items:
        match str(operation):
            case "AT":
                start = _Start(0, True)
            case "SUBPATTERN":
                start = _start(argument[-1])
            case "BRANCH":
                starts = [_start(option) for option in argument[1]]
                union = functools.reduce(int.__or__, (start.characters for start in starts))
                start = _Start(union, any(start.may_be_empty for start in starts))
            case "MAX_REPEAT" | "MIN_REPEAT":
                body = _start(argument[2])
                start = _Start(body.characters, body.may_be_empty or argument[0] == 0)
            case _:
                start = _Start(_either_case(_characters(str(operation), argument)), False)
        characters |= start.characters
        if not start.may_be_empty:
            return _Start(characters, False)
    return _Start(characters, True)


def _characters(operation: str, argument: Any) -> int:
    match operation:
        case "ANY":
            return _ALL
        case "LITERAL":
            return 1 << min(int(argument), 128)
        case "NOT_LITERAL":
            return _ALL ^ _characters("LITERAL", argument) | _OTHERS
        case "RANGE":
            return (2 << min(int(argument[1]), 128)) - (1 << min(int(argument[0]), 128))
        case "CATEGORY":
            test = re.compile(_CLASSES[str(argument).rpartition("_")[2]])
            members = sum(1 << code for code in range(128) if test.match(chr(code)))
            return (_ALL ^ members if "_NOT_" in str(argument) else members) | _OTHERS
        case "IN":
            listed = [
                _characters(str(kind), item) for kind, item in argument if str(kind) != "NEGATE"
            ]
            members = functools.reduce(int.__or__, listed)
            return _ALL ^ members | _OTHERS if len(listed) < len(argument) else members
    raise _UnsupportedError


def _either_case(characters: int) -> int:
    """The pattern may have asked to ignore case."""
    letters = (characters >> ord("A") | characters >> ord("a")) & (2**26 - 1)
    return characters | letters << ord("A") | letters << ord("a")
