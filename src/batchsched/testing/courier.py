"""A plugin with no opinions, which lets the host act in the middle of a cycle."""

from collections.abc import Callable

from batchsched.framework import Job, Plugin, Session


class PlannedCrashError(Exception):
    """What the courier raises when it is told to."""


class Courier(Plugin):
    """Calls `errand` when the next session has opened, and raises after `fuse` more calls."""

    def __init__(self) -> None:
        self.errand: Callable[[], None] | None = None
        self.fuse: int | None = None
        self.restless = False
        """Whether a plugin has ever said that an answer may change with no event."""

    def begin(self, session: Session) -> None:
        errand, self.errand = self.errand, None
        if errand is not None:
            errand()

    def end(self, session: Session) -> None:
        self.restless |= session._clock.retry_every_cycle or session._context.reads_anything

    def blocks(self, session: Session, job: Job) -> None:
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise PlannedCrashError
