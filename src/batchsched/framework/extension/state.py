"""What a scheduler keeps from one session to the next."""

from collections.abc import Hashable
from typing import Any

from batchsched.cluster import Cluster
from batchsched.framework.core.caches import Caches
from batchsched.framework.core.hooks import HookTable
from batchsched.framework.extension.config import Config


class SchedulerState:
    def __init__(self, cluster: Cluster, config: Config):
        self.cluster = cluster
        self.config = config
        self.hooks = HookTable(config._tiers, [action for _, action in config._actions])
        self.caches = Caches(cluster._books, self.hooks)
        self.store: dict[Hashable, Any] = {}
