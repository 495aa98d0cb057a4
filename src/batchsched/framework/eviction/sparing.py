"""Giving back the victims that a placement does not need."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from batchsched.cluster.amounts import Sums, Units, add
from batchsched.framework.eviction.victims import Victim, Victims

if TYPE_CHECKING:
    from batchsched.framework.session import Session


def spare(
    session: "Session",
    victims: Victims,
    mark: int,
    wanted: Mapping[str, Units],
    holds: Callable[[], bool],
) -> None:
    """Restore victims chosen since `mark`, dearest first.

    Each node in `wanted` must keep that much room, and `holds` must stay true.
    """
    journal = session._journal
    for bundle in _bundles(victims.since(mark)):
        if not _crowds(session, bundle, wanted):
            before = journal.mark()
            for victim in bundle:
                victims.restore(victim)
            if not holds():
                journal.unwind(before)


def _bundles(victims: Sequence[Victim]) -> list[list[Victim]]:
    """Members of a gang that went whole can only come back together."""
    ended = {victim.ends for victim in victims}
    bundles: dict[object, list[Victim]] = {}
    for victim in reversed(victims):
        group = next(iter(victim.before)).subgroup
        key = next((it for it in (victim.job, group) if it and it in ended), victim)
        bundles.setdefault(key, []).append(victim)
    return sorted(bundles.values(), key=_dearness, reverse=True)


def _dearness(bundle: list[Victim]) -> tuple[int, ...]:
    priority = max(victim.priority for victim in bundle)
    return priority, any(it.breaks for it in bundle), sum(len(it.before) for it in bundle)


def _crowds(session: "Session", bundle: list[Victim], wanted: Mapping[str, Units]) -> bool:
    returning: dict[str, Sums] = {}
    for victim in bundle:
        for task, (_, node, _, _) in victim.before.items():
            if node is not None and node in wanted:
                add(returning.setdefault(node, {}), task.demand)
    return any(
        amounts.get(resource, 0) + amount > session._books.nodes[node]._future(resource)
        for node, amounts in returning.items()
        for resource, amount in wanted[node].items()
    )
