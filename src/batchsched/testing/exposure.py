"""Which nominees the host or the clock has given any cause to lose their room."""

from collections.abc import Collection

import attrs

from batchsched import JobInfo, TaskInfo
from batchsched.testing.ledger import Ledger
from batchsched.testing.moves import Change, Removal, Report
from batchsched.testing.scene import Scene, job_name


class Exposure:
    """Tell it of each change before the ledger, and of each cycle once that is checked."""

    def __init__(self, ledger: Ledger):
        self._ledger = ledger
        self._nominated_at: dict[str, float] = {}
        self._contested: set[str | None] = set()
        """The queues that have had new work since the last cycle. None is for any other change."""

    def note(self, change: Change) -> None:
        if not self._is_harmless(change):
            self._contested.add(None)

    def note_cycle(self, scene: Scene) -> None:
        since = self._nominated_at
        self._nominated_at = {
            name: since.get(name, scene.now) if name in scene.promised else scene.now
            for name in scene.nominees
        }
        self._contested = {None} if scene.raced else set()

    def note_session(self, nominees: Collection[str], now: float) -> None:
        self._contested.add(None)
        self._nominated_at = {name: self._nominated_at.get(name, now) for name in nominees}

    def safe_nominees(self, scene: Scene) -> list[str]:
        """Those whose nomination neither the host nor the clock gave any cause to end."""
        timeout = scene.promises.config.nomination_timeout
        lapsed = any(scene.now >= since + timeout for since in self._nominated_at.values())
        if None in self._contested or lapsed or not scene.promises.steady:
            return []
        # One that a report has brought back in this cycle had not been reviewed yet.
        tasks = [scene.before[name].info for name in scene.promised if name in self._nominated_at]
        exposed = {job_name(task) for task in tasks if task.constraints}
        for task in tasks if "proportion" in scene.promises.plugins else ():
            if self._contested - {scene.job(job_name(task)).queue}:
                exposed.add(job_name(task))  # its queue's share may have shrunk
        return [task.name for task in tasks if job_name(task) not in exposed]

    def _is_harmless(self, change: Change) -> bool:
        """Whether the change gives no cause to end a nomination. New work is noted by queue."""
        if isinstance(change, Removal) and change.kind is TaskInfo:
            entry = self._ledger.tasks.get(change.name)
            return entry is None or entry.state == "leaving"
        if not isinstance(change, Report):
            return False
        info = change.info
        known = self._ledger.find(type(info), info.name)
        if known is not None:
            entry = self._ledger.tasks.get(info.name)
            if isinstance(info, TaskInfo) and entry and entry.node:
                return info == attrs.evolve(entry.info, node=entry.node, cards=entry.cards)
            return known == info
        if isinstance(info, JobInfo):
            self._contested.add(info.queue)
            return all(entry.job != info.name for entry in self._ledger.tasks.values())
        if isinstance(info, TaskInfo) and info.node is None and info.nominated_node is None:
            job = self._ledger.jobs.get(info.job or "")
            self._contested.add(job.queue if job else info.queue)
            return True
        return False
