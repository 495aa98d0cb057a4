"""`batchsched explain`: why a job or task waits, and what would start it."""

import argparse
import os
from typing import Any

import attrs

from batchsched import Explanation, Gate, inspect
from batchsched.cli import verdicts
from batchsched.cli.decisions import add_all_argument, change_as_json
from batchsched.cli.loading import Loaded, add_dump_arguments, load
from batchsched.cli.output import Styled, heading, print_json, progress, say
from batchsched.errors import InputError, NotFoundError
from batchsched.framework.explanation.abridging import abridged, abridged_lines
from batchsched.inspect import Finding
from batchsched.inspect.finding import headline, parts
from batchsched.inspect.names import resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dump_arguments(parser)
    add_all_argument(parser)
    parser.add_argument(
        "name",
        metavar="NAME",
        help="a job, task or workload; a unique prefix is enough, with no namespace",
    )


def run(options: argparse.Namespace) -> int:
    if os.path.isfile(options.name) and not any(map(os.path.exists, options.files[:1])):
        raise InputError(f"the name comes last: batchsched explain {options.name} NAME")
    loaded = load(options)
    loaded.add_daemon_sets()
    with progress("Trying changes"):
        finding = _finding(loaded, options.name)
    said = verdicts.about(loaded.dump._facts, loaded.scheduler.cluster, finding.explanation.name)
    disagreement = verdicts.disagreement(said, finding)
    if options.output == "json":
        fixes = [
            attrs.asdict(fix, recurse=False) | change_as_json(fix.change) for fix in finding.fixes
        ]
        answer: dict[str, Any] = attrs.asdict(finding, recurse=False) | {"fixes": fixes}
        answer |= {"cluster_says": said, "disagreement": disagreement}
        explanation = attrs.asdict(answer.pop("explanation"), recurse=False)
        print_json(explanation | answer | loaded.remarks.as_json())
        return 0
    name, line = finding.explanation.name, headline(finding)
    colour = "yellow" if finding.explanation.gate else "green"
    say(
        Styled(name, f"bold {colour}"), (line if options.all else abridged(line)).removeprefix(name)
    )
    theirs = [f"{', '.join(verdict.objects)}: {verdict.message}" for verdict in said]
    for title, lines in (
        ("The cluster says", theirs + [disagreement or ""] * bool(disagreement)),
        *parts(finding),
    ):
        if lines:
            heading(title)
        for line in lines if options.all else abridged_lines(lines):
            say(line, indent=2)
    return 0


def _finding(loaded: Loaded, typed: str) -> Finding:
    name, facts = _full_name(loaded, typed), loaded.dump._facts
    cluster = loaded.scheduler.cluster
    if name in cluster.jobs or name in cluster.tasks:
        classes = facts.priority_classes
        return inspect.explain(loaded.scheduler, name, loaded.now, priority_classes=classes)
    kind, queue = facts.suspended[name]
    reason = f"the {kind} is suspended, so it has no pods; set its suspend to false to start it"
    if queue:
        reason = (
            f"Kueue holds it: the {kind} is suspended until Kueue admits it through the LocalQueue "
            f"{queue!r}. `kubectl describe workloads -n {name.partition('/')[0]}` says more"
        )
    return Finding(explanation=Explanation(name=name, gate=Gate.GATES, reason=reason))


def _full_name(loaded: Loaded, typed: str) -> str:
    """Workloads that have no pods have their own names only in the dump."""
    cluster, facts = loaded.scheduler.cluster, loaded.dump._facts
    podless = {name: name for name in facts.suspended}
    for group, owner in facts.group_owners.items():
        if not cluster.jobs[group].tasks:
            podless.setdefault(f"{group.partition('/')[0]}/{owner}", group)
    exact = [name for name in podless if typed in (name, name.partition("/")[2])]
    if exact and typed not in cluster.jobs and typed not in cluster.tasks:
        return podless[resolve("workload", typed, exact)]
    try:
        return inspect.find(cluster, typed)
    except NotFoundError:
        if not any(name.partition("/")[2].startswith(typed) for name in facts.suspended):
            raise
        return resolve("workload", typed, facts.suspended)
