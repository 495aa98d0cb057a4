"""docs/guarantees.md cites tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_each_guarantee_cites_tests_that_exist():
    page = (TESTS.parent / "docs" / "guarantees.md").read_text(encoding="utf-8")
    sections = re.split(r"^## \d+\. ", page, flags=re.MULTILINE)[1:]

    assert len(sections) >= 11
    for section in sections:
        cited = re.findall(r"`([\w/]+\.py)::(\w+)`", section)
        assert cited
        for file, name in cited:
            path = TESTS / file if "/" in file else TESTS / "core" / file
            assert f"def {name}(" in path.read_text(encoding="utf-8")
