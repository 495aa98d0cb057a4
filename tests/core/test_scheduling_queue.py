"""The three pools, with time as an argument."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchsched import InputError, SchedulingQueue, UsageError


def in_flight(item="a", **options):
    queue = SchedulingQueue(**options)
    queue.add(item)
    assert queue.pop(0) == item
    return queue


def drain(queue, now):
    return list(iter(lambda: queue.pop(now), None))


@pytest.mark.parametrize(("key", "order"), [(None, "b1 a1 c0"), (lambda it: it[1], "c0 b1 a1")])
def test_items_come_by_key_and_then_by_arrival(key, order):
    queue = SchedulingQueue(key=key)
    for item in ("b1", "a1", "c0"):
        queue.add(item)

    assert drain(queue, 0) == order.split()
    assert (len(queue), queue.pool("a1")) == (3, "in flight")


def test_adding_a_waiting_item_again_keeps_its_place():
    queue = SchedulingQueue()
    for item in "aba":
        queue.add(item)

    assert drain(queue, 0) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [1, 2, 4, 8, 10, 10]), ({"initial_backoff": 3, "max_backoff": 7}, [3, 6, 7, 7, 7, 7])],
)
def test_back_off_doubles_up_to_its_maximum(options, expected):
    queue, now = in_flight(**options), 0
    for delay in expected:
        queue.retry("a", now)
        now += delay
        assert (queue.wake_at, queue.pop(now - 0.01), queue.pop(now)) == (now, None, "a")


def test_back_off_never_overflows():
    queue = in_flight()
    for _ in range(1100):
        queue.retry("a", 0)

    assert queue.wake_at == 10


def test_removal_forgets_failures():
    queue = in_flight()
    queue.retry("a", 0)
    queue.remove("a")
    queue.remove("unknown")
    assert ("a" in queue, queue.pool("a"), queue.wake_at) == (False, None, None)

    queue.retry("a", 0)

    assert queue.wake_at == 1


def test_a_parked_item_wakes_only_on_its_own_events():
    queue = in_flight()
    queue.park("a", ["node added", "pod gone"])
    assert (queue.wake_at, set(queue.awaited)) == (None, {"node added", "pod gone"})

    queue.notify("label changed")
    assert queue.pop(10**9) is None
    queue.notify("pod gone")

    assert (queue.pop(0), list(queue.awaited)) == ("a", [])


@pytest.mark.parametrize(("urgent", "pool"), [(False, "backoff"), (True, "active")])
def test_only_an_urgent_event_cuts_a_back_off_short(urgent, pool):
    queue = in_flight()
    queue.park("a", "room", failed_at=5)

    queue.notify("room", urgent=urgent)

    assert queue.pool("a") == pool
    assert queue.pop(6) == "a"


@pytest.mark.parametrize(
    "event", [lambda it: it.notify("room"), lambda it: it.add("a")], ids=["notify", "add"]
)
def test_an_event_during_an_attempt_is_not_lost(event):
    queue = in_flight()

    event(queue)
    assert queue.pop(0) is None
    queue.park("a", ["room"])

    assert queue.pop(0) == "a"
    queue.park("a", ["room"])
    assert queue.pop(0) is None


def test_an_event_before_an_attempt_does_not_count_for_it():
    queue = in_flight()
    queue.add("b")
    queue.notify("room")
    assert queue.pop(0) == "b"

    queue.park("b", ["room"])
    queue.park("a", ["room"])

    assert drain(queue, 0) == ["a"]


def test_a_preemptor_whose_victim_goes_during_its_attempt_precedes_the_replacement():
    """The steps of kubernetes#93505."""
    queue = in_flight("high", key=["high", "replacement"].index)

    queue.notify("room", urgent=True)
    queue.retry("high", 0, unless=["room"])
    queue.add("replacement")

    assert drain(queue, 0) == ["high", "replacement"]


def test_an_item_removed_during_its_attempt_stays_removed():
    queue = in_flight()

    queue.remove("a")
    queue.park("a", ["room"])

    assert (len(queue), list(queue.awaited)) == (0, [])


def test_misuse_raises():
    queue = SchedulingQueue()
    queue.add("a")
    with pytest.raises(UsageError, match="not popped"):
        queue.park("a", ["room"])
    with pytest.raises(InputError, match="initial_backoff"):
        SchedulingQueue(initial_backoff=5, max_backoff=1)


CALLS = st.sampled_from(["add", "add", "pop", "pop", "park", "retry", "notify", "remove"])


@given(st.lists(st.tuples(CALLS, st.sampled_from("abc"), st.sampled_from("xy")), max_size=40))
def test_exactly_the_items_with_a_reason_to_wake_come_out(calls):
    queue, due, parked, heard = SchedulingQueue(), set(), {}, {}
    for now, (call, item, event) in enumerate(calls):
        if call == "pop" and (popped := queue.pop(now)):
            due.remove(popped)
            heard[popped] = set()
        elif call == "add":
            queue.add(item)
            heard[item].update("xy") if item in heard else due.add(item)
            parked.pop(item, None)
        elif call == "remove":
            queue.remove(item)
            due.discard(item), parked.pop(item, None), heard.pop(item, None)
        elif call == "notify":
            queue.notify(event)
            due |= {it for it in list(parked) if parked[it] == event and parked.pop(it)}
            heard = {it: events | {event} for it, events in heard.items()}
        elif call == "retry" and item in heard:
            queue.retry(item, now)
            due.add(item), heard.pop(item)
        elif call == "park" and item in heard:
            queue.park(item, [event], failed_at=now)
            due.add(item) if event in heard.pop(item) else parked.update({item: event})

    assert sorted(drain(queue, 10**6)) == sorted(due)
