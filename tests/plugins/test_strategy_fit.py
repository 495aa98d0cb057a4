import pytest

from batchsched import Cluster, Config, NodeInfo, Resource, Scheduler, TaskInfo
from batchsched.errors import ConfigError, ConfigWarning

GPU = "nvidia.com/gpu"
MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
HALF_USED = [
    NodeInfo("a-plain", Resource({"cpu": 8, GPU: 8})),
    NodeInfo("empty", Resource({"cpu": 16, GPU: 16})),
    NodeInfo("used", Resource({"cpu": 8, GPU: 8})),
    TaskInfo("resident", Resource({"cpu": 4, GPU: 4}), node="used"),
]


def config(name="resource-strategy-fit", **arguments):
    return Config(actions="allocate", tiers=[[{"name": name, "arguments": arguments}]])


def chosen(objects, task, **arguments):
    binds = Scheduler(Cluster([*objects, task]), config(**arguments)).run_cycle(now=0).binds
    return binds[0].node if binds else None


@pytest.mark.parametrize(
    ("resources", "node"),
    [
        ({GPU: MOST}, "used"),
        ({GPU: LEAST}, "empty"),
        ({GPU: MOST, "cpu": LEAST | {"weight": 2}}, "empty"),
        ({GPU: MOST | {"weight": 2}, "cpu": LEAST}, "used"),
        ({"nvidia.com/*": MOST, "nvidia*": LEAST}, "used"),
        ({"nvidia.com/*": MOST, GPU: LEAST}, "empty"),
        ({"amd.com/*": MOST}, "a-plain"),
    ],
)
def test_each_resource_has_its_own_strategy(resources, node):
    task = TaskInfo("new", Resource({"cpu": 1, GPU: 1}))

    assert chosen(HALF_USED, task, resources=resources) == node


@pytest.mark.parametrize(("weights", "node"), [('{"cpu": 2}', "used"), ("{cpu", "a-plain")])
def test_annotations_replace_the_strategies(weights, node):
    annotations = {
        "volcano.sh/resource-strategy-scoring-type": "MostAllocated",
        "volcano.sh/resource-strategy-weight": weights,
    }

    assert chosen(HALF_USED, TaskInfo("new", Resource(cpu=1))) == "empty"
    assert chosen(HALF_USED, TaskInfo("new", Resource(cpu=1), annotations=annotations)) == node


def test_sra_steers_tasks_off_nodes_with_scarce_resources():
    objects = [*HALF_USED, NodeInfo("without", Resource(cpu=2))]
    sra = {"enable": True, "resources": GPU, "weight": 10}

    assert chosen(objects, TaskInfo("new", Resource(cpu=1)), sra=sra) == "without"
    assert chosen(objects, TaskInfo("new", Resource(cpu=1)), sra=sra | {"enable": False}) == "empty"


@pytest.mark.parametrize(
    ("requests", "fits"),
    [
        ({"cpu": 2}, True),
        ({"cpu": 3}, False),
        ({"cpu": 9, GPU: 1}, True),
        ({"memory": "8G"}, True),
        ({"memory": "9G"}, False),
    ],
)
def test_proportional_keeps_cpu_and_memory_for_idle_gpus(requests, fits):
    node = NodeInfo("n", Resource({"cpu": 10, "memory": "10G", GPU: 2}))
    keep = {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 4}}

    assert bool(chosen([node], TaskInfo("new", Resource(requests)), proportional=keep)) is fits


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"resources": {"cpu": {"type": "MostAlocated"}}}, "did you mean 'MostAllocated'"),
        ({"resources": {"*": MOST}}, "a pattern is a prefix"),
        ({"sra": {"enabled": True}}, "sra.enabled: unknown argument; did you mean 'enable'"),
        ({"sra": {"weight": "high"}}, "sra.weight: expected a whole number"),
        ({"sra": 3}, "sra: expected"),
    ],
)
def test_a_mistake_in_nested_arguments_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        config(**arguments)


def test_plugins_that_need_a_live_cluster_load_with_a_warning():
    with pytest.warns(ConfigWarning, match=f"tasks that request {GPU}"):
        config("extender", **{"extender.predicateVerb": "fit", "extender.managedResources": [GPU]})
    with pytest.warns(ConfigWarning, match="Numatopology"):
        config("numa-aware", weight=10)
    with pytest.raises(ConfigError, match="did you mean 'urlPrefix'"):
        config("extender", **{"extender.urlPrefx": ""})
