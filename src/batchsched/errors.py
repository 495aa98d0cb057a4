"""Every exception and warning that batchsched raises on purpose."""

import difflib
from collections.abc import Iterable


class BatchschedError(Exception):
    """The base of all of batchsched's exceptions."""


class InputError(BatchschedError, ValueError):
    """A value, object or file is malformed. Nothing was changed.

    `source` is the file, `subject` the object and `field` the place in it, each where known.
    """

    def __init__(self, problem: str, *, source: str = "", subject: str = "", field: str = ""):
        super().__init__(problem)
        self.problem = problem
        self.source = source
        self.subject = subject
        self.field = field

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.source, self.subject, self.field, self.problem)))


class ConfigError(InputError):
    """A configuration names something unknown, or gives it a value that it cannot take."""


class NotFoundError(BatchschedError, KeyError):
    """No object has the given name."""

    def __str__(self) -> str:
        return str(self.args[0])


class UsageError(BatchschedError, RuntimeError):
    """A call came at the wrong time, such as `Cluster.apply` while a session is open."""


class PluginError(BatchschedError):
    """A plugin raised the exception in `__cause__`. The session was undone.

    `task` and `job` name what it was being asked about, each where known. A host can set that
    aside, and go on with the rest.
    """

    task: str | None = None
    job: str | None = None

    def __init__(self, plugin: str, problem: str):
        super().__init__(plugin, problem)
        self.plugin = plugin
        self.problem = problem

    def __str__(self) -> str:
        kind, name = ("task", self.task) if self.task else ("job", self.job)
        about = f" on {kind} {name!r}" if name else ""
        return f"plugin {self.plugin!r} failed{about}: {self.problem}"


class InvariantError(BatchschedError, AssertionError):
    """The books disagree with a recount. This is a bug in batchsched."""


class MissingExtraError(BatchschedError, ImportError):
    """A feature needs an optional dependency. The message says what to install."""


class ConfigWarning(UserWarning):
    """A configuration loads, but will not do what it seems to ask for."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known ones, if any is near."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(str(name), names, n=3):
        return f"; did you mean {' or '.join(map(repr, nearest))}?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 30 else ""
