"""What reaches a terminal or a pipe."""

import io
import os
import subprocess
import sys
import threading
from importlib.metadata import version

import pytest

from batchsched.cli import output

HOSTILE = "\x1b[2J[bold]name[/bold]"


class Terminal(io.StringIO):
    encoding = "utf-8"

    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.written.set()
        return super().write(text)


@pytest.fixture
def attach(monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")

    def attach(stream):
        monkeypatch.setattr(sys, stream, terminal := Terminal())
        return terminal

    return attach


def test_a_terminal_gets_colour_unless_asked_not_to(attach, monkeypatch):
    terminal = attach("stdout")
    output.say(output.Styled("waits", "red"))
    assert "\x1b[31m" in terminal.getvalue()

    monkeypatch.setenv("NO_COLOR", "1")
    terminal = attach("stdout")
    output.say(output.Styled("waits", "bold red"))
    assert terminal.getvalue() == "waits\n"


def test_a_terminal_wraps_text_at_its_indent_and_keeps_names_in_tables_whole(attach, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    terminal = attach("stdout")

    output.say("word " * 7, indent=2)
    output.say()
    output.table([["a-name-" * 6, "n1"]])

    wrapped = ["  word word word word word", "  word word", "", "a-name-" * 6 + "  n1"]
    assert terminal.getvalue().splitlines() == wrapped


@pytest.mark.parametrize("has_rich", [True, False])
def test_names_stay_text(attach, monkeypatch, has_rich):
    if not has_rich:
        monkeypatch.setitem(sys.modules, "rich.console", None)
    terminal, errors = attach("stdout"), attach("stderr")

    output.say(HOSTILE)
    output.table([[HOSTILE, "x"]])
    output.warn(HOSTILE)

    shown = terminal.getvalue() + errors.getvalue()
    assert shown.count(r"\x1b[2J[bold]name[/bold]") == 3
    assert "\x1b" not in shown


def test_progress_shows_on_a_terminal_and_is_then_erased(attach, monkeypatch):
    monkeypatch.setattr(output, "_PATIENCE", 0)
    terminal = attach("stderr")

    with output.progress("Reading"):
        terminal.written.wait(30)

    assert terminal.getvalue().startswith("\rReading...")
    assert terminal.getvalue().endswith(" \r")


def test_a_closed_pipe_is_met_with_silence():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "batchsched", "demo"]
    with os.fdopen(writing, "wb") as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)

    assert (done.returncode, done.stderr) == (0, b"")


def test_the_bare_install_reads_json_and_says_what_yaml_needs(run, tmp_path):
    (tmp_path / "node.json").write_text('{"kind": "Node", "metadata": {"name": "n1"}}')
    script = (
        "import sys; sys.modules.update(yaml=None, rich=None); from batchsched.cli import main;"
        "print(main(['nodes', sys.argv[1]]), main(['nodes', 'cluster.yaml']))"
    )
    command = [sys.executable, "-c", script, tmp_path / "node.json"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert done.stdout.endswith("0 2\n")
    assert 'pip install ".[cli]"' in done.stderr


def test_version(run):
    assert run("--version").out == f"batchsched {version('batchsched')}\n"
