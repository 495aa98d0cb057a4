"""Kubernetes and Volcano objects, from files, dicts or a watch, as values of the model."""

from batchsched.formats.config import read_config
from batchsched.formats.dump import Dump, from_objects, read
from batchsched.formats.times import parse_time
from batchsched.formats.translator import Translator

__all__ = ["Dump", "Translator", "from_objects", "parse_time", "read", "read_config"]
