"""`bombyx scrape --download`: saving the files that rows link to.

A row comes out only with its files. If one fails, the row waits in a request of its own, which then fails alone.
So --retry-failed brings both, and no row is left without a path.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import chain
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.items import unique_name
from bombyx.cli.readers import Found
from bombyx.cli.scrape_options import Options
from bombyx.http.links import leave_out
from bombyx.http.response import HtmlResponse
from bombyx.spiders import downloads
from bombyx.spiders.context import current_fetch

Row = dict[str, Any]


async def _saved(response: HtmlResponse, found: Found, options: Options) -> list[Row | HttpError]:
    """Each row with the paths of its files, or else why one of them failed. A dead link has no path."""
    linked = list(dict.fromkeys(chain(*found.files)))
    usable = list(filter(urls.usable, linked))
    wanted = [url for url in usable if not options.denies(url)]
    leave_out("unusable_link", len(linked) - len(usable))
    leave_out("filtered", len(usable) - len(wanted))
    requests = [response.follow(url, render=False, meta={downloads.FOR_ROW: True}) for url in wanted]
    saved = await downloads.download(
        current_fetch.get(), requests, os.path.expanduser(options.download_to or "files")
    )
    by_url = dict(zip(wanted, saved, strict=True))
    results: list[Row | HttpError] = []
    for row, own in zip(found.rows, found.files, strict=True):
        files = [by_url[url] for url in own if url in by_url]
        if failed := next(
            (file for file in files if file.error and file.reason not in downloads.OUT_OF_REACH), None
        ):
            results.append(HttpError(str(failed.error), str(failed.reason)))
        else:
            paths = dict.fromkeys(file.path for file in files if file.path)
            results.append(row | {unique_name("files", row): list(paths)})
    return results


async def with_files(
    response: HtmlResponse, found: Found, options: Options, callback: Callable[..., Any], listed: Row | None
) -> Found:
    """The rows whose files have come. Each of the others gets a request, whose `callback` calls `once_more`."""
    done = Found([], [], found.onward)
    for place, result in enumerate(await _saved(response, found, options)):
        detail = found.details[place : place + 1]
        if isinstance(result, HttpError):
            carried = {"waiting": [found.rows[place], detail, found.files[place]], "listed": listed}
            fields: Any = {
                "callback": callback,
                "cb_kwargs": carried,
                "dont_filter": True,
                "allow_status": (404, 410),
            }
            done.onward.append(response.follow(response.url, render=False, **fields))
        else:
            done.rows.append(result)
            done.details.extend(detail)
    return done


async def once_more(response: HtmlResponse, waiting: list[Any], options: Options) -> Found:
    """The row that has been waiting, with its files. Raises HttpError if one fails again."""
    row, detail, links = waiting
    (result,) = await _saved(response, Found([row], detail, [], files=[links]), options)
    if isinstance(result, HttpError):
        raise result
    return Found([result], detail, [])
