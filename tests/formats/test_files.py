import codecs
import gzip
import io
import json
import re
import sys
import tracemalloc
from pathlib import Path

import pytest
import yaml

from batchsched.errors import InputError, MissingExtraError
from batchsched.formats import files, from_objects, limits, read
from batchsched.model import NodeInfo
from tests.formats.manifests import by_name, node, pod

YAML = Path(__file__).with_name("cluster.yaml").read_text(encoding="utf-8")
OBJECTS = list(yaml.safe_load_all(YAML))
JSON = json.dumps({"kind": "List", "items": OBJECTS}, indent=1, ensure_ascii=False)
CLEAN = from_objects(OBJECTS)


def read_bytes(data):
    return read(io.BytesIO(data.encode() if isinstance(data, str) else data))


def assert_clean(dump):
    assert (dump.objects, dump.config, dump.warnings) == (
        CLEAN.objects,
        CLEAN.config,
        CLEAN.warnings,
    )


def unquoted(text):
    for value in (
        "535.10",
        "2026-03-01",
        "true",
        "True",
        "16",
        "1.5",
        "1e9",
        "0",
        "2026-03-01T09:00:00Z",
    ):
        text = text.replace(f'"{value}"', value)
    return text


SAVED = {
    "utf-8": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "code-page": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "padded": lambda text: f"\n\n{text}\n\n\x1a".encode(),
    "twice": lambda text: f"{text}\n---\n\ufeff{text}".encode(),
}
WRITTEN = {
    "helm": "---\n# Source: a.yaml\n---\n"
    + YAML.replace("---\n", "---\n\n---\n{}\n---\n")
    + "---\n",
    "unquoted": unquoted(YAML),
    "exponent": YAML.replace("value: 1000", "value: 1e3"),
    "yes-no": YAML.replace("reclaimable: false", "reclaimable: No"),
    "nulls": YAML.replace("  taints:\n", "  unschedulable: ~\n  taints:\n    -\n"),
    "merge": YAML.replace("allocatable: {", "allocatable: &all {").replace(
        'capacity: {cpu: "16", memory: 64Gi,', "capacity: {<<: *all,"
    ),
    "json-lines": "\n".join(map(json.dumps, OBJECTS)),
    "json-array": json.dumps(OBJECTS),
    "json-documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "json-numbers": JSON.replace('"535.10"', "535.10").replace('"value": 1000', '"value": 1e3'),
    "json-trailing-comma": JSON[:-2] + ",\n}",
}


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("form", SAVED)
def test_however_a_file_was_saved(form, text):
    assert_clean(read_bytes(SAVED[form](text)))


@pytest.mark.parametrize("form", WRITTEN)
def test_however_a_file_was_written(form):
    assert WRITTEN[form] not in (YAML, JSON)
    assert_clean(read_bytes(WRITTEN[form]))


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", JSON), ("a.json", YAML), ("dump", YAML)], ids="abc"
)
def test_the_name_does_not_matter(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert_clean(read(str(tmp_path / name)))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(YAML.encode()))))
    assert_clean(read("-"))


def test_a_folder(tmp_path):
    for name in ("a.YML", "deep/b.json", ".git/c.json", "._d.yaml", "e.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(node(Path(name).stem)))
    (tmp_path / "f.yaml.gz").write_bytes(gzip.compress(json.dumps(node("f")).encode()))
    (tmp_path / "g.yaml").write_text("# nothing yet\n")
    assert list(by_name(NodeInfo, read(tmp_path))) == ["a", "b", "f"]


def test_one_object_twice_must_agree(tmp_path):
    for name, amount in (("a", "8"), ("same", "8000m"), ("other", "9")):
        (tmp_path / name).write_text(json.dumps(node(allocatable={"cpu": amount})))
    assert len(read(tmp_path / "a", tmp_path / "same").objects) == 1
    with pytest.raises(InputError, match=r"other: Node n: appears twice .*also in .*a\)"):
        read(tmp_path / "a", tmp_path / "other")


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
REFUSED = {
    "give kubectl `-o yaml`": "NAME   READY   STATUS\nweb-0  1/1     Running\n",
    "is a `---` missing above": YAML.replace("---\n", ""),
    "line 2: not valid YAML: .* indent with spaces": "metadata:\n\tname: x\n",
    "render": "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
    "Markdown fence": f"```yaml\n{YAML}```\n",
    "non-breaking": YAML.replace("kind: ", "kind:\xa0"),
    "begins with a comment": f"// saved\n{JSON}",
    "incomplete": JSON[:500],
    "line 1, column 16: not valid JSON": '{"kind": "Pod" "a": 1}',
    "incomplete gzip": gzip.compress(YAML.encode())[:-30],
    "cut short": YAML.encode("utf-16")[:-1],
    "packed with zip": b"PK\x03\x04",
    "binary": b"\x7fELF\x02\x01\x01\x00",
    "write '64Gi'": YAML.replace("64Gi", "64GB"),
    "document 2: kind: is missing": "kind: Service\n---\nreplicas: 3\n",
    "a list's kind ends in 'List'": JSON.replace('"List"', '"list"'),
    "no finished anchor": "a: &a [*a]\n",
    "aliases expand to more": ALIASES,
    "aliases expand": f"a: &a {'x' * 10**6}\nb: [{'*a,' * 200}]",
    "nested deeper": "a: " + "[" * 201 + "]" * 201,
    "is nested deeper": '{"a":' * 500_000,
    "thousands of digits": '{"a": ' + "9" * 5000 + "}",
    "unpacks to more": gzip.compress(b" " * (limits.PACKING_GRACE + 1)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, message):
    data = REFUSED[message]
    path = tmp_path / "dump"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(InputError) as caught:
        read(path)
    assert caught.value.source == str(path)
    assert re.search(message, str(caught.value).removeprefix(str(path)))


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    (tmp_path / "big").write_text(JSON, encoding="utf-8")
    for source in (tmp_path / "big", io.BytesIO(JSON.encode())):
        with pytest.raises(InputError, match="larger than the limit of 100 bytes"):
            read(source)


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match=r"absent\\x1b: "):
        read(tmp_path / "absent\x1b")
    with pytest.raises(InputError, match="folder holds no"):
        read(tmp_path)
    with pytest.raises(InputError, match="input: is empty"):
        read_bytes(b"\n")


def test_without_pyyaml_json_works_and_yaml_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert_clean(read_bytes(JSON))
    assert read_bytes(JSON).config["tiers"] == [
        {"plugins": [{"name": "gang", "enablePreemptable": False}]}
    ]
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[cli\]"'):
        read_bytes(YAML)


@pytest.mark.parametrize("form", ["list", "json-lines", "json-array"])
def test_a_large_file_is_packed_and_reads_the_same(monkeypatch, form):
    monkeypatch.setattr(files, "_PACK_ABOVE", 0)
    text = WRITTEN.get(form, JSON)
    assert "Packed" in repr(files.documents(text, ""))
    assert_clean(read_bytes(text))


def test_packing_halves_the_memory_that_parsing_takes(monkeypatch):
    pods = [pod(f"p{i}", {"uid": str(i)}, {"phase": "Running"}, nodeName="n") for i in range(1000)]
    data = json.dumps({"kind": "List", "items": pods}).encode()

    def held(limit):
        monkeypatch.setattr(files, "_PACK_ABOVE", limit)
        tracemalloc.start()
        try:
            files.documents(data.decode(), "")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert held(0) < held(len(data)) / 2
