"""Why a task or job is where it is. All of it is worked out on demand, in a dry session."""

from batchsched.framework.explanation.building import explain, replacements
from batchsched.framework.explanation.diagnosis import all_reasons
from batchsched.framework.explanation.values import Explanation, Gate

__all__ = ["Explanation", "Gate", "all_reasons", "explain", "replacements"]
