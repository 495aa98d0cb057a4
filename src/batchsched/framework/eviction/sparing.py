"""Giving back the victims that a placement does not need."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from batchsched.cluster.amounts import Units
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
    journal, nodes = session._journal, session._books.nodes

    def slack() -> dict[str, Units]:
        return {
            name: {it: nodes[name]._future(it) - n for it, n in amounts.items()}
            for name, amounts in wanted.items()
        }

    room = slack()
    chosen = victims.since(mark)
    if all([_crowds([victim], room) for victim in chosen]):
        return
    for bundle in _bundles(chosen):
        if not _crowds(bundle, room):
            before = journal.mark()
            for victim in bundle:
                victims.restore(victim)
            if holds():
                room = slack()
            else:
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


def _crowds(bundle: list[Victim], room: Mapping[str, Units]) -> bool:
    """Whether the victims would take more than the room that is to spare."""
    taken: dict[tuple[str, str], int] = {}
    for victim in bundle:
        for task, (_, node, _, _) in victim.before.items():
            if node is not None and node in room:
                for resource, spare_room in room[node].items():
                    amount = taken.get((node, resource), 0) + task.demand.get(resource, 0)
                    if amount > spare_room:
                        return True
                    taken[node, resource] = amount
    return False
