"""One way in which Volcano would decide otherwise."""

from collections.abc import Sequence

import attrs


@attrs.frozen
class Difference:
    """What Volcano would do `instead` for a `job`, and its setting that comes `closest` to ours.

    `others` are the jobs that are evicted for it, here or there.
    """

    job: str
    instead: str
    closest: str
    others: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.job}: {self.instead}. To come closest, {self.closest}."
