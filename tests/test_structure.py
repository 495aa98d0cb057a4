"""The package keeps its shape: small circles of imports, and a session that keeps to itself."""

import ast
import re
from pathlib import Path

import batchsched

ROOT = Path(batchsched.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    """Imports for type checking and inside functions count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in SOURCES else node.module


def test_no_circle_of_imports_has_more_than_eight_files():
    direct = {name: set(imported_by(path)) & SOURCES.keys() for name, path in SOURCES.items()}
    reach = {}
    for name in direct:
        seen, frontier = set(), {name}
        while frontier:
            frontier = set().union(*(direct[module] for module in frontier)) - seen
            seen |= frontier
        reach[name] = seen

    circles = [sorted(other for other in reach[name] if name in reach[other]) for name in reach]

    largest = max(circles, key=len)
    assert len(largest) <= 8, largest


def test_at_most_six_private_members_of_the_session_are_used_outside_it():
    texts = [path.read_text(encoding="utf-8") for path in SOURCES.values()]

    used = {name for text in texts for name in re.findall(r"session\.(_[a-z]\w*)", text)}

    assert 0 < len(used) <= 6, used
