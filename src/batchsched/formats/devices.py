"""Volcano's three conventions for sharing GPUs, as cards."""

import re
from collections.abc import Mapping

from batchsched.errors import InputError
from batchsched.formats.amounts import VGPU_PERCENTAGE, Container, Units, peak
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import as_integer, printable
from batchsched.formats.limits import MAX_CARDS
from batchsched.model import Card, CardRequest, CardShare

GPU_MEMORY = "volcano.sh/gpu-memory"
GPU_NUMBER = "volcano.sh/gpu-number"
_REGISTER = "volcano.sh/node-vgpu-register"
_HELD_VGPUS = "volcano.sh/vgpu-ids-new"
_NO_SUCH_CARD = "one that gives more than 100%"
_UNSIZED = 1000
_ANY_WHOLE_CARD = 2**40  # fills a card whose node has not been seen yet


def node_cards(capacity: Units, annotations: Mapping[str, str], context: ReadContext) -> list[Card]:
    """The cards that a node's vGPU register lists, or else that its capacity implies."""
    if register := annotations.get(_REGISTER):
        return _registered_cards(register, context)
    count = capacity.get(GPU_NUMBER, 0)
    if count > MAX_CARDS:
        problem = f"{count} cards are more than the limit of {MAX_CARDS}"
        raise InputError(problem, field=f"status.capacity.{GPU_NUMBER}")
    if not count:
        return []
    memory = capacity.get(GPU_MEMORY, 0) // count or _UNSIZED
    unhealthy = _indexes(annotations.get("volcano.sh/gpu-unhealthy-ids", ""))
    return [Card(str(i), memory=memory, healthy=i not in unhealthy) for i in range(count)]


def _registered_cards(register: str, context: ReadContext) -> list[Card]:
    cards = {}
    for entry in filter(None, register.strip().split(":")):
        uuid, slots, memory, model, healthy, mode = (printable(entry).split(",") + [""] * 5)[:6]
        places, size = as_integer(slots), as_integer(memory)
        if not uuid or places is None or size is None or min(places, size) < 0:
            context.warn(f"A card in the annotation {_REGISTER} is unreadable, and left out")
            continue
        if mode == "mig":
            context.warn("MIG geometries need a live cluster; such cards are shared freely")
        works = healthy.lower() not in ("false", "f", "0")
        cards[uuid] = Card(uuid, model=model, memory=size, slots=places, healthy=works)
    return list(cards.values())


def card_requests(containers: list[Container], notes: list[str]) -> tuple[CardRequest, ...]:
    """The parts of cards that a pod's limits ask for."""
    requests = [
        request
        for container in containers
        if container.keeps_running and (request := _vgpu_request(container.limits, notes))
    ]
    limits = peak(containers, lambda container: container.limits)
    if limits.get(GPU_NUMBER):
        requests.append(CardRequest(count=limits[GPU_NUMBER]))
    elif limits.get(GPU_MEMORY):
        requests.append(CardRequest(memory=limits[GPU_MEMORY]))
    return tuple(requests)


def _vgpu_request(limits: Units, notes: list[str]) -> CardRequest | None:
    memory = limits.get("volcano.sh/vgpu-memory") or None
    percent = limits.get(VGPU_PERCENTAGE, 0)
    count = limits.get("volcano.sh/vgpu-number", 1 if memory or percent else 0)
    if not count:
        return None
    cores = limits.get("volcano.sh/vgpu-cores", 0)
    if max(cores, percent) > 100:
        notes.append("vgpu-cores or vgpu-memory-percentage is above 100, so the pod fits no card")
        return CardRequest(count=count, models=[_NO_SUCH_CARD])
    if percent:
        notes.append("vgpu-memory-percentage is applied, as if the device ConfigMap named it")
        return CardRequest(count=count, fraction=percent / 100, cores=cores)
    return CardRequest(count=count, memory=memory, cores=cores)


def held_cards(
    request: CardRequest, annotations: Mapping[str, str], node: str, context: ReadContext
) -> tuple[CardShare, ...]:
    """What a placed pod's annotations say that it holds. `request` is its last one."""
    shares = []
    for entry in filter(None, re.split("[:;]", annotations.get(_HELD_VGPUS, "").strip())):
        uuid, _, memory, cores = (printable(entry).split(",") + [""] * 3)[:4]
        size, percent = as_integer(memory), as_integer(cores)
        if size is not None and percent is not None and min(size, percent) >= 0:
            card = uuid.partition("[")[0]  # a MIG slice is written card[geometry-position]
            shares.append(CardShare(card, memory=size, cores=percent))
        else:
            context.warn(f"A card in the annotation {_HELD_VGPUS} is unreadable, and left out")
    if not shares:
        each = request.memory or context.card_memory.get(node, _ANY_WHOLE_CARD)
        indexes = _indexes(annotations.get("volcano.sh/gpu-index", ""))
        shares = [CardShare(str(index), memory=each) for index in sorted(indexes)]
    if not shares:
        context.warn("No annotation says which shared cards are held, so none is booked")
    return tuple(shares)


def _indexes(text: str) -> set[int]:
    return {index for part in text.split(",") if (index := as_integer(part)) is not None}
