"""The stored format."""

import hashlib
import json
import math
from fractions import Fraction
from pathlib import Path

import attrs
import numpy as np
import pytest

from batchsched import (
    Cluster,
    Config,
    ConfigError,
    InputError,
    JobPhase,
    Resource,
    Scheduler,
    Taint,
    UsageError,
    check_invariants,
)
from batchsched.framework import Plugin
from batchsched.framework.extension.registry import ACTIONS, PLUGINS
from batchsched.framework.runtime.snapshot import VERSION
from tests.restarts.scenes import caught_midway, future_of

STORED = sorted(Path(__file__).parent.glob("version-*.json"))


def restarted(scheduler, **options):
    text = json.dumps(scheduler.snapshot(), allow_nan=False)
    return Scheduler.restore(json.loads(text), **options)


def storing(value):
    scheduler = Scheduler(Cluster())
    with scheduler.session(now=0) as session:
        session.store["mine", 1] = value
    return scheduler


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_snapshot_of_each_version_opens(path):
    scheduler = Scheduler.restore(json.loads(path.read_text()))

    check_invariants(scheduler.cluster)
    assert {it.task for it in scheduler.cluster.unanswered()} == {"late", "shared", "victim"}
    assert scheduler.config.plugins["fairshare"].half_life == "1h"
    bound = [{bind.task for bind in result.binds} for result in future_of(scheduler)]
    assert bound == [{"queued", "unseen", "late", "refused"}, set(), set(), {"urgent"}]


def test_the_current_version_is_stored():
    assert STORED[-1].stem == f"version-{VERSION}"


@pytest.mark.parametrize(
    "value",
    [
        ((1, 1.0, True), (True, 1, 1.0), None, "\ud800", 10**40, 0.1, -math.inf, Fraction(1, 3)),
        {("a", 1): frozenset({2, 3}), 4: [[], {5}, {}]},
        (Resource(cpu=0), Resource(), [Taint("a"), Taint("b", "c")], [JobPhase.RUNNING]),
    ],
)
def test_stored_values_keep_their_types(value):
    assert repr(restarted(storing(value)).store["mine", 1]) == repr(value)


def test_a_numpy_number_is_stored_as_a_number():
    assert restarted(storing((np.int64(3), np.float64(0.5)))).store["mine", 1] == (3, 0.5)


@pytest.mark.parametrize("value", [object(), (1, {"deep": print}), np.zeros(2)])
def test_any_other_value_fails_by_its_key(value):
    scheduler = storing(value)

    with pytest.raises(UsageError, match=r"store\[\('mine', 1\)\]: a \w+ is not a plain value"):
        scheduler.snapshot()
    assert scheduler.fork().store["mine", 1] is value


def test_it_survives_a_store_that_reorders_keys_and_writes_whole_floats_as_integers():
    original = caught_midway()
    text = json.dumps(original.snapshot(), sort_keys=True, indent=1)
    state = json.loads(text, parse_float=lambda text: json.loads(text.removesuffix(".0")))

    assert future_of(Scheduler.restore(state)) == future_of(original)


def resealed(state):
    text = json.dumps(state["content"], sort_keys=True, separators=(",", ":"))
    return state | {"sha256": hashlib.sha256(text.encode()).hexdigest()}


def edited(state, old, new):
    return json.loads(json.dumps(state).replace(old, new))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (json.dumps, "json.loads"),
        (lambda state: None, "expected what Scheduler.snapshot gave"),
        (lambda state: state | {"version": VERSION + 1}, "a newer release"),
        (lambda state: state | {"version": True}, "version: expected a whole number"),
        (lambda state: {key: state[key] for key in ("format", "version")}, "cut or altered"),
        (lambda state: edited(state, "victim", "vixen"), "cut or altered"),
        (lambda state: resealed(edited(state, "NodeInfo", "os.system")), "unknown type"),
        (lambda state: resealed(edited(state, '"serial"', '"cereal"')), "cannot read"),
    ],
)
def test_a_bad_snapshot_is_a_clear_error(damage, words):
    with pytest.raises(InputError, match=f"^snapshot: .*{words}"):
        Scheduler.restore(damage(caught_midway().snapshot()))


def built_in(registry):
    classes = registry._classes.items()
    return [name for name, cls in classes if cls.__module__.startswith("batchsched.")]


@pytest.mark.filterwarnings("ignore::batchsched.ConfigWarning")
def test_every_built_in_plugin_and_action_needs_no_config():
    tiers = [[{"name": name, "enableJobOrder": False}] for name in built_in(PLUGINS)]
    config = Config(actions=built_in(ACTIONS), tiers=tiers, nomination_timeout=30)

    assert restarted(Scheduler(Cluster(), config)).config == config


def test_a_plugin_that_is_not_registered_needs_the_config():
    @attrs.frozen
    class Mine(Plugin):
        pass

    scheduler = Scheduler(Cluster(), Config().with_plugin(Mine()))

    with pytest.raises(ConfigError, match=r"plugin 'Mine'.*config="):
        restarted(scheduler)
    assert restarted(scheduler, config=scheduler.config).config is scheduler.config
