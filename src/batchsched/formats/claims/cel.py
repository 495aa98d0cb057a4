"""Device selectors in CEL, evaluated once for each kind of device.

Devices differ in attributes that a selector never reads, such as a serial number. Where the text
shows which attributes it reads, devices that agree in those are of one kind.

The library has no opaque types, so a quantity or a version is passed as bytes that say which it is.
"""

import functools
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from batchsched.errors import InputError
from batchsched.model.quantity import parse_quantity

DRIVER = "driver"
CAPACITY = "capacity:"
"""A device's values are keyed by `driver`, `domain/attribute` and `capacity:domain/name`."""

Value = str | int | bool | bytes

_TEXT = r"""['"]([\w./-]+)['"]"""
_DOMAIN = rf"device\s*\.\s*(attributes|capacity)\s*\[\s*{_TEXT}\s*\]"
_PLAIN_READ = re.compile(
    rf"\bdevice\s*\.\s*driver\b"
    rf"|\b{_DOMAIN}\s*(?:\.\??\s*(\w+)\b(?!\s*\()|\[\??\s*{_TEXT}\s*\])"
    rf"|{_TEXT}\s+in\s+{_DOMAIN}(?!\s*[.\[])"
)
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


def quantity(text: str) -> bytes:
    return b"q" + str(parse_quantity(text)).encode()


def version(text: str) -> bytes:
    if not _VERSION.fullmatch(text):
        raise InputError(f"{text!r:.60} is not a semantic version, such as '1.2.3'")
    return b"v" + text.partition("+")[0].encode()


def as_attribute(value: Value) -> str:
    """The text that stands for a value in `Device.attributes`."""
    if isinstance(value, bytes):
        return value[1:].decode()
    return str(value).lower() if isinstance(value, bool) else str(value)


class Expression:
    """One selector.

    Attributes:
        unusable: Why it cannot be evaluated at all, if so. It then accepts every device.
        keys: The values that it reads, or None if it may read any.
    """

    def __init__(self, text: str):
        self.text = text
        self.unusable = ""
        self.keys = _keys_read(text)
        self._verdicts: dict[object, bool | str] = {}
        try:
            self._program = _environment().compile(text)
        except ImportError:
            self.unusable = "CEL selectors need the extra 'dra', and accept every device without it"
        except RuntimeError as error:
            self.unusable = f"The selector {text!r:.120} is ignored ({_first_line(str(error))})"

    def verdict(self, values: Mapping[str, Value]) -> bool | str:
        """Whether it accepts a device with these values, or the error that it gives."""
        if self.unusable:
            return True
        kind = tuple(values.items() if self.keys is None else map(values.get, self.keys))
        if kind not in self._verdicts:
            self._verdicts[kind] = self._evaluate(values)
        return self._verdicts[kind]

    def _evaluate(self, values: Mapping[str, Value]) -> bool | str:
        device: dict[str, Any] = {"attributes": {}, "capacity": {}, "driver": values[DRIVER]}
        device["allowMultipleAllocations"] = False
        # In Kubernetes an unknown domain reads as an empty map, though `in` does not find it.
        for table, domain in re.findall(_DOMAIN, self.text):
            if not re.search(rf"{re.escape(domain)}['\"]\s+in\s+device\s*\.\s*{table}", self.text):
                device[table][domain] = {}
        for key, value in values.items():
            if key != DRIVER:
                domain, _, name = key.removeprefix(CAPACITY).rpartition("/")
                table = "capacity" if key.startswith(CAPACITY) else "attributes"
                device[table].setdefault(domain, {})[name] = value
        result = self._program.eval(data={"device": device})
        outcome = result.value()
        if isinstance(outcome, bool):
            return outcome
        return _first_line(outcome) if result.type().name() == "ERROR" else "it is no truth value"


@functools.lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    return Expression(text)


def _first_line(error: str) -> str:
    return re.sub(r"^(?:[A-Z_]+: )+(?:<input>:\d+:\d+: )?", "", error.partition("\n")[0])[:120]


def _keys_read(text: str) -> tuple[str, ...] | None:
    reads = _PLAIN_READ.findall(text)
    if len(reads) != len(re.findall(r"\bdevice\b", text)):
        return None
    keys = set()
    for table, domain, field, index, member, table_of_member, domain_of_member in reads:
        prefix = CAPACITY * ("capacity" in (table, table_of_member))
        name = field or index or member
        keys.add(f"{prefix}{domain or domain_of_member}/{name}" if name else DRIVER)
    return tuple(sorted(keys))


def _amount(value: bytes) -> Fraction:
    if value[:1] != b"q":
        raise TypeError("expected a quantity")
    return Fraction(value[1:].decode())


def _precedence(value: bytes) -> tuple[Any, ...]:
    """A version's sort key. A pre-release comes before its release, numbers before words."""
    match = _VERSION.fullmatch(value[1:].decode()) if value[:1] == b"v" else None
    if match is None:
        raise TypeError("expected a version")
    *numbers, tag = match.groups()
    parts = [(0, int(part)) if part.isdigit() else (1, part) for part in (tag or "").split(".")]
    return (*map(int, numbers), not tag, parts)


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _amount if one[:1] == b"q" else _precedence
    return int(key(one) > key(other)) - int(key(one) < key(other))


def _plus(value: bytes, more: bytes | int, sign: int) -> bytes:
    amount = _amount(more) if isinstance(more, bytes) else more
    return b"q" + str(_amount(value) + sign * amount).encode()


def _as_integer(value: bytes) -> int:
    if _amount(value).denominator != 1:
        raise ValueError("the quantity is not a whole number")
    return int(_amount(value))


def _parses(parse: Callable[[str], bytes], text: str) -> bool:
    try:
        return bool(parse(text))
    except InputError:
        return False


@functools.cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    types = cel.Type
    ours, text, number, truth = types.BYTES, types.STRING, types.INT, types.BOOL
    functions: list[tuple[str, list[Any], Any, Callable[..., Any]]] = [
        ("quantity", [text], ours, quantity),
        ("semver", [text], ours, version),
        ("isQuantity", [text], truth, functools.partial(_parses, quantity)),
        ("isSemver", [text], truth, functools.partial(_parses, version)),
        ("compareTo", [ours, ours], number, _compare),
        ("isGreaterThan", [ours, ours], truth, lambda one, other: _compare(one, other) > 0),
        ("isLessThan", [ours, ours], truth, lambda one, other: _compare(one, other) < 0),
        ("isInteger", [ours], truth, lambda value: _amount(value).denominator == 1),
        ("asInteger", [ours], number, _as_integer),
        ("asApproximateFloat", [ours], types.DOUBLE, lambda value: float(_amount(value))),
        ("sign", [ours], number, lambda value: _compare(value, b"q0")),
        *[
            (name, [ours, other], ours, functools.partial(_plus, sign=sign))
            for name, sign in (("add", 1), ("sub", -1))
            for other in (ours, number)
        ],
        ("major", [ours], number, lambda value: _precedence(value)[0]),
        ("minor", [ours], number, lambda value: _precedence(value)[1]),
        ("patch", [ours], number, lambda value: _precedence(value)[2]),
    ]
    overloads: dict[str, list[Any]] = {}
    for index, (name, takes, result, function) in enumerate(functions):
        overload = cel.Overload(
            f"f{index}", result, takes, is_member=takes[0] is ours, impl=function
        )
        overloads.setdefault(name, []).append(overload)
    return cel.NewEnv(
        variables={"device": types.Map(text, types.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(*named) for named in overloads.items()],
    )
