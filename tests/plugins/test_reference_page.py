"""docs/plugins.md lists all that a configuration can name, and nothing else."""

import re
from pathlib import Path

import attrs
import pytest

from batchsched import Config
from batchsched.framework.api.arguments import keys_of
from batchsched.framework.extension.config import _FLAGS, _KEYS
from batchsched.framework.extension.presets import PRESETS
from batchsched.framework.extension.registry import ACTIONS, PLUGINS
from batchsched.plugins.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
BUILT_IN = {
    name: cls
    for registry in (ACTIONS, PLUGINS)
    for name, cls in registry._classes.items()
    if cls.__module__.startswith("batchsched.") and ".testing" not in cls.__module__
}


def sections(level):
    found = re.findall(rf"^{level} ([^\n]+)\n(.*?)(?=^#+ |\Z)", PAGE, re.M | re.S)
    return {name: text for title, text in found for name in title.split(", ")}


def rows(text, heading=r"[^|]*"):
    """The second cell for each name in the first, in the tables under that `heading`."""
    tables = re.findall(rf"^\| (?:{heading}) \|.*\n\|-.*\n((?:\|.*\n)+)", text, re.M)
    cells = [line.split("|") for table in tables for line in table.splitlines()]
    return {
        re.sub("<.*>", "", name): row[2].strip()
        for row in cells
        for name in re.findall("`([^`]+)`", row[1])
    }


def test_the_page_has_a_section_for_each_plugin_and_action():
    assert sections("###").keys() == BUILT_IN.keys()


@pytest.mark.parametrize("name", sorted(BUILT_IN))
def test_a_section_has_each_argument_with_its_default(name):
    cls, text = BUILT_IN[name], sections("###")[name]
    listed = rows(text, "Argument|Flag|Flag or argument")
    assert listed.keys() == keys_of(cls).keys()
    defaults = {field.alias: field.default for field in attrs.fields(cls)}
    for key, alias in keys_of(cls).items():
        default = defaults[alias]
        if isinstance(default, int | float | str) and default != "":
            assert listed[key].lower() == str(default).lower(), key
        elif isinstance(default, Settings):
            for field in attrs.fields(type(default)):
                assert f"`{field.metadata.get('key', field.name)}`" in text, key


def test_the_page_has_each_key_and_flag():
    assert rows(sections("#")["Plugins and actions"]).keys() == set(_KEYS)
    assert rows(sections("##")["Flags"]).keys() == _FLAGS


def test_the_page_has_each_preset_with_its_actions():
    actions = {name: ", ".join(Config.preset(name).actions) for name in PRESETS}
    assert rows(sections("##")["Presets"]) == actions
