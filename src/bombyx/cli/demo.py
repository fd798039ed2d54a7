"""`bombyx demo`: crawl the practice site and show the rows."""

import time
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.table import Table

from bombyx import CallbackPipeline
from bombyx.cli import crawling
from bombyx.cli.flags import View, settings_from
from bombyx.demo import PracticeSite
from bombyx.demo.spider import Catalogue
from bombyx.engine.run import plan_for

_ROWS_SHOWN = 10


def serve(port: int) -> int:
    with PracticeSite(port) as site, suppress(KeyboardInterrupt):
        print(f"The practice site is at {site.url}/ until Ctrl-C.", flush=True)
        while True:
            time.sleep(3600)  # the one wait that Ctrl-C ends on Windows too
    return 0


def run(flags: dict[str, Any], view: View) -> int:
    rows: list[dict[str, Any]] = []
    settings = settings_from(flags) | {"item_pipelines": [CallbackPipeline(lambda row, _: rows.append(row))]}
    with PracticeSite() as site:
        ending = crawling.crawl(plan := plan_for(Catalogue(site.url), settings), view)
    if rows and not view.quiet:
        table = Table(*rows[0], caption=f"{min(len(rows), _ROWS_SHOWN)} of {len(rows)} rows from {site.url}/")
        for row in sorted(rows, key=lambda row: row["sku"])[:_ROWS_SHOWN]:
            table.add_row(
                *(", ".join(value) if isinstance(value, list) else str(value) for value in row.values())
            )
        Console(markup=False).print(table)
    return crawling.finish(plan, ending, view)
