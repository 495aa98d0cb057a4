"""Mistakes and coincidences that must fail at once, or do no harm."""

import gc
from collections.abc import Callable

import attrs
import pytest

from batchsched import (
    Cluster,
    Config,
    ConfigError,
    ConfigWarning,
    NodeInfo,
    Scheduler,
    TaskInfo,
    UsageError,
)
from batchsched.cluster.collector import Paused
from batchsched.framework import Plugin, hook, register_plugin


def scheduler_with(*plugins, cpu=1):
    cluster = Cluster([NodeInfo("n", {"cpu": 1}), TaskInfo("t", {"cpu": cpu})])
    return Scheduler(cluster, Config(tiers=[plugins]))


def offered(plugin, name):
    return Config(tiers=[[plugin]])._tiers[0][0].offers(name)


def test_a_thread_that_found_the_collector_off_does_not_leave_it_off(monkeypatch):
    other = Paused()
    other.__enter__()

    def off_until_the_other_thread_ends():
        other.__exit__()
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", off_until_the_other_thread_ends)
        with Paused():
            pass

    assert gc.isenabled()


@pytest.mark.parametrize("slots", [True, False])
def test_a_field_named_like_a_hook_is_rejected_at_registration(slots):
    @attrs.frozen(slots=slots)
    class Hours(Plugin):
        begin: int = 9

    with pytest.raises(ConfigError, match="plugin 'hours': begin: is the name of a hook"):
        register_plugin("hours")(Hours)
    with pytest.raises(ConfigError, match="begin"):
        scheduler_with(Hours())


def test_a_field_may_hold_the_function_that_serves_as_a_hook():
    @attrs.frozen
    class Given(Plugin):
        blocks: Callable

    assert not scheduler_with(Given(lambda session, job: "no")).run_cycle(now=0).binds


@pytest.fixture
def later_hook(monkeypatch):
    monkeypatch.setattr(Plugin, "grace", lambda self, session, job: None, raising=False)


@pytest.mark.usefixtures("later_hook")
def test_a_later_hook_leaves_helpers_and_fields_of_its_name_alone():
    @attrs.frozen
    class WithField(Plugin):
        grace: int = 3

    class WithHelpers(Plugin):
        def grace(self, seconds): ...
        def graces(self): ...

    assert not offered(WithField(), "grace")
    assert not offered(WithHelpers(), "grace")


@pytest.mark.usefixtures("later_hook")
def test_a_later_hook_counts_where_it_is_marked():
    class Marked(Plugin):
        @hook
        def grace(self, session, job): ...

    class Forgetful(Plugin):
        def grace(self, session, job): ...

    class Misspelt(Plugin):
        @hook
        def grase(self, session, job): ...

    assert offered(Marked(), "grace")
    with pytest.warns(ConfigWarning, match="mark it with @hook"):
        assert not offered(Forgetful(), "grace")
    with pytest.raises(ConfigError, match="did you mean 'grace'"):
        offered(Misspelt(), "grace")


def test_a_supposition_takes_steps_only_inside_its_block():
    scheduler = scheduler_with(cpu=64)
    with scheduler.session(now=0) as session:
        task, future = session.tasks["t"], session.suppose()
        with pytest.raises(UsageError, match=r"with session\.suppose"):
            future.put(task, "n")
        with future:
            future.put(task, "n")
        for step in (lambda: future.end(task), lambda: future.start(task.job)):
            with pytest.raises(UsageError):
                step()

    assert not session.result.binds
