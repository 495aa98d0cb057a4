"""Names for a name that is wrong, quickly even among very many."""

import heapq
from collections.abc import Collection

from batchsched.errors import NotFoundError, suggestion

_COMPARED = 200


def not_found(kind: str, name: str, known: Collection[str]) -> NotFoundError:
    """The error for an unknown name. One without a namespace is compared without it."""
    by_spelling = {full if "/" in name else full.rpartition("/")[2]: full for full in known}
    spellings: Collection[str] = by_spelling
    if len(spellings) > _COMPARED:
        pieces = {name[i : i + 3] for i in range(min(len(name), 100))}

        def overlap(other: str) -> tuple[int, int]:
            return sum(piece in other for piece in pieces), -abs(len(other) - len(name))

        spellings = heapq.nlargest(_COMPARED, sorted(spellings), key=overlap)
    return NotFoundError(f"no {kind} is named {name!r}{suggestion(name, spellings)}")
