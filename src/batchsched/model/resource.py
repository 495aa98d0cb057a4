"""The resources that the scheduler knows by name."""

from collections.abc import Mapping

from batchsched.model import resource_list
from batchsched.model.quantity import NATIVE_DOMAIN

CPU = "cpu"
MEMORY = "memory"
SLOTS = "pods"
"""Every task takes one. A node that does not list it holds any number of tasks."""

NOTHING = resource_list.Resource()


class Resource:
    """Only for pickles of 0.1.0, which look here for the class in `resource_list`."""

    @staticmethod
    def from_units(units: Mapping[str, int]) -> resource_list.Resource:
        """They count the resources of `kubernetes.io` in whole units, not in thousandths."""
        return resource_list.Resource.from_units(
            {name: n * 1000 if NATIVE_DOMAIN in name else n for name, n in units.items()}
        )
