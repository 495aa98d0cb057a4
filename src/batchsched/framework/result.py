"""Pickles written by 0.1.0 look for these classes here."""

from batchsched.framework.api.result import CycleResult, Overtaken

__all__ = ["CycleResult", "Overtaken"]
