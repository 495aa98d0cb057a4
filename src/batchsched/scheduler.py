"""The scheduler: a cluster, a configuration, and the cycles that they make."""

import math
import numbers
import time
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any

import batchsched.actions
import batchsched.plugins  # noqa: F401  (both register their names)
from batchsched.cluster import Cluster
from batchsched.cluster.copying import copy_cluster
from batchsched.errors import InputError, UsageError
from batchsched.framework.api.result import CycleResult
from batchsched.framework.explanation import Explanation, diagnose, explain
from batchsched.framework.explanation.names import not_found
from batchsched.framework.extension.config import Config
from batchsched.framework.extension.session import Session
from batchsched.framework.extension.state import SchedulerState
from batchsched.framework.queueing.requeue import Requeuer
from batchsched.framework.runtime import cycle


class Scheduler:
    """Decides for a cluster by a configuration; by Volcano's default one if none is given.

    Times are in seconds, from any origin that `created` and `started` share.
    """

    def __init__(self, cluster: Cluster, config: Config | None = None):
        if not isinstance(cluster, Cluster):
            raise InputError(f"expected a Cluster, got {cluster!r:.60}", field="cluster")
        if not isinstance(config, Config | None):
            problem = (
                f"expected a Config, from Config.preset or Config.from_dict, got {config!r:.60}"
            )
            raise InputError(problem, field="config")
        self._state = SchedulerState(cluster, config or Config())
        self._requeuer = Requeuer()

    @property
    def cluster(self) -> Cluster:
        """The books that it decides on."""
        return self._state.cluster

    @property
    def config(self) -> Config:
        """Its actions and plugins."""
        return self._state.config

    @property
    def store(self) -> Mapping[Hashable, Any]:
        """What plugins and actions keep in `Session.store`. Read-only, and always current."""
        return MappingProxyType(self._state.store)

    def run_cycle(self, now: float | None = None) -> CycleResult:
        """Run the actions once, at `now` or the wall clock. If a plugin raises, all is undone."""
        return cycle.run_cycle(self._state, self._requeuer, _time(now))

    def session(self, now: float | None = None) -> AbstractContextManager[Session]:
        """Decide by hand, as an action does. `Session.result` has the decisions afterwards."""
        return cycle.open_session(self._state, self._requeuer, _time(now))

    def explain(self, name: str) -> Explanation:
        """Why the task or job of this name waits, or where it is. Nothing is changed."""
        cluster = self.cluster
        subject = cluster.tasks.get(name) or cluster.jobs.get(name)
        if subject is None:
            raise not_found("task or job", str(name), [*cluster.jobs, *cluster.tasks])
        with self._dry_session() as session:
            return explain(session, subject)

    def reasons(self) -> dict[str, str]:
        """Why each waiting task that has no nomination waits, in one line, by the task's name."""
        with self._dry_session() as session:
            causes = [diagnose(session, job).items() for job in session._worklist.jobs]
        return dict(sorted((task.name, it.reason) for pairs in causes for task, it in pairs))

    def fork(self, config: Config | None = None) -> "Scheduler":
        """An independent copy with a cluster of its own, and another `config` if one is given."""
        if self.cluster._books.in_session:
            raise UsageError("cannot fork while a session is open")
        cluster, _ = copy_cluster(self.cluster)
        fork = Scheduler(cluster, config or self.config)
        fork._state.store.update(self._state.store)
        return fork

    def _dry_session(self) -> AbstractContextManager[Session]:
        return cycle.dry_session(self._state, _time(self.cluster._books.last_cycle))

    def __deepcopy__(self, memo: object) -> "Scheduler":
        return self.fork()

    def __repr__(self) -> str:
        return f"<Scheduler of {self.cluster!r} with {self.config!r}>"


def _time(now: float | None) -> float:
    if now is None:
        return time.time()
    if type(now) in (float, int) and abs(now) < 1e300:
        return float(now)
    if isinstance(now, bool) or not isinstance(now, numbers.Real) or not math.isfinite(now):
        raise InputError(f"expected a finite number of seconds, got {now!r:.60}", field="now")
    return float(now)
