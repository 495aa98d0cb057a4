"""A recount of the books from the tasks alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from batchsched.cluster.amounts import Sums, Units, add, footprint
from batchsched.cluster.books import Books
from batchsched.cluster.cluster import Cluster
from batchsched.cluster.job import Job
from batchsched.cluster.placeholders import Placeholder
from batchsched.cluster.preemptable import PreemptableSums
from batchsched.cluster.queue import Account, charges
from batchsched.cluster.status import (
    ALLOCATED,
    COUNTED,
    OCCUPYING,
    ON_NODE,
    PIPELINED,
    REQUESTED,
    TERMINATING,
    Counts,
    TaskStatus,
)
from batchsched.cluster.table import Columns, clipped
from batchsched.cluster.tally import TallyBook
from batchsched.cluster.task import Task
from batchsched.errors import InvariantError
from batchsched.model import TaskPhase
from batchsched.model.resource import CPU, MEMORY


def check_invariants(cluster: Cluster) -> None:
    """Recount everything from scratch, and raise InvariantError where the books disagree."""
    books = cluster._books
    _check_tasks(books)
    _check_nodes(books)
    _check_columns(books)
    _check_tallies(books)
    jobs = books.all_jobs()
    _check_jobs(books, jobs)
    _check_queues(books, jobs)


def _expect(what: str, booked: object, counted: object) -> None:
    if isinstance(booked, Mapping) and isinstance(counted, Mapping):
        booked, counted = ({k: v for k, v in sums.items() if v} for sums in (booked, counted))
    if booked != counted:
        raise InvariantError(f"{what}: the books have {booked!r}, a recount gives {counted!r}")


def _demand(tasks: Iterable[Task], statuses: Iterable[TaskStatus]) -> Units:
    total: Sums = {}
    for task in tasks:
        if task.status in statuses:
            add(total, task.demand)
    return total


def _check_tasks(books: Books) -> None:
    tasks = books.all_tasks()
    for task in tasks:
        info = task.info
        _expect(f"demand of {task}", task.demand, footprint(info.requests.units, None)[0])
        if info.node is not None and info.phase not in (TaskPhase.SUCCEEDED, TaskPhase.FAILED):
            _expect(f"place of {task}", (task.node, task.status in OCCUPYING), (info.node, True))
        job = (info.job or info.name) if info.managed else None
        if not isinstance(task, Placeholder):
            _expect(f"job of {task}", task.job and task.job.name, job)
    _expect("nominees", set(books.nominees), {t for t in tasks if t.status is PIPELINED})
    _expect("terminating tasks", books.terminating, sum(t.status is TERMINATING for t in tasks))


def _check_nodes(books: Books) -> None:
    by_node: dict[str | None, list[Task]] = defaultdict(list)
    for task in books.all_tasks():
        if task.status in ON_NODE:
            by_node[task.node].append(task)
    _expect("missing nodes", set(books.missing_nodes), by_node.keys() - books.nodes.keys())
    for name, node in (books.nodes | books.missing_nodes).items():
        tasks = by_node[name]
        _expect(f"tasks on {name!r}", set(node._tasks.values()), set(tasks))
        _expect(f"used on {name!r}", node._used, _demand(tasks, OCCUPYING))
        _expect(f"releasing on {name!r}", node._releasing, _demand(tasks, [TERMINATING]))
        _expect(f"pipelined on {name!r}", node._pipelined, _demand(tasks, [PIPELINED]))
        nominal = [sum(t.nominal[i] for t in tasks if t.status in OCCUPYING) for i in (0, 1)]
        _expect(f"nominal load on {name!r}", [node._nominal_cpu, node._nominal_memory], nominal)


def _check_columns(books: Books) -> None:
    table = books.table
    nodes = table.nodes
    _expect("rows", [(n._row, n.name) for n in nodes], list(enumerate(sorted(books.nodes))))
    for resource in list(table._columns):
        counted = {
            "allocatable": [node._capacity.get(resource, 0) for node in nodes],
            "used": [node._used.get(resource, 0) for node in nodes],
            "pipelined": [node._pipelined.get(resource, 0) for node in nodes],
            "future": [node._future(resource) for node in nodes],
            "free": [min(node._idle(resource), node._future(resource)) for node in nodes],
        }
        for name in Columns.__slots__:
            booked = getattr(table.columns(resource), name).tolist()
            _expect(f"column {name} of {resource}", booked, clipped(counted[name]).tolist())
    for resource in (CPU, MEMORY):
        nominal = clipped([getattr(node, f"_nominal_{resource}") for node in nodes])
        _expect(f"nominal {resource}", table.nominal(resource).tolist(), nominal.tolist())


def _check_tallies(books: Books) -> None:
    for tally, book in books.tallies.items():
        fresh = TallyBook(tally, (books.nodes | books.missing_nodes).values())
        _expect(f"tally {tally}", book.sums, fresh.sums)
        _expect(f"groups of tally {tally}", book.groups, fresh.groups)
        for key in list(book._dense):
            for staying in (False, True):
                columns = (kept.column(key, books.table, staying=staying) for kept in (book, fresh))
                _expect(f"column {key} of tally {tally}", *(column.tolist() for column in columns))


def _check_counts(what: str, counts: Counts, tasks: Iterable[Task]) -> None:
    statuses = [task.status for task in tasks]
    for name, counted in COUNTED.items():
        recount = sum(status in counted for status in statuses)
        _expect(f"{name} in {what}", getattr(counts, name), recount)


def _check_jobs(books: Books, jobs: list[Job]) -> None:
    members: dict[Job | None, list[Task]] = defaultdict(list)
    for task in books.all_tasks():
        members[task.job].append(task)
    _expect("jobs that are not on the books", members.keys() - {None, *jobs}, set())
    for job in jobs:
        tasks = members[job]
        _expect(f"members of {job}", set(job._tasks.values()), set(tasks))
        _expect(f"allocated to {job}", job._allocated, _demand(tasks, ALLOCATED))
        _check_counts(str(job), job.counts, tasks)
        for role in job.role_minimums:
            counts = job._roles.get(role, Counts())
            _check_counts(f"{role} of {job}", counts, (t for t in tasks if t.info.role == role))
        for group in job.subgroups:
            _check_counts(str(group), group.counts, (t for t in tasks if t.subgroup is group))


def _check_queues(books: Books, jobs: list[Job]) -> None:
    queues = books.queues.known | books.queues.missing
    own = {name: Account() for name in queues}
    total = {name: Account() for name in queues}
    everyone = Account()
    for job in jobs:
        if job._known:
            queue = queues[job.info.queue]
            _expect(f"queue of {job}", (job.queue, job in queue._jobs), (queue, True))
            everyone._charge(charges(job), 1)
            for account in (own[queue.name], *(total[q.name] for q in (queue, *queue.ancestors))):
                add(account.allocated, _demand(job._tasks.values(), ALLOCATED))
                add(account.requested, _demand(job._tasks.values(), REQUESTED))
                account._charge(charges(job), 1)
    for name, queue in queues.items():
        for sums in Account.__slots__:
            _expect(f"own {sums} of {name!r}", getattr(queue.own, sums), getattr(own[name], sums))
            _expect(f"{sums} of {name!r}", getattr(queue.total, sums), getattr(total[name], sums))
    if books._preemptable is not None:
        for queue, levels in PreemptableSums(jobs).levels.items():
            for priority, held in levels.items():
                booked = books.preemptable.levels.get(queue, {}).get(priority, {})
                _expect(f"held at priority {priority} in {queue.name!r}", booked, held)
    _expect("reserved in all queues", books.queues.everyone.reserved, everyone.reserved)
