"""The signs, in one dry run, that an outcome rests on a guarantee that Volcano lacks."""

from collections.abc import Iterator

from batchsched.inspect.differences import Difference
from batchsched.inspect.dry_run import DryRun
from batchsched.inspect.signs import starts, victims
from batchsched.inspect.signs.waiting import in_waiting

__all__ = ["in_decisions", "in_waiting"]

_TESTS = (
    starts.admissions,
    victims.whole_gangs,
    starts.searches,
    starts.chosen_domains,
    victims.binds_taken_back,
    victims.far_victims,
    victims.moves,
    victims.cheaper_victims,
    starts.beside_completed_groups,
)


def in_decisions(ours: DryRun) -> Iterator[Difference]:
    """What we do and Volcano would not."""
    for test in _TESTS:
        yield from test(ours)
