"""Events from other threads, kept as values until the cluster's owner applies them."""

import threading
import typing
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import attrs

from batchsched.cluster import signals
from batchsched.cluster.decisions import Bind, Decision, Eviction, Nomination
from batchsched.errors import InputError
from batchsched.model import Info

KINDS: dict[str, type[Info]] = {kind.__name__: kind for kind in typing.get_args(Info)}


@attrs.frozen
class Removed:
    kind: str
    name: str
    uid: str | None


@attrs.frozen
class Refused:
    decision: Decision | Bind | Nomination | Eviction
    reason: str


@attrs.frozen
class Woken:
    name: str | None


Event = Info | Removed | Refused | Woken


class Inbox:
    """Events from other threads. They take effect, in order, when a session opens or closes."""

    def __init__(self, handle: Callable[[Event], None]):
        self._handle = handle
        self._events: deque[Event] = deque()
        self._arrived = threading.Event()
        self._waiters: set[Callable[[], None]] = set()

    def apply(self, info: Info) -> None:
        """Queue a `Cluster.apply`."""
        if type(info) not in KINDS.values():
            reject(info)
        self._add(info)

    def remove(self, kind: type[Info], name: str, *, uid: str | None = None) -> None:
        """Queue a `Cluster.remove`."""
        check_removal(kind, name)
        self._add(Removed(kind.__name__, name, uid))

    def refuse(self, decision: Decision, reason: str = "") -> None:
        """Queue a `Cluster.refuse`."""
        check_refusal(decision)
        self._add(Refused(decision, str(reason)))

    def wake(self, name: str | None = None) -> None:
        """Queue a `Scheduler.wake`. Nothing happens if the job has gone by then."""
        if name is not None:
            check_name(name)
        self._add(Woken(name))

    def wait(self, timeout: float | None = None) -> bool:
        """Block until there is an event. False if `timeout` seconds pass first."""
        self._arrived.clear()
        return bool(self._events) or self._arrived.wait(timeout)

    async def wait_async(self, timeout: float | None = None) -> bool:
        """As `wait`, under asyncio. Other tasks get a turn even if an event is there already."""
        import asyncio  # slow to import, and few need it

        loop, arrived = asyncio.get_running_loop(), asyncio.Event()

        def notify() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrived.set)

        self._waiters.add(notify)
        try:
            await asyncio.sleep(0)
            if not self._events:
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await arrived.wait()
        finally:
            self._waiters.discard(notify)
        return bool(self._events) or arrived.is_set()

    def __len__(self) -> int:
        return len(self._events)

    def _add(self, event: Event) -> None:
        self._events.append(event)
        self._arrived.set()
        for notify in tuple(self._waiters):
            notify()

    def _drain(self) -> None:
        if self._events:
            # No journal could undo half an event.
            with signals.deferred():
                # Only what is here now, so that a busy writer cannot hold up the cycle.
                for _ in range(len(self._events)):
                    self._handle(self._events.popleft())

    def __repr__(self) -> str:
        return f"<Inbox of {len(self)} events>"


def reject(value: object) -> NoReturn:
    raise InputError(f"expected one of {', '.join(KINDS)}; got {value!r:.60}")


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"expected a name, got {name!r:.60}", field="name")


def check_removal(kind: object, name: object) -> None:
    if kind not in KINDS.values():
        reject(kind)
    check_name(name)


def check_refusal(decision: object) -> None:
    if not isinstance(decision, Decision):
        raise InputError(f"expected a Bind, Nomination or Eviction, got {decision!r:.60}")
