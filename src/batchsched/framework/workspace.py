"""What a scheduler keeps from one session to the next."""

from collections.abc import Hashable
from typing import Any

from batchsched.cluster import Cluster
from batchsched.cluster.table import NodeTable
from batchsched.framework.config import Config
from batchsched.framework.eviction.holders import Holders
from batchsched.framework.policy import Policy
from batchsched.framework.ranking import Rankings
from batchsched.framework.shapes import Shapes


class Workspace:
    table: NodeTable | None = None
    shapes: Shapes
    rankings: Rankings
    holders: Holders | None

    def __init__(self, cluster: Cluster, config: Config):
        self.cluster = cluster
        self.config = config
        self.policy = Policy(config)
        self.store: dict[Hashable, Any] = {}

    def follow_nodes(self) -> NodeTable:
        """Start the caches afresh if any node's description has changed."""
        books = self.cluster._books
        if self.table is not books.table:
            self.shapes = Shapes(books, self.policy)
            self.rankings = Rankings(books)
            self.holders = None
        self.table = books.table
        return self.table
