"""Keeping Python's garbage collector out of work that makes many objects and no garbage."""

import gc


class Paused:
    """A full collection walks the whole cluster, and would cost more than most cycles."""

    __slots__ = ("_was_enabled",)

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        gc.disable()

    def __exit__(self, *exception: object) -> None:
        if self._was_enabled:
            gc.enable()
