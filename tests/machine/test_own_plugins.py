"""The kit really tries a user's plugin, and restarts the scheduler."""

import attrs
import pytest

from batchsched import Config, InputError, NodeInfo, TaskInfo
from batchsched.cluster import checkpoint
from batchsched.framework import Filter, Plugin, Reads
from batchsched.testing import check_guarantees, runs
from batchsched.testing.moves import Cycle, Report, Settling
from batchsched.testing.referee import Referee

PREEMPTIVE = Config.preset("preemptive")


@attrs.frozen
class Healthy(Filter):
    reads = Reads.NODE_DESCRIPTION

    def passes(self, nodes):
        return nodes.each(lambda node: "sick" not in node.info.labels)


class AvoidSick(Plugin):
    def filters(self, task):
        yield Healthy()


def some_sick(info, dice):
    if isinstance(info, NodeInfo) and dice.random() < 0.4:
        return attrs.evolve(info, labels={**info.labels, "sick": "yes"})
    return info


def play(config, *events):
    referee = Referee(config)
    for event in events:
        referee.play(Report(event) if isinstance(event, NodeInfo | TaskInfo) else event)


def test_a_plugin_that_is_called_but_changes_nothing_fails_until_it_is_triggered(monkeypatch):
    monkeypatch.setattr(runs, "_STEPS_TO_FIND_AN_EFFECT", 200)
    config = PREEMPTIVE.with_plugin(AvoidSick())

    with pytest.raises(AssertionError, match=r"AvoidSick had no effect.*decorate="):
        check_guarantees(config, steps=10)
    assert check_guarantees(config, steps=10, expect_effect=False)["steps"] == 10
    assert check_guarantees(config, steps=100, decorate=some_sick)["binds"]


def test_a_plugin_that_only_observes_needs_no_effect_and_may_store_anything():
    class Observer(Plugin):
        def end(self, session):
            session.store["mine"] = object

    assert check_guarantees(Config().with_plugin(Observer()), steps=200)["restarts"]


@pytest.mark.parametrize("decorate", ["labels", lambda info, dice: None])
def test_a_bad_decorator_is_named(decorate):
    with pytest.raises(InputError, match=r"^decorate: expected"):
        check_guarantees(Config(), steps=1, decorate=decorate)


def test_a_plugin_that_waits_by_the_clock_with_no_alarm_is_caught():
    class Later(Plugin):
        def blocks(self, session, job):
            return "too early" if session.clock < 5 else None

    objects = NodeInfo("n", {"cpu": 1}), TaskInfo("t", {"cpu": 1})
    with pytest.raises(AssertionError, match=r"guarantee (9|10)"):
        play(Config().with_plugin(Later()), *objects, Cycle(), Cycle(), Settling())


def test_a_restart_that_forgets_unanswered_binds_is_caught(monkeypatch):
    events = NodeInfo("n", {"cpu": 1}), TaskInfo("t", {"cpu": 1}), Cycle(), Cycle(restarted=True)
    play(Config(), *events)

    monkeypatch.setattr(checkpoint, "restore", lambda books, saved: None)

    with pytest.raises(AssertionError, match="guarantee 15"):
        play(Config(), *events)
