"""The names in a configuration that Volcano does not know, by its sources of August 2026."""

from collections.abc import Iterator, Mapping
from typing import Any

ACTIONS = frozenset(
    {"enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim"}
    | {"shuffle"}
)
PLUGINS = frozenset(
    {"binpack", "capacity", "cdp", "conformance", "deviceshare", "drf", "extender", "gang"}
    | {"network-topology-aware", "nodegroup", "nodeorder", "numa-aware", "overcommit", "pdb"}
    | {"predicates", "priority", "proportion", "rescheduling", "resource-strategy-fit"}
    | {"resourcequota", "sla", "task-topology", "tdm", "usage"}
)
OUR_ARGUMENTS = {
    "deviceshare": ("deviceshare.WholeResource",),
    "gang": ("gang.evictWhole",),
    "network-topology-aware": ("hypernode.labels", "hypernode.start-with-minimum"),
    "tdm": ("tdm.utc-offset",),
    "usage": ("interval",),
}
"""Those that we add to Volcano's own plugins."""


def only_ours(content: Mapping[str, Any]) -> Iterator[str]:
    """A warning for each, in a configuration that loads."""
    actions = content.get("actions") or ()
    for action in actions.split(",") if isinstance(actions, str) else actions:
        if str(action).strip() not in ACTIONS:
            yield f"Volcano has no action {str(action).strip()!r}"
    for tier in content.get("tiers") or ():
        for entry in (tier.get("plugins") if isinstance(tier, Mapping) else tier) or ():
            fields = entry if isinstance(entry, Mapping) else {"name": entry}
            if (name := fields["name"]) not in PLUGINS:
                yield f"Volcano has no plugin {name!r}"
            for argument in OUR_ARGUMENTS.get(name, ()):
                if argument in (fields.get("arguments") or ()):
                    yield f"Volcano's plugin {name!r} has no argument {argument!r}"
    if "nominationTimeout" in content:
        yield "Volcano has no key 'nominationTimeout'"
