"""What was played, as a Python function that makes the same calls."""

import re
from collections.abc import Sequence

from batchsched import CycleResult, Decision
from batchsched.testing.moves import Change, Cycle, Removal, Report

_ENUM_MEMBER = re.compile(r"<(\w+\.\w+): [^>]*>")
_INTRUDER = """\
class Intruder(Plugin):
    errands, fuse = [], None

    def begin(self, session):
        while self.errands:
            self.errands.pop(0)()

    def blocks(self, session, job):
        if self.fuse is not None:
            self.fuse -= 1
            assert self.fuse >= 0, "a planned crash"

"""
_REHEARSAL = """\
with scheduler.session(now={}) as session:
        for _, job in sorted(session.jobs.items()):
            with session.statement(job) as statement:
                if job.counts.pending and not statement.place():
                    statement.make_room("preempt")
                    statement.make_room("reclaim")"""


class Transcript:
    """Lines are kept as a template and its values, as most are never read."""

    def __init__(self) -> None:
        self._lines: list[tuple[str, tuple[object, ...]]] = []
        self._results: list[CycleResult] = []
        self._intrudes = False

    def call(self, template: str, *values: object) -> None:
        self._lines.append((template, values))

    def change(self, change: Change, decision: Decision | None, door: str, end: str = "") -> None:
        if isinstance(change, Report):
            self.call(f"{door}.apply({{!r}}){end}", change.info)
        elif isinstance(change, Removal):
            values = change.kind.__name__, change.name, change.uid
            self.call(f"{door}.remove({{}}, {{!r}}, uid={{!r}}){end}", *values)
        elif decision is not None:
            self.call(f"{door}.refuse({{}}){end}", self._name_of(decision))

    def cycle(self, now: float, cycle: Cycle, refused: Sequence[Decision | None]) -> None:
        run = f"result{len(self._results)} = scheduler.run_cycle(now={now})"
        self._intrudes |= cycle.crash is not None or bool(cycle.meanwhile)
        if cycle.crash is not None:
            self.call(f"intruder.fuse = {cycle.crash}")
            self.call(f"with suppress(PluginError):\n        {run}")
            self.call("intruder.fuse = None")
            return
        if cycle.restarted:
            self.call(f"print('with no restart:', scheduler.fork().run_cycle(now={now}))")
            self.call(
                "scheduler = Scheduler.restore(scheduler.snapshot(), config=scheduler.config)"
            )
            self.call("cluster = scheduler.cluster")
        if cycle.forked and not cycle.meanwhile:
            self.call(f"print('a fork:', scheduler.fork().run_cycle(now={now}))")
        for change, decision in zip(cycle.meanwhile, refused, strict=True):
            self.change(change, decision, "intruder.errands.append(lambda: cluster.inbox", ")")
        self.call(run)

    def result(self, result: CycleResult) -> None:
        for verb, decisions in (
            ("binds", result.binds),
            ("nominates", result.pipelined),
            ("evicts", result.evictions),
        ):
            if decisions:
                self.call("# {} {}", verb, ", ".join(f"{it.task}@{it.node}" for it in decisions))
        self._results.append(result)

    def rehearsal(self, now: float) -> None:
        self.call(_REHEARSAL, now)

    def reordering(self, now: float, seed: int) -> None:
        self.call("# cluster.objects() go to new schedulers at {}, shuffled by {}", now, seed)

    def _name_of(self, decision: Decision) -> str:
        return next(
            f"result{number}.{field}[{position}]"
            for number, result in reversed(list(enumerate(self._results)))
            for field in ("binds", "pipelined", "evictions")
            for position, it in enumerate(getattr(result, field))
            if it is decision
        )

    def __str__(self) -> str:
        head, config = ["from batchsched import *", ""], "config"
        if self._intrudes:
            head = ["from contextlib import suppress", head[0]]
            head += ["from batchsched.framework import Plugin", "", _INTRUDER]
            config = "config.with_plugin(intruder := Intruder())"
        body = [
            "cluster = Cluster()",
            f"scheduler = Scheduler(cluster, {config})",
            *(
                _ENUM_MEMBER.sub(r"\1", template.format(*values))
                for template, values in self._lines
            ),
            "return scheduler",
        ]
        return "\n".join([*head, "def reproduce(config):", *(f"    {line}" for line in body)])
