"""What a scheduler keeps from one session to the next."""

from collections.abc import Hashable
from typing import Any

from batchsched.cluster import Cluster
from batchsched.framework.core.caches import Caches
from batchsched.framework.core.hooks import HookTable
from batchsched.framework.extension.config import Config


class Doubts:
    """What a scheduler has warned of, and the layout that it last looked at."""

    def __init__(self) -> None:
        self.raised: set[tuple[str, str]] = set()
        self.layout: tuple[int, bool] | None = None


class SchedulerState:
    def __init__(self, cluster: Cluster, config: Config):
        self.cluster = cluster
        self.config = config
        self.hooks = HookTable(config._tiers, [action for _, action in config._actions])
        self.caches = Caches(cluster._books, self.hooks)
        self.doubts = Doubts()
        self.store: dict[Hashable, Any] = {}
