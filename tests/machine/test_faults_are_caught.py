"""The checks can fail: each faulty plugin here is caught, and the sound one passes."""

import itertools

import attrs
import numpy as np
import pytest

from batchsched import (
    Bind,
    BudgetInfo,
    Card,
    CardRequest,
    CardShare,
    Config,
    HostPort,
    HyperNodeInfo,
    JobInfo,
    NodeAffinity,
    NodeInfo,
    PluginError,
    QueueInfo,
    Resource,
    Spread,
    Taint,
    TaskAffinity,
    TaskAntiAffinity,
    TaskInfo,
    Topology,
)
from batchsched.framework import Filter, Plugin, Reads, VictimUnit
from batchsched.testing import check_guarantees
from batchsched.testing.moves import (
    Cycle,
    Refusal,
    Rehearsal,
    Removal,
    Report,
    RunningDry,
    Settling,
)
from batchsched.testing.referee import Referee
from tests.machine.configs import config

ONE, TWO = Resource(cpu=1), Resource(cpu=2)
NODE, OTHER = NodeInfo("n", TWO), NodeInfo("m", TWO)
RED = {"app": "red"}
URGENT = TaskInfo("urgent", TWO, priority=1)


def gang(name, size, **fields):
    tasks = [TaskInfo(f"{name}-{i}", ONE, job=name, **fields) for i in range(size)]
    return [JobInfo(name, min_available=size), *tasks]


def pair(constraint):
    return [NODE, *gang("a", 2, labels=RED, constraints=[constraint])]


def impostor(sound, name, **hooks):
    """The configuration with a plugin that goes by its old name, and gives fixed answers."""
    plugin = sound.plugins[name]
    answers = {hook: lambda *_, answer=answer: answer for hook, answer in hooks.items()}
    fields = attrs.fields(type(plugin))
    arguments = {field.alias: getattr(plugin, field.name) for field in fields if field.init}
    return sound.with_plugin(type(name, (type(plugin),), answers)(**arguments))


def play(configuration, objects, last):
    referee = Referee(configuration)
    for event in [*map(Report, objects), last]:
        referee.play(event)


