"""Jobs that admission keeps out cost nothing, and are still seen by whoever could let them in."""

import attrs
import pytest

from batchsched import Config, JobInfo, QueueInfo, Resource, TaskInfo
from batchsched.framework import Action, Plugin, hook
from batchsched.plugins.overcommit import Overcommit
from tests.core.scenes import GPU, gang, node, scene, task, where


@attrs.frozen
class Teller(Plugin):
    votes: list = attrs.field(factory=list, eq=False)

    def admits(self, session, job):
        self.votes.append(job.name)


def backlog(size=20):
    return [info for i in range(size) for info in gang(f"j{i:02}", 1, 2, min_resources={GPU: 2})]


@pytest.mark.parametrize("plugin", ["overcommit", "proportion", "capacity"])
def test_freed_room_brings_only_a_few_of_the_jobs_kept_out_to_a_vote(plugin):
    teller = Teller()
    cluster, scheduler = scene(
        node("n1", 2),
        QueueInfo("default", capability={GPU: 2}),
        backlog(),
        config=Config(tiers=[["gang", teller, plugin]]),
    )
    assert where(scheduler.run_cycle(now=0).binds) == {"j00-0": "n1"}
    teller.votes.clear()

    cluster.apply(TaskInfo("web", Resource(cpu=1)))
    scheduler.run_cycle(now=1)
    assert teller.votes == []

    cluster.remove(TaskInfo, "j00-0")
    cluster.remove(JobInfo, "j00")
    assert where(scheduler.run_cycle(now=2).binds) == {"j01-0": "n1"}
    assert teller.votes == ["j01", "j02"]


def _is_favoured(session):
    return "favour" in session.tasks


@attrs.frozen
class Favouring(Plugin):
    def admits(self, session, job):
        return _is_favoured(session) or None


@attrs.frozen
class Lenient(Overcommit):
    def admits(self, session, job):
        return _is_favoured(session) or super().admits(session, job)


@attrs.frozen
class AdmittingAtOnce(Plugin):
    def begin(self, session):
        if _is_favoured(session):
            _by_statement(session)


def _by_statement(session):
    with session.statement("g") as statement:
        statement.admit()
        statement.commit()


def _from_the_line(session):
    for _ in session.unadmitted_jobs():
        _by_statement(session)


@attrs.frozen
class Admitting(Action):
    admit: object

    only_places = True

    def run(self, session):
        if _is_favoured(session):
            self.admit(session)


def with_action(admit):
    return Config(actions=["enqueue", Admitting(admit), "allocate"], tiers=[["overcommit"]])


WAYS_IN = {
    "an earlier tier": Config(tiers=[[Favouring()], ["overcommit"]]),
    "a subclass": Config(tiers=[[Lenient()]]),
    "a plugin's statement": Config(tiers=[[AdmittingAtOnce(), "overcommit"]]),
    "an action's statement": with_action(_by_statement),
    "an action's line": with_action(_from_the_line),
    "an action with no vote": with_action(lambda session: session.admit()),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_job_above_the_ceiling_starts_at_once_if_it_is_let_in_by(way):
    cluster, scheduler = scene(
        node("n1", 2), gang("g", 1, min_resources={GPU: 9}), config=WAYS_IN[way]
    )
    assert not any(scheduler.run_cycle(now=now).binds for now in range(2))

    cluster.apply(task("favour", 0, node="n1", managed=False))

    assert where(scheduler.run_cycle(now=2).binds) == {"g-0": "n1"}


def test_a_users_ceiling_spares_votes_too():
    @attrs.frozen
    class Small(Teller):
        @hook
        def admits_up_to(self, session, queue):
            return {GPU: 1}

    small = Small()
    _, scheduler = scene(
        node("n1", 2),
        [*backlog(3), *gang("one", 1, min_resources={GPU: 1})],
        config=Config(tiers=[[small]]),
    )

    assert where(scheduler.run_cycle(now=0).binds) == {"one-0": "n1"}
    assert small.votes == ["one"]
