"""The scheduler: a cluster, a configuration, and the cycles that they make."""

import copy
import math
import numbers
import time
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any

import batchsched.actions
import batchsched.plugins  # noqa: F401  (both register their names)
from batchsched.cluster import Cluster, Job, Task, events
from batchsched.errors import InputError, UsageError
from batchsched.framework.api.result import CycleResult
from batchsched.framework.explanation import Explanation, all_reasons, explain, replacements
from batchsched.framework.explanation.line import PlaceInLine, whole_line
from batchsched.framework.explanation.names import not_found
from batchsched.framework.extension.config import Config
from batchsched.framework.extension.session import Session
from batchsched.framework.extension.state import SchedulerState
from batchsched.framework.queueing.requeue import Requeuer
from batchsched.framework.runtime import cycle, snapshot


class Scheduler:
    """Decides for a cluster by a configuration; by Volcano's default one if none is given.

    Times are in seconds, from any origin that `created` and `started` share.
    """

    def __init__(self, cluster: Cluster, config: Config | None = None):
        if not isinstance(cluster, Cluster):
            raise InputError(f"expected a Cluster, got {cluster!r:.60}", field="cluster")
        if config is not None:
            _check_config(config)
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
        """Run the actions once, at `now` or the wall clock. Any exception undoes it all."""
        return cycle.run_cycle(self._state, self._requeuer, _time(now))

    def session(self, now: float | None = None) -> AbstractContextManager[Session]:
        """Decide by hand, as an action does. `Session.result` has the decisions afterwards."""
        return cycle.open_session(self._state, self._requeuer, _time(now))

    def wake(self, name: str | None = None) -> None:
        """Have the next cycle try this job or task again, as something outside has changed.

        Without a name it tries all jobs, and forgets every answer of a plugin that it has cached.
        """
        if name is not None:
            self._find(name)
        if self.cluster._books.in_session:
            self.cluster.inbox.wake(name)
        else:
            events.wake(self.cluster._books, name)

    def reconfigure(self, config: Config) -> None:
        """Decide by another configuration from now on. Decisions and the store carry over."""
        _check_config(config)
        books = self.cluster._books
        if books.in_session:
            raise UsageError("cannot reconfigure while a session is open")
        state = SchedulerState(self.cluster, config)
        state.store = self._state.store
        books.forget_caches()
        books.tallies.clear()  # those of the plugins that stay are counted again when read
        self._state = state

    def explain(self, name: str) -> Explanation:
        """Why the task or job of this name waits, or where it is. Nothing is changed."""
        subject = self._find(name)
        with self._dry_session() as session:
            return explain(session, subject)

    def reasons(self) -> dict[str, str]:
        """Why each waiting task that has no nomination waits, in one line, by the task's name."""
        with self._dry_session() as session:
            return replacements(session) | all_reasons(session, session._worklist.jobs)

    def line(self) -> list[PlaceInLine]:
        """All waiting jobs in the order of their turns, if each started when its turn came."""
        with self._dry_session() as session:
            return whole_line(session)

    def fork(self, config: Config | None = None) -> "Scheduler":
        """An independent copy with a cluster of its own, and another `config` if one is given."""
        return Scheduler._resume(copy.deepcopy(self.cluster), config or self.config, self.store)

    def snapshot(self) -> dict[str, Any]:
        """All that it knows, as plain JSON values that every later release can `restore`."""
        return snapshot.write(self._state)

    @staticmethod
    def restore(state: Mapping[str, Any], *, config: Config | None = None) -> "Scheduler":
        """A scheduler, with a cluster of its own, that goes on where a `snapshot` left off.

        `config` replaces the snapshot's. It is needed if a plugin or action was not registered.
        """
        if config is not None:
            _check_config(config)
        return Scheduler._resume(*snapshot.read(state, config))

    @staticmethod
    def _resume(cluster: Cluster, config: Config, store: Mapping[Hashable, Any]) -> "Scheduler":
        """All else that a scheduler holds is a cache."""
        scheduler = Scheduler(cluster, config)
        scheduler._state.store.update(store)
        return scheduler

    def _find(self, name: str) -> Task | Job:
        cluster = self.cluster
        subject = cluster.tasks.get(name) or cluster.jobs.get(name)
        if subject is None:
            raise not_found("task or job", str(name), [*cluster.jobs, *cluster.tasks])
        return subject

    def _dry_session(self) -> AbstractContextManager[Session]:
        return cycle.dry_session(self._state, _time(self.cluster._books.last_cycle))

    def __reduce__(self) -> tuple[Any, ...]:
        return Scheduler._resume, (self.cluster, self.config, self._state.store)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Scheduler":
        return Scheduler._resume(copy.deepcopy(self.cluster, memo), self.config, self.store)

    def __repr__(self) -> str:
        return f"<Scheduler of {self.cluster!r} with {self.config!r}>"


def _check_config(config: object) -> None:
    if not isinstance(config, Config):
        problem = f"expected a Config, from Config.preset or Config.from_dict, got {config!r:.60}"
        raise InputError(problem, field="config")


def _time(now: float | None) -> float:
    if now is None:
        return time.time()
    if type(now) in (float, int) and abs(now) < 1e300:
        return float(now)
    if isinstance(now, bool) or not isinstance(now, numbers.Real) or not math.isfinite(now):
        raise InputError(f"expected a finite number of seconds, got {now!r:.60}", field="now")
    return float(now)
