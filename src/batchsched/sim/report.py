"""One self-contained HTML page about one run, or about several."""

import html
import os
import string
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from batchsched.formats.fields import printable
from batchsched.sim.charts import svg
from batchsched.sim.outcome import Outcome
from batchsched.sim.sweeps import Trial
from batchsched.sim.tables import metric_rows, policy_columns, queue_columns

_PAGE = string.Template("""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>$title</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
svg { width: 100%; height: auto }
div { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem; text-align: right; white-space: pre }
tbody th { text-align: left; font-weight: normal }
tbody tr:nth-child(odd) { background: #f4f4f4 }
</style>
</head>
<body>
<h1>$title</h1>
$body
</body>
</html>
""")


def write_report(path: str | os.PathLike[str], outcome: Outcome) -> None:
    _write(path, outcome.workload, _section(outcome))


def write_comparison(
    path: str | os.PathLike[str], trials: Sequence[Trial], notes: Sequence[str]
) -> None:
    """A table of all the trials, then the charts of each policy's first. One must have ended."""
    first = next(trial.outcome for trial in trials if trial.outcome)
    parts = [f"<p>Note: {_escape(note)}</p>" for note in notes]
    if len(trials) > 1:
        parts += ["<h2>Comparison</h2>", _table(metric_rows(policy_columns(trials), first.unit))]
    shown = set()
    for trial in trials:
        label = _escape(f"{trial.policy}, seed {trial.seed}")
        if trial.outcome is None:
            parts.append(f"<p>{label} failed: {_escape(str(trial.error))}</p>")
        elif trial.policy not in shown:
            shown.add(trial.policy)
            parts += [f"<h2>{label}</h2>", *_section(trial.outcome)]
    _write(path, first.workload, parts)


def _write(path: str | os.PathLike[str], workload: str, parts: Iterable[str]) -> None:
    page = _PAGE.substitute(title=_escape(f"Simulation of {workload}"), body="\n".join(parts))
    Path(path).write_text(page, encoding="utf-8")


def _section(outcome: Outcome) -> Iterator[str]:
    yield svg(outcome._history)
    yield _table(metric_rows(queue_columns(outcome.metrics, outcome.queues), outcome.unit))
    for job, reason in outcome.reasons.items():
        yield f"<p>{_escape(job)} still waits: {_escape(reason)}</p>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f"<th>{_escape(cell)}</th>" for cell in rows[0])
    body = "\n".join(
        f"<tr><th>{_escape(label)}</th>{''.join(f'<td>{_escape(c)}</td>' for c in cells)}</tr>"
        for label, *cells in rows[1:]
    )
    return f"<div><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>"


def _escape(text: str) -> str:
    return html.escape(printable(text))
