"""The Python blocks of each page run, in order, as one program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda it: it.name,
)
def test_the_examples_of_a_page_run(page, tmp_path):
    program = tmp_path / "page.py"
    program.write_text("\n\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")

    run = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
