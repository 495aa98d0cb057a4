"""When to try something again: now, after a delay, or once an event could help it."""

import heapq
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, Generic, Literal, TypeVar

import attrs
from sortedcontainers import SortedList

from batchsched.errors import InputError, UsageError

T = TypeVar("T", bound=Hashable)
Pool = Literal["active", "backoff", "parked", "in flight"]


@attrs.define
class _Entry:
    pool: Pool = "active"
    failures: int = 0
    not_before: float | None = None
    events: frozenset[Hashable] = frozenset()
    place: tuple[Any, ...] = ()
    popped_at: int = 0
    readded: bool = False


class SchedulingQueue(Generic[T]):
    """Waiting items in three pools: active, backing off, and parked until an event.

    `pop` starts an attempt, which ends with `remove`, `retry` or `park`. An event that comes
    during an attempt is not lost. Items and events are any hashable values.

    Args:
        key: Orders the active items, lowest first. Ties, and the default, are by arrival.
        initial_backoff: The seconds to wait after the first failure. Each further one doubles it.
        max_backoff: The longest wait.
    """

    def __init__(
        self,
        *,
        key: Callable[[T], Any] | None = None,
        initial_backoff: float = 1,
        max_backoff: float = 10,
    ):
        if not 0 <= initial_backoff <= max_backoff:
            raise InputError("must be from 0 to max_backoff", field="initial_backoff")
        self._key = key
        self._backoff_range = initial_backoff, max_backoff
        self._entries: dict[T, _Entry] = {}
        self._active: dict[T, int] = {}
        self._order: list[tuple[Any, ...]] = []
        """A heap of the active items. Entries for those that have left are skipped."""
        self._backing_off: SortedList[tuple[Any, ...]] = SortedList()
        self._waiting_for: dict[Hashable, dict[T, None]] = {}
        self._in_flight = 0
        self._recent: dict[tuple[Hashable, bool], int] = {}
        self._ticks = itertools.count(1)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, item: object) -> bool:
        return item in self._entries

    def __repr__(self) -> str:
        pools = f"{len(self._active)} active, {len(self._backing_off)} backing off"
        return f"<SchedulingQueue of {len(self)} items: {pools}>"

    def pool(self, item: T) -> Pool | None:
        """Where the item is, or None if it is not here."""
        entry = self._entries.get(item)
        return None if entry is None else entry.pool

    @property
    def wake_at(self) -> float | None:
        """When the next back-off ends."""
        return self._backing_off[0][0] if self._backing_off else None

    @property
    def awaited(self) -> Collection[Hashable]:
        """The events that some item waits for."""
        return self._waiting_for.keys()

    def add(self, item: T) -> None:
        """Enter a new item, or wake one that has changed. It still serves its back-off."""
        entry = self._entries.get(item)
        if entry is None:
            self._put(item, self._entries.setdefault(item, _Entry()), "active")
        elif entry.pool == "in flight":
            entry.readded = True
        elif entry.pool != "active" or (self._key and self._key(item) != entry.place[0]):
            self._wake(item, entry, urgent=False)

    def remove(self, item: T) -> None:
        """Forget an item, such as one that has been placed. Unknown items are ignored."""
        if entry := self._entries.pop(item, None):
            self._take(item, entry)
            self._forget_events(item, entry)

    def pop(self, now: float) -> T | None:
        """Start an attempt with the first active item, or return None."""
        self._end_backoffs(now)
        while self._order:
            place = heapq.heappop(self._order)
            item: T = place[-1]
            if self._active.get(item) == place[1]:
                self._start(item)
                return item
        return None

    def retry(self, item: T, now: float, *, unless: Iterable[Hashable] = ()) -> None:
        """Try an item again after its back-off, or on an urgent event among `unless`."""
        entry = self._entries.get(item)
        if entry is None:
            entry = self._entries[item] = _Entry(pool="parked")
        self._fail(entry, now)
        self._set_aside(item, entry, "backoff", unless)

    def park(self, item: T, until: Iterable[Hashable], *, failed_at: float | None = None) -> None:
        """End an attempt; the item waits for one of these events.

        With `failed_at` it also starts a back-off then, which only an urgent event cuts short.
        """
        entry = self._entries.get(item)
        if entry is None:
            return  # removed during the attempt
        if entry.pool != "in flight":
            raise UsageError(f"cannot park {item!r}: it is {entry.pool}, not popped")
        if failed_at is not None:
            self._fail(entry, failed_at)
        self._set_aside(item, entry, "parked", until)

    def notify(self, event: Hashable, *, urgent: bool = False) -> None:
        """Wake the items that wait for `event`. If `urgent`, they skip their back-off."""
        if self._in_flight:
            self._recent[event, urgent] = next(self._ticks)
        for item in list(self._waiting_for.get(event, ())):
            self._wake(item, self._entries[item], urgent=urgent)

    def _end_backoffs(self, now: float) -> None:
        while self._backing_off and self._backing_off[0][0] <= now:
            due = self._backing_off[0][-1]
            self._wake(due, self._entries[due], urgent=True)

    def _start(self, item: T) -> None:
        entry = self._entries[item]
        self._take(item, entry)
        self._put(item, entry, "in flight")

    def _pop_all(self, now: float) -> list[T]:
        self._end_backoffs(now)
        items = list(self._active)
        for item in items:
            self._start(item)
        return items

    def _start_parked(self, items: Iterable[T]) -> list[T]:
        """Start an attempt with those of the items that are parked."""
        items = [item for item in items if self.pool(item) == "parked"]
        for item in items:
            self._forget_events(item, self._entries[item])
            self._start(item)
        return items

    def _fail(self, entry: _Entry, now: float) -> None:
        initial, longest = self._backoff_range
        entry.not_before = now + min(initial * 2.0 ** min(entry.failures, 1000), longest)
        entry.failures += 1

    def _set_aside(self, item: T, entry: _Entry, pool: Pool, events: Iterable[Hashable]) -> None:
        self._forget_events(item, entry)
        entry.events = frozenset([events] if isinstance(events, str) else events)
        missed = [False] if entry.readded else []
        if entry.pool == "in flight" and self._recent:
            possible = itertools.product(entry.events, (False, True))
            missed += [key[1] for key in possible if self._recent.get(key, 0) > entry.popped_at]
        self._take(item, entry)
        self._put(item, entry, pool)
        for event in entry.events:
            self._waiting_for.setdefault(event, {})[item] = None
        if missed:
            self._wake(item, entry, urgent=any(missed))

    def _wake(self, item: T, entry: _Entry, *, urgent: bool) -> None:
        self._take(item, entry)
        if urgent or entry.not_before is None:
            entry.not_before = None
            self._forget_events(item, entry)
            self._put(item, entry, "active")
        else:
            self._put(item, entry, "backoff")

    def _forget_events(self, item: T, entry: _Entry) -> None:
        for event in entry.events:
            del self._waiting_for[event][item]
            if not self._waiting_for[event]:
                del self._waiting_for[event]
        entry.events = frozenset()

    def _put(self, item: T, entry: _Entry, pool: Pool) -> None:
        entry.pool = pool
        if pool == "active":
            tick = self._active[item] = next(self._ticks)
            entry.place = (self._key(item) if self._key else 0, tick, item)
            heapq.heappush(self._order, entry.place)
        elif pool == "backoff":
            entry.place = (entry.not_before, next(self._ticks), item)
            self._backing_off.add(entry.place)
        elif pool == "in flight":
            entry.popped_at = next(self._ticks)
            self._in_flight += 1

    def _take(self, item: T, entry: _Entry) -> None:
        if entry.pool == "active":
            del self._active[item]
            if not self._active:
                self._order.clear()
        elif entry.pool == "backoff":
            self._backing_off.remove(entry.place)
        elif entry.pool == "in flight":
            entry.readded = False
            self._in_flight -= 1
            if not self._in_flight:
                self._recent.clear()
