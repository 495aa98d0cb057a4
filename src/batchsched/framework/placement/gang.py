"""A job's turn: which of its tasks to place, and in which domain. The placer finds the nodes.

Tasks are placed greedily: in order, each on its best node. If that fails although the bounds leave
the gang a chance, a search decides. Once one gang has failed, the cluster is taken to be crowded
and the bounds are asked first. That changes no decision, as they never deny a gang that fits.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from batchsched.cluster import Job, Subgroup, Task
from batchsched.cluster.status import PENDING, PIPELINED
from batchsched.framework.api.values import Domain, Refusal
from batchsched.framework.core.caches import cached
from batchsched.framework.core.context import Context
from batchsched.framework.core.fit import FUTURE, NOW, When
from batchsched.framework.core.order import sorted_tasks, subgroup_key
from batchsched.framework.placement.capacity import Capacity
from batchsched.framework.placement.domains import DomainSearch
from batchsched.framework.placement.kinds import Kind, pending_kinds, rough_kinds_of
from batchsched.framework.placement.placer import Placer
from batchsched.framework.placement.quorum import Quorum
from batchsched.framework.placement.search import GangSearch

_FAILED_AT = "the node table's version when a gang last failed"
_LARGE = 32
"""For so many tasks, the bounds cost next to nothing beside placing them."""


def in_order(context: Context, job: Job, tasks: Iterable[Task]) -> list[Task]:
    """The pending ones among `tasks`, subgroup by subgroup."""
    ordered = [task for task in tasks if task.status is PENDING]
    if len(ordered) > 1:
        ordered = sorted_tasks(context, ordered)
        if job._subgroups:
            groups = sorted(job._subgroups.values(), key=lambda it: subgroup_key(context, it))
            rank: dict[Subgroup | None, int] = {group: i for i, group in enumerate(groups)}
            ordered.sort(key=lambda task: rank.get(task.subgroup, len(rank)))
    return ordered


def searched(context: Context) -> list[Sequence[Task]]:
    """The tasks of each search in this session that succeeded, also in a trial that was undone."""
    return cached(context.session_cache, searched, list)


class GangPlacement:
    """Each method either succeeds, or leaves the books as it found them."""

    def __init__(
        self, context: Context, job: Job, placer: Placer, search: DomainSearch | None = None
    ):
        self._context = context
        self._journal = context.journal
        self._job = job
        self._placer = placer
        self._whole = context.starts_whole(job)
        self._search = search
        self._evicting = search is not None and search.evicting
        self._explaining = search is not None and search.explaining
        self._gang_search: GangSearch | None = None
        self._everyone: _Members | None = None
        self._stuck: Subgroup | None = None
        """The subgroup that last failed to start. Its other members need no trial."""

    @property
    def refusal(self) -> Refusal | None:
        """Why the latest step was offered no domain, if it was not."""
        return None if self._search is None else self._search.refusal

    @property
    def gave_up(self) -> bool:
        """Whether a search ran out of steps, so that the gang may have fitted after all."""
        return self._gang_search is not None and self._gang_search.gave_up

    def is_ruled_out(self, within: Domain | None) -> bool:
        """Whether the bounds deny `start` with all pending tasks, so that none need be sorted."""
        job = self._job
        if not self._bounds_first(job.counts.pending):
            return False
        self._everyone = _Members(self._context, job, job.missing_tasks, None, self._placer)
        return not self._everyone.may_fit(within)

    def start(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        """Place as many of these pending tasks, in order, as the job's minimums need."""
        job = self._job
        tasks = _best_effort_in_time(tasks, job.info.min_available - job.counts.placed)
        members = _Members(self._context, job, _with_subgroups(tasks), None, self._placer)
        if self._everyone is not None and len(self._everyone.tasks) == len(members.tasks):
            self._everyone.tasks, members = members.tasks, self._everyone
        self._everyone = None

        def attempt(domain: Domain | None) -> bool:
            return self._place(members, domain, lambda: self._fill(tasks, domain))

        if job.info.topology is None:
            return attempt(within)
        if self._bounds_first(len(members.tasks)) and not members.may_fit(within):
            return False
        usable = job.missing_tasks if job._subgroups else tasks
        return self._domains().run(None, within, attempt, usable, members.quorum.tasks)

    def grow(self, task: Task, within: Domain | None) -> bool:
        """Place one more task, with as many others as its subgroup needs."""
        group = task.subgroup
        if group is not None and group is self._stuck:
            return False
        if self._job.info.topology is None:
            grew = self._step(task, within, 0)
        else:
            search, company = self._domains(), self._company(task)
            span = None if within is not None or self._evicting else search.span
            grew = any(
                search.run(None, area, lambda domain: self._step(task, domain, 0), *company)
                for area in ((within,) if span is None else (span, None))
            )
        if not grew and group is not None and self._is_unstarted(group):
            self._stuck = group
        return grew

    def move_gang(self) -> bool:
        """Place a nominated gang afresh. One by one, its nominees hold each other in a domain."""
        job, mark = self._job, self._journal.mark()
        if not (job.info.topology or any(it.topology for it in job.info.subgroups)):
            return False
        if not self._whole or job.reaches_minimum() or not job.reaches_minimum("placed"):
            return False
        nominees = [task for task in job._tasks.values() if task.status is PIPELINED]
        for task in nominees:
            self._journal.release(task)
        nominees = in_order(self._context, job, nominees)
        moved = self.start(nominees, None) and all(
            task.status is not PENDING or self.grow(task, None) for task in nominees
        )
        return (moved and all(task.status is not PENDING for task in nominees)) or self._undo(mark)

    def _place(
        self, members: "_Members", within: Domain | None, greedy: Callable[[], bool]
    ) -> bool:
        context, mark = self._context, self._journal.mark()
        bounded = self._bounds_first(len(members.tasks))
        if bounded and not members.may_fit(within):
            return False
        nominees = self._job.counts.pipelined
        if greedy():
            if self._job.counts.pipelined > nominees and self._placer.times[0] is NOW:
                self._bind_instead(members, within, mark)
            return True
        self._undo(mark)
        context.action_cache[_FAILED_AT] = context.table.version
        if self._evicting or len(members.tasks) < 2 or not (bounded or members.may_fit(within)):
            return False
        return self._search_with(self._placer, members, within)

    def _bind_instead(self, members: "_Members", within: Domain | None, mark: int) -> None:
        """The greedy order waits for terminating tasks. Another may need only the free room."""
        if len(members.tasks) > 1:
            now = Placer(self._context, self._placer.filters, (NOW,))
            entries = self._journal.entries[mark:]
            self._undo(mark)
            if not (members.may_fit(within, NOW) and self._search_with(now, members, within)):
                self._journal.replay(entries)

    def _search_with(self, placer: Placer, members: "_Members", within: Domain | None) -> bool:
        self._gang_search = self._gang_search or GangSearch(self._context, self._job)
        found = self._gang_search.run(members.tasks, members.quorum, within, placer)
        if found:
            searched(self._context).append(members.tasks)
        return found

    def _bounds_first(self, tasks: int) -> bool:
        if self._evicting or self._explaining:
            return False  # a reason comes from the trial that fails
        failed_at = self._context.action_cache.get(_FAILED_AT)
        if tasks < 2:  # a trial costs little, so only while one job fails after another
            return failed_at == self._context.table.version
        return failed_at is not None or tasks >= _LARGE or self._placer.times[0] is FUTURE

    def _fill(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        job = self._job
        counts, minimum = job.counts, job.info.min_available
        if job.info.subgroups and not self._start_needed_subgroups(tasks, within):
            return False
        stuck = None
        for position, task in enumerate(tasks):
            short = job.short_roles("placed") if job.role_minimums else None
            missing = minimum - counts.placed
            if missing <= 0 and not short:
                return True
            if missing > len(tasks) - position:
                return False
            needed = not short or task.info.role in short or missing > sum(short.values())
            if not needed or task.status is not PENDING or (stuck and task.subgroup is stuck):
                continue
            # Looking ahead pays only if equal tasks follow.
            follows = position + 1 < len(tasks) and tasks[position + 1].demand is task.demand
            more = missing - 1 if follows or self._evicting else 0
            if not self._step(task, within, more) and (group := task.subgroup):
                stuck = group if self._is_unstarted(group) else stuck
        return job.reaches_minimum("placed")

    def _start_needed_subgroups(self, tasks: Sequence[Task], within: Domain | None) -> bool:
        short = self._job.short_subgroups("placed")
        members = {task.subgroup: task for task in tasks} if short else {}
        groups = [it for it in members if it and it.counts.placed < it.policy.size]
        left = Counter(group.policy.name for group in groups)
        for group in groups:
            policy = group.policy.name
            if short.get(policy, 0) > left[policy]:
                return False
            left[policy] -= 1
            if short.get(policy) and self._step(members[group], within, 0):
                short[policy] -= 1
        return not any(short.values())

    def _step(self, task: Task, within: Domain | None, more: int) -> bool:
        group = task.subgroup
        if group is None:
            return self._placer.put(task, within, max(more, 0))
        tasks, needed = self._company(task)
        size = group.counts.placed + needed

        members = _Members(self._context, self._job, tasks, Quorum(needed), self._placer)

        def fill(domain: Domain | None) -> bool:
            for position, member in enumerate(tasks):
                missing = size - group.counts.placed
                if not 0 < missing <= len(tasks) - position:
                    break
                self._placer.put(member, domain, missing - 1)
            return group.counts.placed >= size

        def attempt(domain: Domain | None) -> bool:
            return self._place(members, domain, lambda: fill(domain))

        if group.policy.topology is None:
            return attempt(within)
        return self._domains().run(group, within, attempt, tasks, needed)

    def _is_unstarted(self, group: Subgroup) -> bool:
        return self._whole and group.counts.placed < group.policy.size

    def _company(self, task: Task) -> tuple[Sequence[Task], int]:
        """The tasks that may be placed in this one's step, and how many of them must be."""
        group = task.subgroup
        if group is None or not self._is_unstarted(group):
            return [task], 1
        members = [it for it in group._tasks.values() if it.status is PENDING]
        return sorted_tasks(self._context, members), group.policy.size - group.counts.placed

    def _domains(self) -> DomainSearch:
        if self._search is None:
            self._search = DomainSearch(self._context, self._job)
        return self._search

    def _undo(self, mark: int) -> bool:
        self._journal.unwind(mark)
        return False


class _Members:
    """The tasks that one attempt may place. All else is worked out only if it is needed."""

    def __init__(
        self,
        context: Context,
        job: Job,
        tasks: Sequence[Task],
        quorum: Quorum | None,
        placer: Placer,
    ):
        self._context = context
        self._job = job
        self._quorum = quorum
        self._when = placer.times[-1]
        self._kinds: list[Kind] | None = None
        self._fitted: tuple[Domain | None, When | None, int] | None = None
        self.tasks = tasks

    @property
    def quorum(self) -> Quorum:
        self._quorum = self._quorum or Quorum.of(self._job)
        return self._quorum

    def may_fit(self, within: Domain | None, when: When | None = None) -> bool:
        context, job = self._context, self._job
        question = within, when, context.table.version
        if question == self._fitted:
            return True
        if self._kinds is None:
            whole = len(self.tasks) == job.counts.pending
            self._kinds = (
                pending_kinds(context, job) if whole else rough_kinds_of(context, self.tasks)
            )
        capacity = Capacity(context, when or self._when, within)
        self._fitted = question if capacity.may_hold(job.queue, self._kinds, self.quorum) else None
        return self._fitted is not None


def _with_subgroups(tasks: Sequence[Task]) -> list[Task]:
    """The pending ones, and those that their subgroups might need."""
    groups = {task.subgroup: None for task in tasks if task.subgroup}
    if groups:
        fellows = [task for group in groups for task in group._tasks.values()]
        tasks = list(dict.fromkeys([*tasks, *sorted(fellows, key=lambda task: task.name)]))
    return [task for task in tasks if task.status is PENDING]


def _best_effort_in_time(tasks: Sequence[Task], needed: int) -> Sequence[Task]:
    """Members that request nothing complete a gang: after the others that it needs, not before."""
    free = [task for task in tasks if task.best_effort]
    if not free:
        return tasks
    others = [task for task in tasks if not task.best_effort]
    first = max(needed - len(free), 0)
    return others[:first] + free + others[first:]
