"""What the cluster's own scheduler wrote into conditions, beside what we find."""

import re
from collections.abc import Sequence

import attrs

from batchsched import Cluster, Gate
from batchsched.formats.facts import Facts
from batchsched.inspect import Finding

_CAUSES = {
    "a volume": ("volume|pvc", "volume"),
    "a device claim": (r"resourceclaim|cannot allocate all claims", "device|claim"),
    "a taint": ("taint", "taint"),
    "a node selector": ("node affinity/selector", "selector"),
    "a port": ("free ports", "port"),
    "affinity among pods": ("pod (anti-)?affinity|pods anti-affinity", "affinity"),
    "topology spread": ("topology spread", "spread|skew"),
    "NUMA": ("numa", "numa"),
}
"""How each reads in the messages of Volcano and kube-scheduler, and how in ours."""


@attrs.frozen
class Verdict:
    objects: Sequence[str]
    message: str


def about(facts: Facts, cluster: Cluster, name: str) -> list[Verdict]:
    task = cluster.tasks.get(name)
    job = task.job if task else cluster.jobs.get(name)
    by_message: dict[str, list[str]] = {}
    if job and job.name in facts.group_verdicts:
        by_message[facts.group_verdicts[job.name]] = [f"PodGroup {job.name}"]
    for pod in [name] if task or not job else sorted(job.tasks):
        if pod in facts.pod_verdicts:
            by_message.setdefault(facts.pod_verdicts[pod], []).append(f"Pod {pod}")
    return [Verdict(objects, message) for message, objects in by_message.items()]


def disagreement(verdicts: Sequence[Verdict], finding: Finding) -> str | None:
    explanation = finding.explanation
    theirs = " ".join(verdict.message for verdict in verdicts).lower()
    ours = " ".join([explanation.reason, *(f for miss in explanation.misses for f in miss.filters)])
    unseen = [
        cause
        for cause, (there, here) in _CAUSES.items()
        if re.search(there, theirs) and not re.search(here, ours)
    ]
    because = "the input may lack an object or the configuration, or the condition may be old"
    if verdicts and explanation.gate is None and finding.decisions:
        blamed = f", because of {' and '.join(unseen)}" * bool(unseen)
        return f"We disagree: here it gets a place, and there it does not{blamed}; {because}."
    if unseen and explanation.gate in (Gate.NODES, Gate.GANG):
        return f"We disagree on the cause: here nothing is due to {' or '.join(unseen)}; {because}."
    return None
