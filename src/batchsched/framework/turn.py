"""A job's turn: which of its tasks to place, and in which domain. The placer finds the nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.status import PENDING
from batchsched.framework.order import subgroup_key, task_key
from batchsched.framework.placing import Placer
from batchsched.framework.policy import blame
from batchsched.framework.terms import Domain

if TYPE_CHECKING:
    from batchsched.framework.session import Session

Attempt = Callable[[Domain | None], bool]


def in_order(session: "Session", job: Job, tasks: Iterable[Task]) -> list[Task]:
    """The pending ones among `tasks`, subgroup by subgroup."""
    ordered = [task for task in tasks if task.status is PENDING]
    if len(ordered) > 1:
        ordered.sort(key=lambda task: task_key(session, task))
        if job._subgroups:
            groups = sorted(job._subgroups.values(), key=lambda it: subgroup_key(session, it))
            rank: dict[Subgroup | None, int] = {group: i for i, group in enumerate(groups)}
            ordered.sort(key=lambda task: rank.get(task.subgroup, len(rank)))
    return ordered


def tiers_of_domains(
    session: "Session", job: Job, group: Subgroup | None, within: Domain | None
) -> Iterator[Sequence[Domain | None]]:
    if (job.info if group is None else group.policy).topology is not None:
        for entry in session._policy.domains:
            try:
                tiers = entry.plugin.domains(session, job, group, within)
                if tiers is not None:
                    yield from tiers
                    return
            except Exception as error:
                raise blame(entry.name, "domains", error)  # noqa: B904
    yield [within]


class Turn:
    """Each method either succeeds, or leaves the books as it found them."""

    def __init__(self, session: "Session", job: Job, placer: Placer):
        self._session = session
        self._journal = session._journal
        self._job = job
        self._placer = placer
        self._whole = session._starts_whole(job)
        self._score = 0.0

    def start(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        """Place as many of these pending tasks, in order, as the job's minimums need."""
        tasks = _best_effort_in_time(tasks, self._job.info.min_available - self._job.counts.placed)
        return self._in_domains(None, within, lambda domain: self._fill(tasks, domain))

    def grow(self, task: Task, within: Domain | None) -> bool:
        """Place one more task, with as many others as its subgroup needs."""
        if self._job.info.topology is None:
            return self._step(task, within, 0)
        return self._in_domains(None, within, lambda domain: self._step(task, domain, 0))

    def _fill(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        job = self._job
        counts, minimum = job.counts, job.info.min_available
        if job.info.subgroups and not self._start_needed_subgroups(tasks, within):
            return False
        for position, task in enumerate(tasks):
            short = job.short_roles("placed") if job.role_minimums else None
            missing = minimum - counts.placed
            if missing <= 0 and not short:
                return True
            if missing > len(tasks) - position:
                return False
            needed = not short or task.info.role in short or missing > sum(short.values())
            if needed and task.status is PENDING:
                self._step(task, within, missing - 1)
        return job.reaches_minimum("placed")

    def _start_needed_subgroups(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        short = self._job.short_subgroups("placed")
        for group, task in {task.subgroup: task for task in tasks}.items():
            if group is None or group.counts.placed >= group.policy.size:
                continue
            if short.get(group.policy.name) and self._step(task, within, 0):
                short[group.policy.name] -= 1
        return not any(short.values())

    def _step(self, task: Task, within: Domain | None, more: int) -> bool:
        group = task.subgroup
        if group is None:
            return self._placer.put(task, within, max(more, 0))
        size = max(group.counts.placed + 1, group.policy.size if self._whole else 0)
        several = self._whole and group.counts.placed < group.policy.size
        tasks = in_order(self._session, self._job, group._tasks.values()) if several else [task]

        def fill(domain: Domain | None) -> bool:
            for position, member in enumerate(tasks):
                missing = size - group.counts.placed
                if not 0 < missing <= len(tasks) - position:
                    break
                self._placer.put(member, domain, missing - 1)
            return group.counts.placed >= size

        return self._in_domains(group, within, fill)

    def _in_domains(self, group: Subgroup | None, within: Domain | None, attempt: Attempt) -> bool:
        """Make `attempt` in the best domain of the lowest tier in which it can succeed."""
        job, mark, score = self._job, self._journal.mark(), self._score
        by_score = group is None and any(it.topology for it in job.info.subgroups)
        for tier in tiers_of_domains(self._session, job, group, within):
            if len(tier) > 1 and (by_score or self._placer.compares_domains):
                tier = self._best_of(tier, attempt)
            for domain in tier:
                if attempt(domain):
                    self._score += domain.score if group and domain else 0
                    return True
                self._journal.unwind(mark)
                self._score = score
        return False

    def _best_of(self, tier: Sequence[Domain | None], attempt: Attempt) -> list[Domain | None]:
        mark, score = self._journal.mark(), self._score
        workable: list[tuple[Any, ...]] = []
        for position, domain in enumerate(tier):
            if attempt(domain):
                workable.append((self._placer.cost_since(mark), score - self._score, position))
            self._journal.unwind(mark)
            self._score = score
            if workable and self._placer.is_cheapest(min(workable)[0], len(workable)):
                break
        return [tier[position] for *_, position in sorted(workable)]


def _best_effort_in_time(tasks: Sequence[Task], needed: int) -> Sequence[Task]:
    """Members that request nothing complete a gang: after the others that it needs, not before."""
    free = [task for task in tasks if task.best_effort]
    if not free:
        return tasks
    others = [task for task in tasks if not task.best_effort]
    first = max(needed - len(free), 0)
    return others[:first] + free + others[first:]
