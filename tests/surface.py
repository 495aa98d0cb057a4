"""The public surface, one fact a line. `python -m tests.surface` prints it."""

import enum
import importlib
import inspect

PACKAGES = ["batchsched"] + [
    f"batchsched.{name}" for name in ("formats", "framework", "inspect", "sim", "testing")
]
MADE_BY_THE_LIBRARY = {
    *("Account", "Bind", "Budget", "Counts", "CycleResult", "Decision", "Eviction", "Inbox", "Job"),
    *("Line", "Node", "Nodes", "Nomination", "Overtaken", "Queue", "Savepoint", "Session"),
    *("Statement", "Subgroup", "Supposition", "Task", "ActionStats", "PlaceInLine"),
}


def exported():
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            yield f"{package}.{name}", getattr(module, name)


def members(cls):
    """What our own classes give it, without what it inherits from dict, str or Exception."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("batchsched")]
    names = set(cls.__members__) if issubclass(cls, enum.Enum) else set()
    names.update(name for base in ours for name in vars(base))
    return {name: inspect.getattr_static(cls, name, None) for name in names if name[0] != "_"}


def parameters(name, function):
    position = 0
    for it in inspect.signature(function).parameters.values():
        if it.name not in ("self", "cls"):
            place = "keyword" if it.kind is it.KEYWORD_ONLY else f"position {position}"
            yield f"{name}({it.name}): {place}"
            if it.default is not it.empty:
                yield f"{name}({it.name}): optional"
            position += 1


def facts():
    for name, value in exported():
        yield name
        if inspect.isfunction(value):
            yield from parameters(name, value)
        elif inspect.isclass(value):
            if inspect.isfunction(value.__init__) and value.__name__ not in MADE_BY_THE_LIBRARY:
                yield from () if issubclass(value, enum.Enum) else parameters(name, value.__init__)
            for member, found in members(value).items():
                yield f"{name}.{member}"
                function = getattr(found, "__func__", found)
                if inspect.isfunction(function):
                    yield from parameters(f"{name}.{member}", function)


if __name__ == "__main__":
    print("\n".join(sorted(facts())))
