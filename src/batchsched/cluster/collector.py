"""Keeping Python's garbage collector out of work that makes many objects and no garbage."""

import gc


class Paused:
    """A full collection walks the whole cluster, and would cost more than most cycles.

    The switch belongs to the whole process. A thread turns it off only if it will turn it on
    again, so the last word is always "on", however threads interleave.
    """

    __slots__ = ("_was_enabled",)

    def __init__(self) -> None:
        self._was_enabled = False

    def __enter__(self) -> None:
        self._was_enabled = gc.isenabled()
        if self._was_enabled:
            gc.disable()

    def __exit__(self, *exception: object) -> None:
        if self._was_enabled:
            gc.enable()
