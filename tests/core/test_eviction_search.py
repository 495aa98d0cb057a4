"""Guarantees 4 to 6, against a search of every set of victims."""

import pytest
from hypothesis import given

from tests.core.contests import Contest, twists
from tests.core.worlds import effort, seeds

pytestmark = pytest.mark.parametrize("kind", ["preempt", "reclaim"])


@effort(1.5)
@given(seed=seeds, twists=twists)
def test_no_eviction_is_forbidden_futile_or_needless(kind, seed, twists):
    contest = Contest(kind, seed, twists)

    victims, nodes = contest.decide()

    if victims or nodes:
        permitted = contest.permitted_sets()
        assert victims in permitted
        assert len(nodes) == contest.jobs["urgent"].min_available
        assert contest.fits(victims, nodes)
        smaller = [it for it in permitted if it < victims and not contest.splits(victims, it)]
        assert not [it for it in smaller if contest.fits(it, nodes)]


@effort(1.5)
@given(seed=seeds, twists=twists)
def test_victims_that_would_give_a_place_are_evicted(kind, seed, twists):
    contest = Contest(kind, seed, twists)

    _, nodes = contest.decide()

    if not nodes:
        assert not [victims for victims in contest.permitted_sets() if contest.fits(victims)]


@effort(1.5)
@given(seed=seeds, twists=twists)
def test_for_one_task_no_cheaper_victims_would_do(kind, seed, twists):
    contest = Contest(kind, seed, [twist for twist in twists if twist != "gang"])

    victims, _ = contest.decide()

    cheaper = [it for it in contest.permitted_sets() if contest.cost(it) < contest.cost(victims)]
    assert not [it for it in cheaper if contest.fits(it)]
