"""Guarantee 10 for configurations: nothing unknown is passed over."""

import pickle
import sys

import attrs
import pytest

from batchsched import Cluster, Config, ConfigError, ConfigWarning, InputError, Scheduler
from batchsched.framework import Action, Plugin, argument, register_action, register_plugin
from tests.core.scenes import gang, node, scene, task, where


def tier(*plugins):
    return {"tiers": [{"plugins": list(plugins)}]}


def given(name, **arguments):
    return tier({"name": name, "arguments": arguments})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"action": "allocate"}, "'action'.*did you mean 'actions'"),
        ({"actions": "enqueue, alocate"}, "'alocate'.*did you mean 'allocate'"),
        ({"actions": "enqueue,,allocate"}, "empty"),
        ({"actions": 3}, "actions: expected a list"),
        ({"tiers": {"plugins": []}}, "tiers: expected a list"),
        ({"tiers": [{"plugin": []}]}, r"tiers\[0\].*did you mean 'plugins'"),
        (tier("gangs"), "'gangs'.*did you mean 'gang'"),
        (tier("gang", 7), r"tiers\[0\].plugins\[1\]"),
        (tier({"enableJobOrder": True}), r"plugins\[0\].name"),
        (tier({"name": "gang", "enabledPreemptable": False}), "did you mean 'enablePreemptable'"),
        (tier({"name": "gang", "enableJobOrder": "maybe"}), "enableJobOrder"),
        (
            given("binpack", **{"binpack.wieght": 2}),
            "binpack.wieght.*did you mean 'binpack.weight'",
        ),
        (given("binpack", **{"binpack.weight": "heavy"}), "'binpack'.*binpack.weight.*heavy"),
        (given("priority", weight=1), "'priority'.*takes none"),
        ({"configurations": [{"name": "allocat"}]}, "did you mean 'allocate'"),
        ({"configurations": [{"name": "allocate", "arguments": {"x": 1}}]}, "'allocate'.*x"),
        ({"nominationTimeout": 0}, "nominationTimeout"),
        ({"nominationTimeout": "soon"}, "nominationTimeout"),
        (tier({"name": "drf", "enableHierarchy": True}, "proportion"), "cannot share a tier"),
        (["allocate"], "expected a mapping"),
    ],
)
def test_a_faulty_configuration_names_the_place_and_the_nearest_name(content, words):
    with pytest.raises(ConfigError, match=words):
        Config.from_dict(content)


@pytest.mark.parametrize(
    ("actions", "plugins", "words"),
    [
        ("preempt", ["gang", "conformance"], "preempt will evict nobody"),
        ("preempt", [{"name": "priority", "enablePreemptable": False}], "enablePreemptable"),
        ("reclaim", ["priority", "gang"], "reclaim will evict nobody"),
        ("gangreclaim", ["proportion"], "starving"),
        ("allocate", ["proportion", "capacity"], "keep one"),
    ],
)
def test_a_configuration_that_cannot_do_what_it_asks_warns(actions, plugins, words):
    with pytest.warns(ConfigWarning, match=words):
        Config(actions=actions, tiers=[plugins])


def test_the_default_is_volcanos():
    shipped = {
        "actions": "enqueue, allocate, backfill",
        "tiers": [
            {"plugins": ["priority", {"name": "gang", "enablePreemptable": False}, "conformance"]},
            {
                "plugins": [
                    *("overcommit", {"name": "drf", "enablePreemptable": "false"}),
                    *("predicates", "proportion", "nodeorder", "binpack"),
                ]
            },
        ],
    }

    assert Config.from_dict(shipped) == Config() == Config.preset("default")
    assert Config() != Config().with_plugin("gang")


@pytest.mark.parametrize("name", ["default", "preemptive", "gpu-packing", "easy", "fcfs"])
def test_a_preset_schedules_after_a_round_trip_through_pickle(name):
    config = pickle.loads(pickle.dumps(Config.preset(name)))

    assert len({config, Config.preset(name)}) == 1
    assert len(scene(node("n1", 2), gang("g", 2), config=config)[1].run_cycle(now=0).binds) == 2


