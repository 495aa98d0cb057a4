"""What a Queue states of run times, order, users and GPU models.

Volcano's API server drops the fields that it does not know, so each also has an annotation.
"""

import json
from typing import Any

from batchsched.formats.amounts import read_units
from batchsched.formats.context import ReadContext
from batchsched.formats.fields import Fields
from batchsched.model import Resource
from batchsched.model.duration import parse_duration

SPEC_KEYS = frozenset({"dequeueStrategy", "preemptMinRuntime", "reclaimMinRuntime"})
_CARD_QUOTA = "volcano.sh/card.quota"


def read_tenancy(queue: Fields, context: ReadContext) -> dict[str, Any]:
    """As fields of a `QueueInfo`."""
    spec, notes = queue.child("spec"), queue.child("metadata").child("annotations")
    return {
        "strict_order": spec.choice("dequeueStrategy", ("fifo", "traverse")) == "fifo",
        "preempt_min_runtime": _seconds(spec, notes, "preempt"),
        "reclaim_min_runtime": _seconds(spec, notes, "reclaim"),
        "user_capability": _amounts(notes, "batchsched/user-capability"),
        "user_turns": notes.flag("batchsched/user-turns"),
        "model_capability": _card_quota(notes, context)
        | _counts(notes, "batchsched/model-capability"),
        "model_deserved": _counts(notes, "batchsched/model-deserved"),
    }


def _seconds(spec: Fields, notes: Fields, kind: str) -> float | None:
    for holder, key in ((spec, f"{kind}MinRuntime"), (notes, f"batchsched/{kind}-min-runtime")):
        if text := holder.text(key):
            if (seconds := parse_duration(text)) is None:
                raise holder.error(key, f"expected a duration such as 10m, got {text!r:.60}")
            return seconds
    return None


def _table(notes: Fields, key: str) -> Fields:
    text = notes.raw.get(key, "{}")
    try:
        return Fields(json.loads(text), notes.place(key))
    except (TypeError, json.JSONDecodeError, RecursionError):
        raise notes.error(key, f"expected a JSON object as text, got {text!r:.60}") from None


def _amounts(notes: Fields, key: str) -> Resource:
    return Resource.from_units(read_units(Fields({key: _table(notes, key).raw}, notes.path), key))


def _counts(notes: Fields, key: str) -> dict[str, int]:
    table = _table(notes, key)
    return {model: table.integer(model) for model in table.raw}


def _card_quota(notes: Fields, context: ReadContext) -> dict[str, int]:
    """Under the capacity-card plugin, a model that is not listed has a quota of 0."""
    listed = _counts(notes, _CARD_QUOTA)
    whole = {model: count for model, count in listed.items() if "/" not in model}
    if len(whole) < len(listed):
        context.warn(f"{_CARD_QUOTA} on MPS and MIG parts of cards is not modelled")
    return whole | {"*": 0} if notes.has(_CARD_QUOTA) else {}
