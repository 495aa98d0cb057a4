"""One self-contained HTML page about a run: its parts, and the page around them."""

import html
import os
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from batchsched.formats.fields import printable
from batchsched.sim.charts import svg
from batchsched.sim.history import History
from batchsched.sim.metrics import Metrics
from batchsched.sim.tables import metric_rows, queue_columns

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


def write_page(path: str | os.PathLike[str], workload: str, parts: Iterable[str]) -> None:
    page = _PAGE.substitute(title=escape(f"Simulation of {workload}"), body="\n".join(parts))
    Path(path).write_text(page, encoding="utf-8")


def run_section(
    history: History, overall: Metrics, queues: Mapping[str, Metrics], reasons: Mapping[str, str]
) -> Iterator[str]:
    yield svg(history)
    yield table(metric_rows(queue_columns(overall, queues), history.unit))
    for job, reason in reasons.items():
        yield f"<p>{escape(job)} still waits: {escape(reason)}</p>"


def table(rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "\n".join(
        f"<tr><th>{escape(label)}</th>{''.join(f'<td>{escape(c)}</td>' for c in cells)}</tr>"
        for label, *cells in rows[1:]
    )
    return f"<div><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>"


def escape(text: str) -> str:
    return html.escape(printable(text))
