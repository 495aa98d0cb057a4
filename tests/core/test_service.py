"""What a long-running host relies on, restarts apart."""

import asyncio
import json
import logging
import threading

import attrs
import pytest

from batchsched import (
    BudgetInfo,
    Card,
    CardRequest,
    Cluster,
    Config,
    ConfigError,
    ConfigWarning,
    Decision,
    InputError,
    JobInfo,
    NodeInfo,
    NotFoundError,
    PluginError,
    QueueInfo,
    QuotaInfo,
    Resource,
    Scheduler,
    TaskInfo,
    UsageError,
)
from batchsched.framework import Action, Filter, Limit, Plugin, Reads, Tally

PREEMPTIVE = Config.preset("preemptive")
CORE = Resource(cpu=1)
NODE = NodeInfo("n", CORE)


def scheduling(*objects, config=None):
    return Scheduler(Cluster(objects), config)


def test_a_victim_that_had_no_uid_comes_back_with_one():
    low, high = TaskInfo("low", CORE, node="n"), TaskInfo("high", CORE, priority=9)
    scheduler = scheduling(NODE, low, high, config=PREEMPTIVE)
    scheduler.run_cycle(now=0)

    scheduler.cluster.apply(TaskInfo("low", CORE, uid="retry"))

    assert [bind.task for bind in scheduler.run_cycle(now=1).binds] == ["high"]


def test_a_first_uid_in_a_stale_report_does_not_undo_a_bind():
    scheduler = scheduling(NODE, TaskInfo("t", CORE))
    scheduler.run_cycle(now=0)

    scheduler.cluster.apply(TaskInfo("t", CORE, uid="1"))

    assert scheduler.cluster.tasks["t"].node == "n"


def test_a_clock_that_steps_back_does_not_prolong_a_nomination():
    leaving = TaskInfo("old", CORE, node="n", phase="terminating")
    scheduler = scheduling(NODE, leaving, TaskInfo("t", CORE))
    assert scheduler.run_cycle(now=10_000).wake_at == 10_600

    assert scheduler.run_cycle(now=6400).wake_at == 7000


@attrs.frozen
class Seats(Tally):
    def amounts(self, task):
        return [("seats", int(task.info.labels.get("seats", 0)))]


@attrs.frozen
class FewSeats(Filter):
    most: str
    reads = Reads.NODE_LOAD

    def passes(self, nodes):
        return nodes.tally(Seats(), "seats") <= int(self.most)


@attrs.frozen
class Seating(Plugin):
    def filters(self, task):
        int(task.labels.get("row", 0))
        yield FewSeats(task.labels.get("most", "9"))

    def starts_whole(self, job):
        return bool(int(job.info.labels.get("whole", 0)))


@pytest.mark.parametrize(
    ("bad", "task", "job"),
    [
        (TaskInfo("t", job="j", labels={"row": "x"}), "t", "j"),
        (TaskInfo("t", job="j", labels={"most": "x"}), None, "j"),
        (TaskInfo("running", node="n", labels={"seats": "x"}), "running", "running"),
        (JobInfo("j", labels={"whole": "x"}), None, "j"),
    ],
)
def test_a_plugins_error_names_what_to_set_aside(bad, task, job):
    config = Config().with_plugin(Seating())
    scheduler = scheduling(NODE, JobInfo("j"), TaskInfo("t", job="j"), config=config)
    scheduler.cluster.apply(bad)

    with pytest.raises(PluginError, match=f"failed on .* '{task or job}'") as raised:
        scheduler.run_cycle(now=0)

    assert (raised.value.task, raised.value.job) == (task, job)
    assert isinstance(raised.value.__cause__, ValueError)


@pytest.mark.parametrize("name", ["j", "t", None])
@pytest.mark.parametrize("by_inbox", [False, True])
def test_a_job_that_waits_for_the_world_outside_can_be_woken(name, by_inbox):
    reasons = ["no seat"]

    class Ask(Plugin):
        def blocks(self, session, job):
            return next(iter(reasons), None)

    config = Config().with_plugin(Ask())
    scheduler = scheduling(NODE, JobInfo("j"), TaskInfo("t", CORE, job="j"), config=config)
    for now in (0, 1):
        scheduler.run_cycle(now=now)
    reasons.clear()
    assert not scheduler.run_cycle(now=2).binds

    (scheduler.cluster.inbox if by_inbox else scheduler).wake(name)

    assert scheduler.run_cycle(now=3).binds
    with pytest.raises(NotFoundError):
        scheduler.wake("typo")


