"""Undoing a session that an exception has ended, wherever it struck.

Ctrl-C can raise between any two steps, so the sums may be half updated and no ordinary undo can be
trusted. But the journal notes each old value before the change, and forgets it only after the undo.
So the tasks' states can always be written back directly, and all else is recounted from them. A
cycle that succeeds pays nothing for this.
"""

from collections.abc import Sequence
from contextlib import suppress

from batchsched.cluster.books import Books
from batchsched.framework.core.journal import JournalEntry


def roll_back(books: Books, entries: Sequence[JournalEntry], serial: int) -> None:
    """Undo the entries, and withdraw the decisions that were numbered after `serial`."""
    for setter, subject, old, _ in reversed(entries):
        if setter == books.move:
            subject._state = old
            if subject._bind and subject._bind.serial > serial:
                subject._bind = None
            if subject._eviction and subject._eviction.serial > serial:
                subject._eviction = None
        else:
            # A list of the session's own may never have got the change; it goes with the session.
            with suppress(LookupError, ValueError):
                setter(subject, old)
    books.serial = serial
    books.recount()


def interruption(error: BaseException, earlier: BaseException | None) -> BaseException:
    """The Ctrl-C or exit behind `error`, if a `with` block tripped over what it left half done.

    `earlier` is what the host was already handling when the session opened.
    """
    link: BaseException | None = error
    while link is not None and link is not earlier:
        if isinstance(link, KeyboardInterrupt | SystemExit):
            return link
        link = link.__context__
    return error
