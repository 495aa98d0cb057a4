"""Plugins and actions by name: registered by a decorator, or found by entry point."""

import inspect
from collections.abc import Callable
from typing import Generic, TypeVar

from batchsched.errors import ConfigError, suggestion
from batchsched.framework.extension.hook_names import check_hooks
from batchsched.framework.extension.plugin import Action, Plugin

T = TypeVar("T")
P = TypeVar("P", bound=type[Plugin])
A = TypeVar("A", bound=type[Action])


class Registry(Generic[T]):
    def __init__(self, kind: str, base: type):
        self.kind = kind
        self._base = base
        self._classes: dict[str, type[T]] = {}

    def add(self, name: str, cls: type[T]) -> None:
        if not (isinstance(cls, type) and issubclass(cls, self._base)):
            raise self._error(name, f"{cls!r} is not a subclass of {self._base.__name__}")
        if inspect.isabstract(cls):
            raise self._error(name, "it must define run(session)")
        if issubclass(cls, Plugin):
            check_hooks(name, cls)
        earlier = self._classes.get(name, cls)
        # The same class again is a module being reloaded, or a notebook cell being run twice.
        if (earlier.__module__, earlier.__qualname__) != (cls.__module__, cls.__qualname__):
            raise self._error(name, f"the name is taken by {earlier.__qualname__}")
        self._classes[name] = cls

    def find(self, name: str) -> type[T]:
        if name not in self._classes:
            from importlib.metadata import entry_points

            points = entry_points(group=f"batchsched.{self.kind}s")
            if name not in points.names:
                hint = suggestion(name, {*self._classes, *points.names})
                raise ConfigError(f"unknown {self.kind} {name!r:.60}{hint}")
            try:
                cls = points[name].load()
            except Exception as error:
                raise self._error(name, f"its entry point failed to load: {error}") from error
            self.add(name, cls)
        return self._classes[name]

    def holds(self, name: str, cls: type) -> bool:
        return self._classes.get(name) is cls

    def name_of(self, instance: T) -> str:
        cls = type(instance)
        return next((name for name, it in self._classes.items() if it is cls), cls.__name__)

    def _error(self, name: str, problem: str) -> ConfigError:
        return ConfigError(problem, subject=f"{self.kind} {name!r}")


PLUGINS: Registry[Plugin] = Registry("plugin", Plugin)
ACTIONS: Registry[Action] = Registry("action", Action)


def _expect_name(name: object, decorator: str) -> None:
    if not name or not isinstance(name, str):
        raise ConfigError(f'it needs a name, as in @{decorator}("mine")', subject=decorator)


def register_plugin(name: str) -> Callable[[P], P]:
    """A class decorator that lets a configuration name the plugin."""
    _expect_name(name, "register_plugin")

    def register(cls: P) -> P:
        PLUGINS.add(name, cls)
        return cls

    return register


def register_action(name: str) -> Callable[[A], A]:
    """A class decorator that lets a configuration name the action."""
    _expect_name(name, "register_action")

    def register(cls: A) -> A:
        ACTIONS.add(name, cls)
        return cls

    return register
