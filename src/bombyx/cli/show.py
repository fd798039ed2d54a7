"""The file that `bombyx inspect --show` writes: the page with its records outlined, beside a table of them."""

from __future__ import annotations

import json
from html import escape
from pathlib import Path
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.base.logs import printable
from bombyx.cli.inspection import Findings
from bombyx.html.records.marking import marked
from bombyx.report import counted

_COLOURS = ("#0b62d6", "#c2410c", "#15803d", "#9333ea", "#be123c", "#0e7490", "#a16207", "#475569")

_MARKS = """
[data-bombyx-row] { outline: 2px solid #111827 !important; outline-offset: -1px }
[data-bombyx-field] { outline: 1.5px dashed var(--bombyx) !important; outline-offset: -1px }
[data-bombyx-field]::before, [data-bombyx-row]:not(tr, [role=row], [data-bombyx-field])::before {
  all: initial; display: inline-block; margin-right: 4px; padding: 0 4px; border-radius: 2px;
  font: 600 10px/15px sans-serif; color: #fff; vertical-align: middle }
[data-bombyx-row]:not(tr, [role=row], [data-bombyx-field])::before {
  content: "row " attr(data-bombyx-row); background: #111827; align-self: start; justify-self: start }
[data-bombyx-field]::before { content: attr(data-bombyx-field); background: var(--bombyx) }
"""

# The frame's sandbox and this policy each keep scripts from running, whatever the markup holds.
_FILE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'; object-src 'none'; form-action 'none'">
<meta name="referrer" content="no-referrer">
<title>bombyx inspect</title>
<style>
body {{ margin: 0; height: 100vh; display: flex; font: 13px/1.4 system-ui, sans-serif; color: #111827 }}
iframe {{ flex: 1; min-width: 0; border: 0; border-right: 1px solid #9ca3af }}
main {{ flex: 1; padding: 0 16px 16px; overflow: auto }}
pre {{ padding: 8px; background: #f3f4f6; white-space: pre-wrap; overflow-wrap: anywhere; user-select: all }}
table {{ border-collapse: collapse }}
th, td {{ padding: 4px 8px; border: 1px solid #d1d5db; text-align: left; vertical-align: top }}
th {{ position: sticky; top: 0; background: var(--bombyx, #111827); color: #fff }}
td {{ overflow-wrap: anywhere }}
td + td {{ min-width: 5em }}
{colours}
</style>
<iframe sandbox title="The page" srcdoc="{page}"></iframe>
<main>
<h2>{heading}</h2>
{doubts}<pre>{command}</pre>
<table>
{rows}
</table>
</main>
"""


def write(path: Path, findings: Findings, command: str) -> None:
    """Write the file for the best suggestion."""
    best, response = findings.best, findings.response
    names, rows = (best.names, best.rows) if best else ([], [])
    colours = "".join(
        f'[data-bombyx-column="{column}"] {{ --bombyx: {_COLOURS[column % len(_COLOURS)]} }}\n'
        for column in range(len(names))
    )
    if findings.is_json:
        page = f"<pre style='white-space: pre-wrap'>{escape(response.text[:100_000])}</pre>"
    else:
        page = marked(response._source(), response.url, best, _MARKS + colours)
    headings = "".join(f'<th data-bombyx-column="{n}">{_text(name)}' for n, name in enumerate(names))
    lines = (
        f"<tr><td>{number}" + "".join(f"<td>{_text(row.get(name))}" for name in names)
        for number, row in enumerate(rows, 1)
    )
    content = _FILE.format(
        colours=colours,
        page=escape(page),
        heading=counted(len(rows), "row"),
        doubts="".join(f"<p>Unsure: {_text(doubt)}</p>" for doubt in findings.doubts),
        command=_text(printable(command)),
        rows="\n".join([f"<tr><th>{headings}", *lines]),
    )
    try:
        path.write_bytes(content.encode(errors="replace"))
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def _text(value: Any) -> str:
    return escape(
        value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    )
