"""What the checks of guarantee 12 must remember from one cycle to the next."""

from batchsched import Bind, Cluster, Decision, JobInfo, JobPhase, TaskInfo
from batchsched.testing.checks import waste
from batchsched.testing.ledger import Ledger
from batchsched.testing.moves import Change, Refusal, Removal, Report
from batchsched.testing.scene import Scene, job_name

_REMEMBERED = 60
"""For how many seconds a scheduler must at least remember a refusal."""


class Memory:
    """Tell it of each change before the ledger.

    Attributes:
        last: The last cycle, if nothing has happened since.
        refused_jobs: Those that a refusal has ever set back.
    """

    def __init__(self, ledger: Ledger):
        self._ledger = ledger
        self.last: Scene | None = None
        self.refused_jobs: set[str] = set()
        self._refusing_nodes: dict[str, set[str]] = {}
        self._refused_at: dict[str, float] = {}
        self._completed: set[str] = set()
        self._now = 0.0

    def note(self, change: Change, refused: Decision | None) -> None:
        self.last = None
        if isinstance(change, Refusal):
            if refused is not None:
                self._note_refusal(refused)
            return
        if isinstance(change, Report):
            kind, name = type(change.info), change.info.name
        else:
            kind, name = change.kind, change.name
        if kind is JobInfo:
            self._completed.discard(name)
            self._refusing_nodes.pop(name, None)
        elif kind is TaskInfo and (entry := self._ledger.tasks.get(name)):
            self._refusing_nodes.pop(entry.job or "", None)
        if not isinstance(change, Removal) and isinstance(change.info, TaskInfo):
            self._completed.discard(job_name(change.info))

    def _note_refusal(self, decision: Decision) -> None:
        self.refused_jobs |= {decision.job, getattr(decision, "for_job", None) or decision.job}
        entry = self._ledger.tasks.get(decision.task)
        if isinstance(decision, Bind) and entry is not None and entry.bind is decision:
            self._refusing_nodes.setdefault(decision.job, set()).add(decision.node)
            self._refused_at[decision.job] = self._now

    def check(self, scene: Scene, cluster: Cluster) -> None:
        last, self._now = self.last, scene.now
        if last is not None and last.now == scene.now:
            waste.check_fresh_binds(scene, last)
        recent = {
            job: nodes
            for job, nodes in self._refusing_nodes.items()
            if scene.now < self._refused_at[job] + _REMEMBERED
        }
        waste.check_other_nodes(scene, recent)
        phases = {name: job.phase for name, job in cluster.jobs.items()}
        waste.check_completed(scene, self._completed, phases)
        self._completed = {
            name
            for name in scene.ledger.jobs
            if phases[name] is JobPhase.COMPLETED
            if all(entry.state in ("succeeded", "failed") for entry in scene.members[name])
        }
        self.last = scene
