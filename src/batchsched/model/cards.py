"""Devices that tasks can share, card by card."""

from collections.abc import Sequence

import attrs

from batchsched.model.checked import Checked


@attrs.frozen(repr=False)
class Card(Checked):
    """One device of a node. `memory` is in any unit, as long as requests use the same one.

    `slots` limits how many tasks may share it.
    """

    name: str
    model: str = attrs.field(default="", kw_only=True)
    memory: int = attrs.field(default=1000, kw_only=True)
    slots: int | None = attrs.field(default=None, kw_only=True)
    healthy: bool = attrs.field(default=True, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "memory", "slots")


@attrs.frozen(repr=False, kw_only=True)
class CardRequest(Checked):
    """`count` distinct cards, and on each some `memory` or a `fraction` of it, else all of it.

    `cores` is a percentage of the card's compute. If `models` are given, a card must be one.
    """

    count: int = 1
    fraction: float | None = None
    memory: int | None = None
    cores: int = 0
    models: Sequence[str] = ()

    def _validate(self) -> None:
        self._at_least(1, "count")
        self._at_least(0, "memory", "cores")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise self._error("fraction", f"must be above 0 and at most 1, got {self.fraction}")
        if self.fraction is not None and self.memory is not None:
            raise self._error("fraction", "give either a fraction or memory, not both")
        if self.cores > 100:
            raise self._error("cores", f"is a percentage, got {self.cores}")


@attrs.frozen(repr=False)
class CardShare(Checked):
    """What a placed task holds of the card of this name."""

    card: str
    memory: int = attrs.field(kw_only=True)
    cores: int = attrs.field(default=0, kw_only=True)

    def _validate(self) -> None:
        self._at_least(0, "memory", "cores")