UNFILTERED = "predicates", {"filters": (), "rules": ()}
FAULTS = {
    "gang is bound in part": ("gang", {"starts_whole": False}, [NODE, *gang("a", 3)]),
    "left half alive": (
        *("gang", {"victim_unit": VictimUnit.TASK}),
        [NODE, *gang("a", 2, node="n"), attrs.evolve(URGENT, requests=ONE)],
    ),
    "is critical": (
        *("conformance", {"protects": None}),
        [NODE, TaskInfo("old", TWO, node="n", critical=True), URGENT],
    ),
    "cooldown": (
        *("cdp", {"protects": None}),
        [NODE, TaskInfo("old", TWO, node="n", started=0, cooldown=100), URGENT],
    ),
    "budget is overspent": (
        *("pdb", {"protects": None}),
        [
            NODE,
            *gang("a", 2, node="n", labels=RED),
            BudgetInfo("b", selector=RED, allowed=1),
            URGENT,
        ],
    ),
    "the same priority": (
        *("priority", {"justifies_preempt": True, "preempts_up_to": None}),
        [NODE, TaskInfo("old", TWO, node="n", priority=1), URGENT],
    ),
    "starves": (
        *("priority", {"justifies_preempt": False}),
        [NODE, TaskInfo("old", TWO, node="n"), URGENT],
    ),
    "beyond a capability": (
        *("capacity", {"limits": ()}),
        [NODE, QueueInfo("top", capability=ONE), QueueInfo("default", parent="top"), URGENT],
    ),
    "another's guarantee": (
        *("capacity", {"limits": ()}),
        [NODE, QueueInfo("idle", guarantee=ONE), URGENT],
    ),
    "a gang that fits waits": (
        *("capacity", {"blocks": "a whim"}),
        [NODE, OTHER, *gang("a", 3), TaskInfo("a-0", TWO, job="a")],
    ),
    "room that it may take": (
        *("priority", {"justifies_preempt": False}),
        [
            NODE,
            OTHER,
            TaskInfo("old", TWO, node="n"),
            *gang("a", 3),
            JobInfo("a", min_available=3, priority=1),
        ],
    ),
    "closed queue": (
        "capacity",
        {"blocks": None},
        [NODE, QueueInfo("default", open=False), URGENT],
    ),
    "taint": (*UNFILTERED, [NodeInfo("n", TWO, taints=[Taint("special")]), URGENT]),
    "node affinity": (*UNFILTERED, pair(NodeAffinity({"zone": "east"}))),
    "a port": (*UNFILTERED, pair(HostPort(80))),
    "against anti-affinity": (*UNFILTERED, pair(TaskAntiAffinity(RED))),
    "against affinity": (*UNFILTERED, pair(TaskAffinity({"app": "blue"}))),
    "spread": (
        *UNFILTERED,
        [
            *(NODE, NodeInfo("m", Resource()), TaskInfo("old", node="n", labels=RED)),
            TaskInfo("new", ONE, labels=RED, constraints=[Spread(RED)]),
        ],
    ),
    "card c0": (
        *("deviceshare", {"filters": (), "assign_cards": [CardShare("c0", memory=600)]}),
        [
            NodeInfo("n", TWO, cards=[Card("c0")]),
            *gang("a", 2, card_requests=[CardRequest(memory=600)]),
        ],
    ),
    "topology limit": (
        *("network-topology-aware", {"domains": None}),
        [
            *(NODE, OTHER, *[HyperNodeInfo(f"rack-{it}", tier=1, nodes=[it]) for it in "nm"]),
            *(*gang("a", 3), JobInfo("a", min_available=3, topology=Topology(1))),
        ],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_plugin_that_shirks_its_duty_is_caught(fault):
    name, hooks, objects = FAULTS[fault]
    sound = config("everything")
    play(sound, objects, Settling())
    with pytest.raises(AssertionError, match=rf"^guarantee \d+: .*{fault}"):
        play(impostor(sound, name, **hooks), objects, Settling())


def test_evictions_that_never_end_are_caught():
    class Envious(Plugin):
        def justifies_preempt(self, session, claim, victims):
            return True

    envious = Config(actions="preempt, allocate", tiers=[["gang", Envious()]])

    class Eager(Plugin):
        def job_key(self, session, job):
            return -job.created

    with pytest.raises(AssertionError, match="does not converge"):
        play(envious.with_plugin(Eager()), [NODE, *gang("a", 2), *gang("b", 2)], Settling())


def test_a_gang_that_evicts_beside_free_room_is_caught():
    sound, not_m = config("no-queues"), Filter.of(lambda node: node.name != "m")
    objects = [NODE, OTHER, TaskInfo("old", TWO, node="n"), URGENT]
    play(sound, objects, Cycle())
    with pytest.raises(AssertionError, match="a gang that fits free room evicts"):
        play(impostor(sound, "predicates", filters=[not_m]), objects, Cycle())


def test_a_plugin_with_state_of_its_own_is_caught():
    turns = itertools.count()

    class RoundRobin(Plugin):
        def rules(self, session, task):
            chosen = "nm"[next(turns) % 2]
            yield Filter.of(lambda node: node.name == chosen)

    configuration = Config(actions="allocate", tiers=[[RoundRobin()]])
    with pytest.raises(AssertionError, match=r"guarantee (9|10)"):
        play(configuration, [NODE, OTHER, URGENT], Cycle(forked=True))


@attrs.frozen
class Underused(Filter):
    reads: Reads

    def passes(self, nodes):
        return np.asarray(nodes.used("cpu") < 2000)


@attrs.frozen
class KeepLight(Plugin):
    reads: Reads

    def filters(self, task):
        yield Underused(self.reads)


def test_a_rule_that_reads_more_than_it_declares_is_caught():
    def light(reads):
        return Config(actions="allocate", tiers=[[KeepLight(reads)]])

    check_guarantees(light(Reads.NODE_LOAD), steps=100)
    with pytest.raises(AssertionError, match="a fork decides otherwise"):
        check_guarantees(light(Reads.NODE_DESCRIPTION), steps=1000)


def test_the_script_of_a_history_makes_the_same_books():
    referee = Referee(Config())
    lost = TaskInfo("lost", ONE, node="n", phase="unknown")
    race = Cycle(meanwhile=[Refusal(Bind, "a-0"), Removal(TaskInfo, "urgent")])
    for event in [*map(Report, [NODE, OTHER, lost, URGENT, *gang("a", 1)]), Cycle(), race]:
        referee.play(event)
    for event in [Cycle(crash=0), Rehearsal(), Cycle(forked=True)]:
        referee.play(event)

    names = {}
    exec(str(referee.transcript), names)

    played, repeated = referee.scheduler.cluster, names["reproduce"](Config()).cluster
    assert repr(dict(repeated.tasks)) == repr(dict(played.tasks))
    assert "urgent" not in repeated.tasks


@pytest.mark.parametrize(
    ("check", "plugin", "hooks", "objects"),
    [
        ("waits in an empty cluster", "proportion", {"overused": True}, [NODE, *gang("a", 2)]),
        (
            *("room idles", "proportion", {"overused": True}),
            [NODE, *gang("a", 1, node="n"), *gang("b", 1)],
        ),
        ("stays short", "progress", {"after_actions": None}, [NODE, *gang("a", 3, node="n")[:2]]),
    ],
)
def test_a_lack_of_progress_is_caught(check, plugin, hooks, objects):
    play(config("progress"), objects, RunningDry())

    with pytest.raises(AssertionError, match=check):
        play(impostor(config("progress"), plugin, **hooks), objects, RunningDry())


def test_a_failure_comes_with_a_short_script_that_repeats_it():
    class Careless(Plugin):
        def job_key(self, session, job):
            return 1 / (len(job.tasks) - 2)

    careless = Config(actions="allocate", tiers=[[Careless()]])
    with pytest.raises(PluginError, match="ZeroDivisionError") as failure:
        check_guarantees(careless)

    (script,) = failure.value.__notes__
    assert 3 <= script.count("cluster.apply(") <= 6  # the job and its two tasks, and little else
    names = {}
    exec(script, names)
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        names["reproduce"](careless)
