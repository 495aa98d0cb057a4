"""Which cards would do for a request, by their descriptions alone."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from batchsched.framework import Column, Mask, Nodes
from batchsched.model import Card, CardRequest, TaskInfo

_VGPU = "volcano.sh/vgpu-"
_REGISTER = "volcano.sh/node-vgpu-register"
_MODE_FIELD = 5
_DEFAULT_MODE = "hami-core"

LARGEST = 2**52
"""Cards and requests count as no larger than this, so that floats hold them exactly."""


def _per_card(nodes: Nodes, value: Callable[[Card], Any], padding: Any) -> NDArray[Any]:
    width = int(nodes.by_field("cards", len).max(initial=0))

    def row(cards: Sequence[Card]) -> list[Any]:
        return [*map(value, cards), *[padding] * (width - len(cards))]

    # In this order its transpose, which the rules work on, is contiguous.
    return np.asfortranarray(nodes.by_field("cards", row).reshape(len(nodes), width))


def _sizes(nodes: Nodes) -> NDArray[Any]:
    def size(card: Card) -> int:
        return min(card.memory, LARGEST) if card.healthy and card.slots != 0 else -1

    return _per_card(nodes, size, -1).astype(np.int64)


def sizes(nodes: Nodes) -> Column:
    """The memory of each card, by card and node. -1 where there is none that can be used."""
    return nodes.fixed(_sizes).T


@attrs.frozen(cache_hash=True)
class CardSelector:
    """What a task asks of a card's description. Types are parts of a model's name, in capitals."""

    models: tuple[str, ...] = ()
    vendor: str = ""
    types: tuple[str, ...] = ()
    other_types: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()
    mode: str = ""

    @classmethod
    def of(cls, task: TaskInfo, request: CardRequest) -> "CardSelector | None":
        """From the request and Volcano's vGPU annotations. None if any card will do."""
        notes = task.annotations
        is_vgpu = any([name.startswith(_VGPU) for name in task.requests.units])
        if not (request.models or notes or is_vgpu):
            return None
        types = _listed(notes.get("nvidia.com/use-gputype", "").upper())
        choice = cls(
            models=tuple(request.models),
            vendor="NVIDIA" if is_vgpu else "",
            types=types,
            other_types=() if types else _listed(notes.get("nvidia.com/nouse-gputype", "").upper()),
            names=_listed(notes.get(f"{_VGPU}use-gpuuuid", "")),
            other_names=_listed(notes.get(f"{_VGPU}nouse-gpuuuid", "")),
            mode=notes.get(f"{_VGPU}mode", ""),
        )
        return None if choice == cls() else choice

    def among(self, nodes: Nodes) -> Mask:
        """Which cards would do, by card and node."""
        return nodes.fixed(self).T

    def __call__(self, nodes: Nodes) -> Mask:
        suits = _per_card(nodes, self._suits, False).astype(bool)
        if self.mode:
            modes = nodes.by_field("annotations", lambda notes: _mode(notes.get(_REGISTER, "")))
            suits &= (modes == self.mode)[:, None]
        return suits

    def _suits(self, card: Card) -> bool:
        model = card.model.upper()
        return (
            (not self.models or card.model in self.models)
            and self.vendor in model
            and (not self.types or any(part in model for part in self.types))
            and not any(part in model for part in self.other_types)
            and (not self.names or card.name in self.names)
            and card.name not in self.other_names
        )


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _mode(register: str) -> str:
    fields = register.strip().partition(":")[0].split(",")
    return "".join(fields[_MODE_FIELD : _MODE_FIELD + 1]) or _DEFAULT_MODE
