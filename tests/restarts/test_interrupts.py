"""An exception may strike a cycle anywhere. Afterwards it is as if the cycle had never run."""

import gc
import itertools
import signal
import sys
from contextlib import suppress

import attrs
import pytest

from batchsched import Cluster, Config, NodeInfo, Scheduler, TaskInfo, check_invariants
from batchsched.cluster import events
from batchsched.framework import Plugin
from tests.restarts.scenes import caught_midway


def interrupted_at(step, scheduler, now):
    """Raise at the start of the so-manieth call. Returns whether the cycle got that far."""
    calls = itertools.count()

    def trace(frame, event, _):
        # Python ignores what is raised while it finalizes a generator.
        if not frame.f_code.co_flags & 0x20 and next(calls) == step:
            raise KeyboardInterrupt

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        scheduler.run_cycle(now=now)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def test_an_interrupt_anywhere_undoes_the_cycle():
    start = caught_midway()
    start.cluster.inbox._drain()
    for decision in start.cluster.unanswered():
        start.cluster.refuse(decision)
    expected = start.fork().run_cycle(now=110)
    assert all([expected.binds, expected.pipelined, expected.evictions])

    for step in itertools.count(0, 13):
        scheduler = start.fork()
        node = scheduler.cluster.nodes["a"]
        if not interrupted_at(step, scheduler, now=110):
            break
        check_invariants(scheduler.cluster)
        assert gc.isenabled()
        assert not scheduler.cluster.unanswered()
        assert scheduler.store == start.store
        assert scheduler.cluster.nodes["a"] is node
        assert scheduler.run_cycle(now=110) == expected
    assert step > 1000


def test_ctrl_c_waits_for_the_events_of_the_inbox(monkeypatch):
    enrol = events._enrol

    def enrol_under_fire(books, task):
        signal.raise_signal(signal.SIGINT)
        enrol(books, task)

    cluster = Cluster([NodeInfo("n", {"cpu": 1})])
    cluster.inbox.apply(TaskInfo("t", {"cpu": 1}))
    scheduler, handler = (
        Scheduler(cluster),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    monkeypatch.setattr(events, "_enrol", enrol_under_fire)

    with pytest.raises(KeyboardInterrupt):
        scheduler.run_cycle(now=0)

    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    check_invariants(cluster)
    assert scheduler.run_cycle(now=0).binds


def test_an_error_while_the_host_handles_ctrl_c_is_not_taken_for_it():
    @attrs.frozen
    class Broken(Plugin):
        def begin(self, session):
            raise ValueError

    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with suppress(KeyboardInterrupt), pytest.raises(Exception, match="Broken") as raised:
            Scheduler(Cluster(), Config().with_plugin(Broken())).run_cycle(now=0)
    assert raised.typename == "PluginError"
