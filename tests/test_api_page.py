"""docs/api.md lists every public name under its module, and no other."""

import importlib
import re
from pathlib import Path

import pytest

from tests.surface import PACKAGES

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("package", PACKAGES)
def test_the_first_column_lists_the_public_names(package):
    first_cells = re.findall(r"^\|([^|]*)\|", SECTIONS[package], re.MULTILINE)
    listed = re.findall(r"`(\w+)`", "".join(first_cells))

    assert set(listed) == set(importlib.import_module(package).__all__)
