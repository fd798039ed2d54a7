"""A download that failed, as the job keeps it."""

from pathlib import Path

from bombyx.base.errors import HttpError, SpiderError
from bombyx.engine.failures import fault_from
from bombyx.engine.messages import FailedDownload
from bombyx.engine.serialization.requests import Codec
from bombyx.http.request import Request
from bombyx.job.entries import Entry
from bombyx.spiders.spider import Spider


def failed_download(spider: Spider, request: Request, folder: Path, error: HttpError) -> FailedDownload:
    """It has an entry that saves the file, and calls no callback, unless the request cannot be stored."""
    try:
        batch = Codec(spider, allow_live=False).batch(
            request.replace(callback=None, errback=None, cb_kwargs={})
        )
    except SpiderError:
        batch = None
    entry = Entry(0, 0, batch.urls[0], batch.recipe, 1, only=[], save_in=str(folder)) if batch else None
    return FailedDownload(request.url, fault_from(error, "download"), entry)
