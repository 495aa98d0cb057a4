"""An operator's questions: why does a job wait, who holds what, and what if something changed?"""

from batchsched.inspect.settling import Settlement, settle

__all__ = ["Settlement", "settle"]
