"""`batchsched queues`: the queue tree, with what each queue deserves, holds and waits for."""

import argparse

from batchsched import inspect
from batchsched.cli.amounts import in_order, rounded
from batchsched.cli.loading import add_dump_arguments, load
from batchsched.cli.output import Cell, Styled, print_json, say, table
from batchsched.inspect import QueueUsage

_BAR = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)


def run(options: argparse.Namespace) -> int:
    loaded = load(options)
    queues = inspect.queues(loaded.scheduler, loaded.now)
    if options.output == "json":
        print_json({"queues": queues} | loaded.remarks.as_json())
        return 0
    total = loaded.scheduler.cluster._books.total()
    rows: list[list[Cell]] = []
    for queue in queues:
        resources = in_order([*queue.allocated, *queue.waiting, *(queue.deserved or ())])
        labels: list[Cell] = [Styled("  " * queue.depth + queue.name, "bold")]
        labels += [Styled("  " * queue.depth + f"  {fact}", "dim") for fact in _facts(queue)]
        figures = [_figures(queue, name, total.get(name, 0)) for name in resources]
        for i in range(max(len(labels), len(figures))):
            rows.append([*(labels[i : i + 1] or [""]), *(figures[i] if figures[i:] else [""] * 6)])
    header = ["QUEUE", "RESOURCE", "DESERVED", "ALLOCATED", "WAITING", "LIMIT", "OF THE CLUSTER"]
    table(rows, header, right=(2, 3, 4, 5))
    say()
    say(Styled("# allocated   ! allocated beyond deserved   + waiting   - deserved, unused", "dim"))
    for queue in queues:
        if queue.fault:
            say(Styled(f"queue {queue.name}: {queue.fault}", "red"))
    return 0


def _facts(queue: QueueUsage) -> list[str]:
    jobs = f"{queue.jobs:,} job{'s' * (queue.jobs != 1)}"
    waiting = f", {queue.waiting_jobs:,} waiting" * bool(queue.waiting_jobs)
    return [jobs + waiting] * bool(queue.jobs) + ["closed"] * (not queue.open)


def _figures(queue: QueueUsage, resource: str, total: int) -> list[Cell]:
    allocated, waiting = (
        amounts.units.get(resource, 0) for amounts in (queue.allocated, queue.waiting)
    )
    deserved = queue.deserved.units.get(resource) if queue.deserved is not None else None
    amounts = (deserved, allocated, waiting, queue.limit.units.get(resource))
    texts = ["-" if amount is None else rounded(resource, amount) for amount in amounts]
    over = deserved is not None and allocated > deserved
    bar = _bar(deserved, allocated, waiting, total)
    return [resource, *texts, Styled(bar, "red" if over else "green")]


def _bar(deserved: int | None, allocated: int, waiting: int, total: int) -> str:
    def width(amount: int) -> int:
        return min(-(-amount * _BAR // max(total, 1)), _BAR)

    bar = "#" * width(allocated if deserved is None else min(allocated, deserved))
    for mark, up_to in (("!", allocated), ("+", allocated + waiting), ("-", deserved or 0)):
        bar = bar.ljust(width(up_to), mark)
    return f"[{bar:{_BAR}}]"
