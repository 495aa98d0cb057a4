"""Taking times and sizes, where asv's own kinds of benchmark cannot."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def settle() -> None:
    """Collect what setting up left behind, and collect as a host would: asv turns that off."""
    gc.collect()
    gc.enable()


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The seconds that `work` takes, and what it returns."""
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


@contextmanager
def tracing() -> Iterator[None]:
    """Count allocations, numpy's included, for `held_bytes` and `peak_bytes`."""
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def held_bytes() -> int:
    """How much of what was allocated while `tracing` is still in use."""
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def peak_bytes() -> int:
    """The most that was in use at once while `tracing`."""
    return tracemalloc.get_traced_memory()[1]
