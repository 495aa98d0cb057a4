"""The scheduler's configuration, from its own file or from a ConfigMap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from batchsched.errors import ConfigError, InputError, MissingExtraError
from batchsched.formats.fields import Fields, describe
from batchsched.formats.files import Source, documents, open_sources
from batchsched.formats.kinds import Origin, kind_of, name_of, unwrap
from batchsched.formats.yaml_subset import BeyondSubsetError, load_subset

CONFIG_KEY = "volcano-scheduler.conf"


class ConfigText(NamedTuple):
    """The text in a ConfigMap, the file that held that, and its name."""

    text: str
    source: str
    name: str

    def parse(self) -> dict[str, Any]:
        subject = f"ConfigMap {self.name}"
        try:
            return _only_mapping(_parse(self.text, subject))
        except InputError as error:
            field = f"data.{CONFIG_KEY}{', ' * bool(error.field)}{error.field}"
            problem = ConfigError(error.problem, field=field)
            raise Origin(self.source).locate(problem, subject) from None


def read_config(source: Source) -> dict[str, Any]:
    """Read a scheduler configuration for `Config.from_dict`, from a path, an open file or `"-"`.

    The file is Volcano's `volcano-scheduler.conf` itself, or has the ConfigMap among its objects.
    """
    name = ""
    try:
        parsed = []
        texts = []
        for name, text in open_sources([source]):
            found = _parse(text, name)
            parsed += found
            texts += [config for document in found for config in _config_maps(document, name)]
        if (config := choose_config(texts)) is not None:
            return config
        if any(_holds_objects(document) for document in parsed):
            raise InputError(f"holds Kubernetes objects, but no ConfigMap with {CONFIG_KEY}")
        return _only_mapping(parsed)
    except InputError as error:
        problem = ConfigError(error.problem, field=error.field)
        raise Origin(error.source or name).locate(problem, error.subject) from None


def choose_config(texts: Sequence[ConfigText]) -> dict[str, Any] | None:
    configs = [text.parse() for text in texts]
    for text, config in zip(texts, configs, strict=True):
        if config != configs[0]:
            problem = f"differs from the one in ConfigMap {texts[0].name}; say which to use"
            raise ConfigError(problem, source=text.source, subject=f"ConfigMap {text.name}")
    return configs[0] if configs else None


def _parse(text: str, source: str) -> list[Any]:
    try:
        found = documents(text, source, typed=True)
    except MissingExtraError as missing:
        try:
            found = [load_subset(text)]
        except BeyondSubsetError:
            raise missing from None
    return [document for document in found if document is not None]


def _only_mapping(found: list[Any]) -> dict[str, Any]:
    if len(found) != 1:
        raise InputError(f"expected one configuration, found {len(found)} documents")
    if not isinstance(found[0], dict):
        raise InputError(f"expected a mapping with actions and tiers, got {describe(found[0])}")
    return found[0]


def _holds_objects(document: object) -> bool:
    if isinstance(document, list):
        return any(isinstance(item, dict) and "kind" in item for item in document)
    return isinstance(document, dict) and ("kind" in document or "items" in document)


def _config_maps(document: object, source: str) -> list[ConfigText]:
    texts = []
    for raw, implied, _ in unwrap(document) if _holds_objects(document) else ():
        item = Fields(raw)
        if kind_of(item, implied) == ("ConfigMap", True) and item.child("data").has(CONFIG_KEY):
            text = item.table("data", free=True)[CONFIG_KEY]
            texts.append(ConfigText(text, source, name_of("ConfigMap", item)))
    return texts
