import io
import json
import random
import sys

import pytest
import yaml

from batchsched.errors import ConfigError, MissingExtraError
from batchsched.formats import from_objects, read_config
from batchsched.formats.yaml_reader import load_yaml
from batchsched.formats.yaml_subset import BeyondSubsetError, load_subset
from tests.formats.manifests import config_map, node

TEXT = """\
---
actions: enqueue, allocate,
  backfill  # folded
tiers:
- plugins:
  # the first tier
  - name: 'gang'
    enablePreemptable: false
  - {name: overcommit, arguments: {overcommit-factor: 1.5, zones: [a, "b"]}}

-   plugins:
    - name: tdm
      arguments:
        tdm.revocable-zone.night: 10:00-21:00
        weight: 10
configurations:
"""
CONFIG = yaml.safe_load(TEXT)


@pytest.fixture(params=["pyyaml", "bare"])
def install(request, monkeypatch):
    if request.param == "bare":
        monkeypatch.setitem(sys.modules, "yaml", None)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        json.dumps(CONFIG),
        json.dumps(config_map(TEXT)),
        json.dumps([node(), config_map(TEXT)]),
    ],
    ids=["yaml", "json", "config-map", "dump"],
)
def test_read_config(install, text):
    assert read_config(io.BytesIO(text.encode("utf-16"))) == CONFIG


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(node()), "no ConfigMap with volcano-scheduler.conf"),
        ("- allocate\n", "expected a mapping"),
        ("a: 1\n---\na: 2\n", "found 2 documents"),
        (json.dumps(config_map("a: 1\na: 2\n")), "ConfigMap default/scheduler: .*line 2: .*twice"),
    ],
)
def test_errors(text, message):
    with pytest.raises(ConfigError, match=f"^input: .*{message}"):
        read_config(io.BytesIO(text.encode()))


def test_two_configurations_stop_only_those_who_ask_for_one():
    assert from_objects([config_map(TEXT), config_map(json.dumps(CONFIG), "b")]).config == CONFIG
    dump = from_objects([config_map(TEXT), config_map("actions: allocate", "b"), node()])
    assert len(dump.objects) == 1
    with pytest.raises(ConfigError, match="default/b: differs from the one in"):
        _ = dump.config


def test_yaml_beyond_the_subset_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[cli\]"'):
        read_config(io.BytesIO(b"actions: &a allocate\n"))


def test_the_subset_agrees_with_the_full_parser_or_declines():
    rng = random.Random(0)
    pieces = [*" \n:-#,[]{}'\"&*|>?!%\\a1", "  ", ": ", "- ", "\n  ", " #", "---", ""]
    accepted = 0
    for _ in range(3000):
        text = TEXT
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 3, 12]) :]
        try:
            document = load_subset(text)
        except BeyondSubsetError:
            continue
        accepted += 1
        assert [document] == load_yaml(text, typed=True), text
    assert accepted > 300
