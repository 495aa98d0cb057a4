"""Topology limits as actions and other plugins meet them."""

import attrs
import pytest

from batchsched import Cluster, Config, JobInfo, PluginError, Scheduler, Topology
from batchsched.framework import Plugin, Refusal
from tests.plugins.racks import busy, config, gang, hall, racks_of, reason, schedule

RACK, ROW = Topology("rack"), Topology("row")


def test_a_statement_cannot_break_a_limit_by_hand():
    scheduler = Scheduler(Cluster([*hall(), *gang("w", 2, topology=RACK)]), config())

    with scheduler.session(now=0) as session, session.statement("w") as statement:
        assert statement.allocate("w-0", "a-0")
        assert not statement.allocate("w-1", "b-0")
        assert not statement.pipeline("w-1", "b-0")
        assert statement.allocate("w-1", "a-1")


def test_restored_nominations_that_break_the_limit_end():
    job, *tasks = gang("w", 2, topology=RACK)
    tasks = [attrs.evolve(t, nominated_node=n) for t, n in zip(tasks, ["c-0", "d-0"], strict=True)]

    _, result = schedule(hall(), [job, *tasks])

    assert racks_of(result.binds) == "a"


def test_an_action_can_walk_the_domains():
    objects = [*hall(), *busy("a-0", "c-0", "c-1"), *gang("w", 2, topology=ROW), JobInfo("free")]

    with Scheduler(Cluster(objects), config()).session(now=0) as session:
        job = session.jobs["w"]
        domains = list(session.domains(job))
        assert [it.name for it in domains] == ["b", "d", "cd", "ab"]
        assert len(list(session.domains(job, evicting=True))) == 6
        assert [it.rows for it in session.domains(session.jobs["free"])] == [None]
        with session.statement(job) as statement:
            assert statement.place(within=domains[2])
            assert statement.commit()
    assert racks_of(session.result.binds) == "d"


def test_another_plugin_may_refuse_and_is_blamed_for_its_errors():
    class Picky(Plugin):
        def domains(self, session, job, subgroup, within, room):
            return Refusal("not today") if job.name == "w" else ([1 / 0] for _ in range(1))

    settings = Config(tiers=[["gang", Picky()]])

    assert "not today" in reason(
        schedule(hall(), gang("w", 1, topology=RACK), config=settings)[0], "w-0"
    )
    with pytest.raises(PluginError, match="domains raised ZeroDivisionError"):
        schedule(hall(), gang("v", 1, topology=RACK), config=settings)