def test_unknown_presets_and_wrong_types_are_errors():
    with pytest.raises(ConfigError, match="did you mean 'preemptive'"):
        Config.preset("pre-emptive")
    with pytest.raises(InputError, match=r"Config\.from_dict"):
        Scheduler(Cluster(), {"actions": "allocate"})
    with pytest.raises(InputError, match="Cluster"):
        Scheduler([node("n1", 1)])


@pytest.mark.parametrize(
    ("plugin", "bound"),
    [
        ("gang", {"b"}),
        ({"name": "gang", "enableJobReady": False}, {"b", "g-0"}),
        ({"name": "priority", "enableJobOrder": False}, {"a"}),
    ],
)
def test_flags_switch_hooks_off(plugin, bound):
    waiting = [task("a", 2), task("b", 2, priority=2), *gang("g", 4, priority=1)]
    _, scheduler = scene(node("n1", 3), waiting, config=Config().with_plugin(plugin))

    assert set(where(scheduler.run_cycle(now=0).binds)) == bound


@register_plugin("test-knobs")
@attrs.frozen(kw_only=True)
class Knobs(Plugin):
    level: int = argument("knobs.level", 1, validator=attrs.validators.ge(0))
    strict: bool = False


def test_a_users_arguments_are_converted_and_validated():
    config = Config.from_dict(given("test-knobs", **{"knobs.level": 3, "strict": "true"}))
    assert config.plugins == {"test-knobs": Knobs(level=3, strict=True)}
    assert config == Config(tiers=[[Knobs(level=3, strict=True)]])

    with pytest.raises(ConfigError, match=r"test-knobs.*level"):
        Config.from_dict(given("test-knobs", **{"knobs.level": -1}))


@pytest.mark.parametrize(
    ("method", "hook"),
    [("filter", "filters"), ("scorer", "scorers"), ("jobkey", "job_key"), ("protect", "protects")],
)
def test_a_misspelt_hook_fails_at_registration_or_in_a_config(method, hook):
    misspelt = type("Misspelt", (Plugin,), {method: lambda self, *arguments: ()})

    with pytest.raises(ConfigError, match=f"{method}.*did you mean '{hook}'"):
        register_plugin("test-misspelt")(misspelt)
    with pytest.raises(ConfigError, match=f"did you mean '{hook}'"):
        Config().with_plugin(misspelt())
    with pytest.raises(ConfigError, match="unknown plugin"):
        Config().with_plugin("test-misspelt")


@pytest.mark.parametrize(
    ("register", "cls", "words"),
    [
        (register_plugin("gang"), Knobs, "taken"),
        (register_plugin("test-other"), dict, "not a subclass of Plugin"),
        (register_action("test-other"), Knobs, "not a subclass of Action"),
        (register_action("test-other"), type("Idle", (Action,), {}), "run"),
    ],
)
def test_the_registries_refuse(register, cls, words):
    with pytest.raises(ConfigError, match=words):
        register(cls)


def test_plugins_and_actions_are_found_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme_rules.py").write_text(
        "from batchsched.framework import Action, Plugin\n"
        "class Veto(Plugin):\n"
        "    def blocks(self, session, job): return 'vetoed'\n"
        "class Rest(Action):\n"
        "    def run(self, session): pass\n"
    )
    metadata = tmp_path / "acme_rules-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-rules\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[batchsched.plugins]\nacme-veto = acme_rules:Veto\nacme-broken = acme_rules:Gone\n"
        "[batchsched.actions]\nacme-rest = acme_rules:Rest\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(ConfigError, match="did you mean 'acme-veto'"):
        Config(tiers=[["acme-vetoo"]])
    assert "acme_rules" not in sys.modules
    with pytest.raises(ConfigError, match=r"acme-broken.*failed to load"):
        Config(tiers=[["acme-broken"]])

    config = Config(actions="allocate, acme-rest", tiers=[["acme-veto"]])
    _, scheduler = scene(node("n1", 1), task("t"), config=config)
    assert not scheduler.run_cycle(now=0).binds
    assert "vetoed" in scheduler.explain("t").reason
