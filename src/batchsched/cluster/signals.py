"""Holding back signal handlers during work that cannot be undone halfway."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOPPING = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM")
    if hasattr(signal, name)
]


@contextmanager
def deferred() -> Iterator[None]:
    """Run the handlers of Ctrl-C and its like after the block, so that they raise there.

    A signal mask would not do: another thread may take the signal, and Python then still runs the
    handler in the main thread.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as arrived, ExitStack() as replaced:
        for number in _STOPPING:
            if callable(handler := signal.getsignal(number)):
                replaced.callback(signal.signal, number, handler)
                signal.signal(number, lambda *call, to=handler: arrived.callback(to, *call))
        yield
