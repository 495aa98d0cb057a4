"""Checking what users pass to the simulator's functions."""

from typing import Any

from batchsched.errors import InputError
from batchsched.formats.traces import Workload
from batchsched.model.checked import conform


def checked(field: str, value: object, hint: Any) -> Any:
    """`value` as an instance of the annotation `hint`, or an error that names `field`."""
    try:
        return conform(value, hint)
    except InputError as error:
        advice = "; make one with read_workload, synthetic or Workload" * (hint is Workload)
        raise InputError(error.problem + advice, field=field) from None
