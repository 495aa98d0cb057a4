"""From a policy's name to its configuration."""

from batchsched import Config
from batchsched.formats.traces import Workload

POLICIES = ("default",)


def config_for(policy: str | Config | None, workload: Workload) -> Config:
    if policy is None:
        return Config.from_dict(workload.config or {})
    return Config.preset(policy) if isinstance(policy, str) else policy
