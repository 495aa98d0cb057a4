"""Hypothesis strategies, and the hostile host as a state machine."""

import random
from collections.abc import Callable

from batchsched import Cluster, Config, Info, MissingExtraError
from batchsched.testing.decoration import Decorate, expect_decorator, maker_for
from batchsched.testing.host import Host
from batchsched.testing.ledger import Ledger
from batchsched.testing.moves import Event, Refusal, Removal, Report
from batchsched.testing.promises import Features
from batchsched.testing.referee import Referee
from batchsched.testing.runs import expect_config

try:
    from hypothesis import HealthCheck, settings, stateful
    from hypothesis import strategies as st
except ImportError as error:
    raise MissingExtraError(
        'batchsched.testing needs Hypothesis: run pip install ".[testing]" in a clone of batchsched'
    ) from error

# Whole objects hang on one seed: a draw for each field would make a step ten times slower.
_DICE = st.integers(0, 2**32).map(random.Random)


def clusters(
    config: Config | None = None, *, decorate: Decorate | None = None
) -> st.SearchStrategy[list[Info]]:
    """The objects of a small cluster with more work than room, in any order.

    With a `config`, they use only the features that its plugins act on.
    """
    features = _features(config, decorate)
    return _DICE.flatmap(
        lambda dice: st.permutations(maker_for(dice, features, decorate).cluster())
    )


def events(
    config: Config | None = None, *, decorate: Decorate | None = None
) -> st.SearchStrategy[list[Callable[[Cluster], None]]]:
    """Reports and removals that build a cluster and then upset it. Call each with a `Cluster`."""
    features = _features(config, decorate)

    def stream(dice: random.Random, moves: list[random.Random]) -> list[Callable[[Cluster], None]]:
        maker, ledger = maker_for(dice, features, decorate), Ledger()
        host, told = Host(maker, ledger), list[Callable[[Cluster], None]]()
        for maker.dice in [dice, *moves]:
            changes = host.changes() if told else [Report(info) for info in maker.cluster()]
            for change in changes:
                if not isinstance(change, Refusal):
                    ledger.remove(change) if isinstance(change, Removal) else ledger.report(
                        change.info
                    )
                    told.append(change)
        return told

    return st.builds(stream, _DICE, st.lists(_DICE, min_size=1, max_size=50))


def machine_for(
    config: Config, *, decorate: Decorate | None = None
) -> type[stateful.RuleBasedStateMachine]:
    """A state machine that holds the configuration to the guarantees. Run its `TestCase`."""
    expect_config(config)
    expect_decorator(decorate)

    class HostileHost(stateful.RuleBasedStateMachine):
        @stateful.initialize(dice=_DICE)
        def start(self, dice: random.Random) -> None:
            maker, self._referee = maker_for(dice, Features.of(config), decorate), Referee(config)
            self._host = Host(maker, self._referee.ledger)
            self._play(self._host.start())

        @stateful.rule(dice=_DICE)
        def move(self, dice: random.Random) -> None:
            self._play(self._host.step(dice, self._referee.now))

        def _play(self, move: list[Event]) -> None:
            try:
                for event in move:
                    self._referee.play(event)
            except Exception as error:
                error.add_note(f"\n{self._referee.transcript}")
                raise

    HostileHost.TestCase.settings = settings(deadline=None, suppress_health_check=list(HealthCheck))
    return HostileHost


def _features(config: Config | None, decorate: Decorate | None) -> Features:
    expect_decorator(decorate)
    if config is not None:
        expect_config(config)
    return Features.of(config)
