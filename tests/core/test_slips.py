"""A newcomer's likely slips get an error that says what was expected."""

import copy

import attrs
import numpy as np
import pytest

from batchsched import (
    Cluster,
    Config,
    ConfigError,
    InputError,
    JobInfo,
    NodeInfo,
    PluginError,
    Resource,
    Scheduler,
    TaskInfo,
    check_invariants,
)
from batchsched.framework import Plugin, Scorer, register_action, register_plugin

CPU = Resource(cpu=1)


def two_jobs():
    objects = [NodeInfo(name, CPU * 4) for name in ("n1", "n2")]
    for job in ("a", "b"):
        objects += [JobInfo(job, min_resources=CPU), TaskInfo(f"{job}-0", CPU, job=job)]
    return Cluster(objects)


def answering(hook, answer):
    return type("Mine", (Plugin,), {hook: lambda self, *arguments: answer})()


@attrs.frozen
class NotANumber(Scorer):
    def score(self, nodes):
        return np.full(len(nodes), np.nan)


@pytest.mark.parametrize(
    ("hook", "answer", "complaint"),
    [
        ("blocks", False, "a reason or None"),
        ("admits", False, "a Refusal"),
        ("admits", "no", "a Refusal"),
        ("job_key", None, "a sort key"),
        ("limits", {"cpu": 1}, "Limit values"),
        ("scorers", [NotANumber()], "not a number"),
        ("scorers", [Scorer.of(lambda node: None)], "NoneType"),
    ],
)
def test_an_answer_of_the_wrong_kind_names_the_plugin(hook, answer, complaint):
    cluster = two_jobs()
    scheduler = Scheduler(cluster, Config().with_plugin(answering(hook, answer), tier=0))

    with pytest.raises(PluginError, match=complaint) as raised:
        scheduler.run_cycle(now=0)

    assert raised.value.plugin == "Mine"
    assert {task.status for task in cluster.tasks.values()} == {"pending"}
    check_invariants(cluster)


def test_a_hook_under_volcanos_name_is_pointed_to_ours():
    with pytest.raises(ConfigError, match="job_key"):
        Config().with_plugin(answering("job_order", 0))


@pytest.mark.parametrize("decorator", [register_plugin, register_action])
def test_a_decorator_needs_a_name(decorator):
    with pytest.raises(ConfigError, match="needs a name"):
        decorator(Plugin)


def test_with_plugin_checks_its_arguments():
    with pytest.raises(ConfigError, match="2 tiers"):
        Config().with_plugin("sla", tier=9)
    with pytest.raises(ConfigError, match="instance"):
        Config().with_plugin(Plugin)


def test_with_plugin_moves_a_plugin_only_if_given_a_tier():
    assert list(Config().with_plugin("drf").plugins) == list(Config().plugins)
    assert list(Config().with_plugin("drf", tier=0).plugins)[3:5] == ["drf", "overcommit"]


def test_a_configuration_shows_what_differs_from_the_defaults():
    shown = repr(Config().with_plugin({"name": "binpack", "arguments": {"binpack.weight": 9}}))

    assert "weight=9" in shown
    assert "{'name': 'gang', 'enablePreemptable': False}" in shown


def test_a_cluster_takes_several_objects():
    with pytest.raises(InputError, match="expected several"):
        Cluster(NodeInfo("n1", CPU))


def test_a_deep_copy_is_a_fork():
    scheduler = Scheduler(two_jobs())

    assert len(copy.deepcopy(scheduler).run_cycle(now=0).binds) == 2
    assert {task.status for task in scheduler.cluster.tasks.values()} == {"pending"}
