"""Pickles written by 0.1.0 look for these classes here."""

from batchsched.framework.api.rules import Reads, _FunctionFilter, _FunctionScorer

__all__ = ["Reads", "_FunctionFilter", "_FunctionScorer"]