def test_a_limit_may_be_a_resource_and_the_total_is_read_only():
    class TwoCores(Plugin):
        def limits(self, session, queue):
            with pytest.raises(TypeError):
                session.total["cpu"] = 1
            yield Limit(queue, CORE * 2, "cap")

    tasks = [TaskInfo(name, CORE) for name in "abc"]
    scheduler = scheduling(NodeInfo("n", CORE * 8), *tasks, config=Config().with_plugin(TwoCores()))

    assert len(scheduler.run_cycle(now=0).binds) == 2


TREE = Config(tiers=[[{"name": "capacity", "enableHierarchy": True}]])
QUOTA = QuotaInfo("q", hard=CORE)
QUOTAS = PREEMPTIVE.with_plugin("resourcequota")
UNLIMITED = PREEMPTIVE.with_plugin({"name": "proportion", "enabledAllocatable": False})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("objects", "ignoring", "enforcing"),
    [
        ([QueueInfo("q", capability=CORE), QueueInfo("team", parent="q")], PREEMPTIVE, TREE),
        ([QueueInfo("q", deserved=CORE)], PREEMPTIVE, TREE),
        ([QueueInfo("q", capability=CORE)], UNLIMITED, PREEMPTIVE),
        ([QueueInfo("q", open=False)], Config().without_plugin("proportion"), Config()),
        ([QUOTA], PREEMPTIVE, QUOTAS),
        ([QUOTA], QUOTAS.with_actions("allocate"), QUOTAS),
        (
            [BudgetInfo("q", selector={}, allowed=0)],
            Config().with_actions("allocate, preempt"),
            Config(),
        ),
    ],
)
def test_a_limit_that_no_plugin_enforces_is_named_once(objects, ignoring, enforcing):
    scheduler = scheduling(*objects, config=enforcing)
    scheduler.run_cycle(now=0)

    scheduler.reconfigure(ignoring)

    with pytest.warns(ConfigWarning, match="no configured plugin enforces .* 'q'"):
        scheduler.run_cycle(now=1)
    scheduler.cluster.apply(NODE)
    scheduler.run_cycle(now=2)


def test_an_action_that_never_binds_its_nominees_is_told():
    class Place(Action):
        def run(self, session):
            for job in session.waiting_jobs():
                with session.statement(job) as statement:
                    if statement.place():
                        statement.commit()

    leaving = TaskInfo("old", CORE, node="n", phase="terminating")
    scheduler = scheduling(NODE, leaving, TaskInfo("t", CORE), config=Config(actions=[Place()]))
    assert all(scheduler.run_cycle(now=now).pipelined for now in (0, 1))

    scheduler.cluster.remove(TaskInfo, "old")

    with pytest.warns(ConfigWarning, match="bind_nominees"):
        assert not scheduler.run_cycle(now=2).binds


def test_a_new_configuration_serves_the_jobs_that_were_parked():
    objects = NODE, TaskInfo("low", CORE), TaskInfo("high", CORE, priority=9)
    scheduler = scheduling(*objects[:2], config=Config().with_plugin("fairshare"))
    store, (bind,) = scheduler.store, scheduler.run_cycle(now=0).binds
    scheduler.cluster.apply(objects[2])
    assert not any(scheduler.run_cycle(now=now).evictions for now in (1, 2))

    scheduler.reconfigure(PREEMPTIVE.with_plugin("fairshare"))

    assert scheduler.cluster.unanswered() == [bind]
    assert scheduler.run_cycle(now=3).evictions
    assert store == scheduler.store
    assert store["fairshare"]["default"] > 2.9


def test_without_plugin_names_the_nearest():
    assert "gang" not in Config().without_plugin("gang").plugins
    with pytest.raises(ConfigError, match="did you mean 'gang'"):
        Config().without_plugin("gangs")


def eventful():
    node = NodeInfo("n", CORE, cards=[Card("0", memory=8)])
    shared = TaskInfo("shared", card_requests=[CardRequest(fraction=0.5)], priority=9)
    low, high = TaskInfo("low", CORE, node="n"), TaskInfo("high", CORE, priority=9)
    return scheduling(node, shared, low, high, config=PREEMPTIVE.with_plugin("deviceshare"))


def test_a_result_counts_and_logs_what_each_action_did(caplog):
    with caplog.at_level(logging.DEBUG, "batchsched"):
        result = eventful().run_cycle(now=0)

    done = {it.name: (it.binds, it.nominations, it.evictions) for it in result.actions}
    assert (done["allocate"], done["preempt"]) == ((1, 0, 0), (0, 1, 1))
    assert all(it.seconds > 0 for it in result.actions)
    assert result == eventful().run_cycle(now=0)
    assert "evict low from n: preempted for high" in caplog.messages


