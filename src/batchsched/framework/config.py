"""Pickles written by 0.1.0 look for these classes here."""

from batchsched.framework.extension.config import Config
from batchsched.framework.extension.config import PluginEntry as Entry

__all__ = ["Config", "Entry"]
