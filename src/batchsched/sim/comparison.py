"""One page that compares the runs of a sweep."""

import os
from collections.abc import Sequence

from batchsched.errors import InputError
from batchsched.sim.arguments import checked
from batchsched.sim.sweeps import Trial, metrics_by_policy
from batchsched.sim.tables import metric_rows


def write_comparison(
    path: str | os.PathLike[str], trials: Sequence[Trial], notes: Sequence[str] = ()
) -> None:
    """Write an HTML page that compares the policies, then shows the first run of each.

    It needs the extra `report`. The `notes` stand at its top.
    """
    from batchsched.sim.comparison_charts import comparison_svg
    from batchsched.sim.report import escape, run_section, table, write_page

    trials = checked("trials", trials, Sequence[Trial])
    first = next((trial.outcome for trial in trials if trial.outcome), None)
    if first is None:
        raise InputError("none has an outcome", field="trials")
    parts = [f"<p>Note: {escape(note)}</p>" for note in notes]
    if len(trials) > 1:
        parts += ["<h2>Comparison</h2>", comparison_svg(trials, first.unit)]
        parts.append(table(metric_rows(metrics_by_policy(trials), first.unit)))
    shown = set()
    for trial in trials:
        label, outcome = escape(f"{trial.policy}, seed {trial.seed}"), trial.outcome
        if outcome is None:
            parts.append(f"<p>{label} failed: {escape(str(trial.error))}</p>")
        elif trial.policy not in shown:
            shown.add(trial.policy)
            parts.append(f"<h2>{label}</h2>")
            parts += run_section(outcome._history, outcome.metrics, outcome.queues, outcome.reasons)
    write_page(path, first.workload, parts)