def test_decisions_turn_into_json_and_can_be_refused_from_it():
    scheduler = eventful()
    result = scheduler.run_cycle(now=0)

    sent = json.loads(json.dumps(result.to_dict()))

    assert sent == result.to_dict()
    decisions = [Decision.from_dict(it) for it in (*sent["binds"], *sent["evictions"])]
    assert decisions == [*result.binds, *result.evictions]
    for decision in decisions:
        scheduler.cluster.refuse(decision)
    assert not scheduler.cluster.unanswered()
    with pytest.raises(InputError, match="Bind: node: expected text"):
        Decision.from_dict(sent["binds"][0] | {"node": 3})


def test_asyncio_waits_for_the_inbox():
    async def waits(inbox):
        timed_out = await inbox.wait_async(0.001)
        waiting = asyncio.create_task(inbox.wait_async())
        for _ in range(3):
            await asyncio.sleep(0)
        threading.Thread(target=inbox.apply, args=[NODE]).start()
        return timed_out, await waiting, await inbox.wait_async(0)

    assert asyncio.run(waits(Cluster().inbox)) == (False, True, True)


def test_queues_take_turns_in_the_whole_line():
    tasks = [TaskInfo(f"{queue}{i}", CORE, queue=queue) for queue in "ab" for i in range(3)]
    queues = QueueInfo("a", weight=1), QueueInfo("b", weight=1)
    scheduler = scheduling(NodeInfo("n", CORE * 6), *queues, *tasks, TaskInfo("lost", queue="no"))

    line = scheduler.line()

    assert [place.position for place in line] == [1, 2, 3, 4, 5, 6, 7]
    started = [bind.task for bind in scheduler.run_cycle(now=0).binds]
    assert [place.job for place in line] == [*started, "lost"]
    assert started[:3] == ["a0", "b0", "a1"]


@pytest.mark.parametrize(("action", "promise"), [("easy", (100, ("n",))), ("fcfs", (None, ()))])
def test_the_line_gives_reservations_as_data(action, promise):
    running = JobInfo("old", estimate=100), TaskInfo("old", CORE, job="old", node="n")
    queues = [QueueInfo(name) for name in "ab"]
    tasks = [TaskInfo(f"t{i}", CORE, queue=queue, created=i) for i, queue in enumerate("bab")]
    config = Config(actions=action, tiers=[["gang"]])
    scheduler = scheduling(NODE, *running, *queues, *tasks, config=config)
    scheduler.run_cycle(now=0)

    first, *others = scheduler.line()

    assert (first.job, first.expected_start, first.reserved_nodes) == ("t0", *promise)
    assert [(place.job, place.reserved_nodes) for place in others] == [("t1", ()), ("t2", ())]


def test_a_task_on_a_lost_node_says_what_the_host_must_do():
    scheduler = scheduling(NODE, JobInfo("j"), TaskInfo("t", CORE, job="j", node="n"))
    assert "gone" not in scheduler.explain("t").reason

    scheduler.cluster.remove(NodeInfo, "n")

    for name in "tj":
        assert "node n is gone, and the host has yet to remove" in scheduler.explain(name).reason


@pytest.mark.parametrize("raced", [False, True])
def test_force_stops_a_protected_gang_but_only_whole(raced):
    tasks = [TaskInfo(name, job="j", node="n", critical=True) for name in "ab"]
    config = Config().with_plugin({"name": "gang", "arguments": {"gang.evictWhole": False}})
    job = JobInfo("j", min_available=2, preemptable=False)
    scheduler = scheduling(NODE, job, *tasks, config=config)

    with scheduler.session(now=0) as session:
        first = session.tasks["a"]
        assert not session.victim_with(first)
        with session.statement("j") as statement:
            assert not statement.evict("a", "b", cause="time is up")
            with pytest.raises(UsageError, match="needs a cause"):
                statement.evict("a", "b", force=True)
            assert statement.evict("a", cause="time is up", force=True)
            assert not statement.commit()
        with session.statement("j") as statement:
            statement.evict(*session.victim_with(first, force=True), cause="time is up", force=True)
            assert statement.commit()
        if raced:
            scheduler.cluster.inbox.apply(NodeInfo("other", CORE))

    assert [(it.task, it.forced) for it in session.result.evictions] == [("a", True), ("b", True)]
