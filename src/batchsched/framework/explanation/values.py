"""An explanation, and how it reads."""

import enum
from collections.abc import Iterator, Mapping, Sequence

import attrs

from batchsched.framework.explanation.abridging import abridged, abridged_lines
from batchsched.model import Resource
from batchsched.model.frozen import EMPTY
from batchsched.model.growing import Growing

Section = tuple[str, Sequence[str]]


class Gate(enum.StrEnum):
    """What holds a waiting task back."""

    ADMISSION = "admission"
    """A plugin refuses its job's `min_resources`."""
    JOB = "job"
    """Its job may place nothing: its queue is closed or missing, or it has too few tasks."""
    GATES = "gates"
    """Its own scheduling gates."""
    QUEUE = "queue"
    """A limit of its queue."""
    NODES = "nodes"
    """No node takes it, or another member that its gang needs."""
    GANG = "gang"
    """Some members have room, but too few."""
    TOPOLOGY = "topology"
    """No domain within its limit has room."""
    POLICY = "policy"
    """It fits, and an action keeps it waiting."""
    BACK_OFF = "back-off"
    """It fits, and the host has just refused it."""
    TURN = "turn"
    """It fits, and no cycle has placed it yet."""


@attrs.frozen
class Miss(Growing):
    """A `node` that nearly takes a task: the resources it `lacks`, and the `filters` it fails."""

    node: str
    lacks: Resource
    filters: Sequence[str]

    def __str__(self) -> str:
        lacks = [f"lacks {self.lacks}"] if self.lacks else []
        return f"{self.node}: {'; '.join([*self.filters, *lacks])}"


@attrs.frozen
class Place(Growing):
    """A job's `position` among the `length` that wait in its `queue`, and those `ahead`."""

    queue: str
    position: int
    length: int
    ahead: Sequence[str]

    def __str__(self) -> str:
        others = self.position - 1 - len(self.ahead)
        behind = f", behind {', '.join(self.ahead)}" * bool(self.ahead)
        more = f" and {others:,} more" * bool(others)
        return f"{self.position:,} of {self.length:,} in queue {self.queue!r}{behind}{more}"


@attrs.frozen
class Score(Growing):
    """The `points` that each plugin gives a `node` for a task, and their `total`."""

    node: str
    total: float
    points: Mapping[str, float]

    def __str__(self) -> str:
        parts = ", ".join(f"{plugin} {points:.1f}" for plugin, points in self.points.items())
        return f"{self.node}: {self.total:.1f}{f' ({parts})' * bool(parts)}"


@attrs.frozen(kw_only=True)
class Explanation(Growing):
    """Why the task or job `name` waits, or where it is. `str` renders it as text.

    Attributes:
        gate: What holds it back, or None if nothing does.
        reason: One line, with the numbers.
        resources: The resources that it lacks there.
        task: The member that found no room, which the facts on nodes are about.
        place: Its job's place in line.
        turned_away: How many nodes each filter or lack of room turned away.
        misses: The nodes that come nearest to taking it.
        eviction: Whether eviction could help, and if not, why.
        scores: For a placed task, those of its node and then of the best others that fit.
    """

    name: str
    gate: Gate | None
    reason: str
    resources: frozenset[str] = frozenset()
    task: str | None = None
    place: Place | None = None
    turned_away: Mapping[str, int] = EMPTY
    misses: Sequence[Miss] = ()
    eviction: Sequence[str] = ()
    scores: Sequence[Score] = ()

    def __str__(self) -> str:
        return render(f"{self.name}: {self.reason}", sections(self))


def sections(explanation: Explanation) -> Iterator[Section]:
    """All but the first line, by title."""
    counts = explanation.turned_away
    width = len(f"{max(counts.values(), default=0):,}")
    whom = f" for {explanation.task}" * (explanation.task not in (None, explanation.name))
    yield "Place in line", [str(explanation.place)] if explanation.place else []
    yield f"Nodes turned away{whom}", [f"{n:{width},} {why}" for why, n in counts.items()]
    yield "Nearest misses", [str(miss) for miss in explanation.misses]
    yield "Eviction", explanation.eviction
    yield "Scores", [str(score) for score in explanation.scores]


def render(headline: str, parts: Iterator[Section]) -> str:
    text = [abridged(headline)]
    for title, lines in parts:
        text += ["", title, *(f"  {line}" for line in abridged_lines(lines))] if lines else []
    return "\n".join(text)
