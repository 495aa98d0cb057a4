"""Pickles written by 0.1.0 look for these classes here."""

from batchsched.framework.api.values import Domain, Refusal, VictimUnit

__all__ = ["Domain", "Refusal", "VictimUnit"]
