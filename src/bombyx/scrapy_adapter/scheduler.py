"""Scrapy's scheduler, whose queue is the job's.

The project's dupe filter judges each request, so that signals and stats tell of it at once. It knows only
this run and this process. The job's own set of keys makes that exact across resumes and workers.
"""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import scrapy
from scrapy.core.scheduler import BaseScheduler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.settings import BaseSettings
from scrapy.utils.misc import build_from_crawler, load_object

from bombyx.base.errors import ConfigError, SpiderError
from bombyx.engine.coordinator.control import Control
from bombyx.job import files, job
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.requests import Packer
from bombyx.scrapy_adapter.trips import open_yields


def has_own_filter(settings: BaseSettings) -> bool:
    """Whether the dupe filter is one whose judgement the job cannot repeat."""
    return load_object(settings["DUPEFILTER_CLASS"]) not in (RFPDupeFilter, BaseDupeFilter)


def prepare_folder(folder: Path, path: Path) -> None:
    """Have a run with this JOBDIR begin as it would in Scrapy. `path` is the job there.

    After a finished crawl that is a new job, which leaves out the requests that the last has had.
    """
    queues = folder / "requests.queue/active.json"
    if queues.is_file() and json.loads(queues.read_text() or "[]"):
        raise ConfigError(f"{folder} holds a crawl that Scrapy has paused. Finish it there, or start afresh.")
    if path.is_file() and path.stat().st_size and job.read(path)[0].finished:
        with files.locked(path):
            seen = RFPDupeFilter(str(folder), fingerprinter=SimpleNamespace(fingerprint=bytes.fromhex))
            for key in job.seen_keys(path):
                if found := re.fullmatch(r"key '([0-9a-f]+)'", key):
                    seen.request_seen(found[1])  # type: ignore[arg-type]
            seen.close("finished")
            files.delete(path)


class Scheduler(BaseScheduler):
    """Owns the dupe filter. A request goes with the page in hand, or else straight to the `control`."""

    supports_skip_dupefilter_once = True

    def __init__(self, crawler: AdaptedCrawler, packer: Packer, control: Control | None) -> None:
        self._crawler, self._packer, self._control = crawler, packer, control
        self.df = build_from_crawler(load_object(crawler.settings["DUPEFILTER_CLASS"]), crawler)
        self.is_stock = type(self.df) is RFPDupeFilter
        if self.is_stock and self.df.file:  # it has read the finished crawls. This one's may yet be undone
            self.df.file.close()
            self.df.file = None
        self.taken = self.duplicates = 0

    @classmethod
    def from_crawler(cls, crawler: Any) -> "Scheduler":
        """The one that was made for it."""
        return crawler.scheduler  # type: ignore[no-any-return]

    def open(self, spider: scrapy.Spider) -> Any:
        """Open the dupe filter."""
        return self.df.open()

    def close(self, reason: str) -> Any:
        """Close the dupe filter."""
        return self.df.close(reason)

    def __len__(self) -> int:
        return self._control.waiting if self._control else 0

    def has_pending_requests(self) -> bool:
        """Whether any is queued or under way."""
        return not self._control or self._control.pending > 0

    def next_request(self) -> None:
        """Bombyx's workers take them."""

    def enqueue_request(self, request: scrapy.Request) -> bool:
        """Returns False for a duplicate."""
        repeats = request.meta.pop("skip_dupefilter_once", False) or request.dont_filter
        if not repeats and self.df.request_seen(request):
            self.df.log(request, self._crawler.spider)
            self.duplicates += 1
            return False
        self.count("enqueued")
        self.add(request, bool(repeats) or not self.is_stock)
        return True

    def add(self, request: scrapy.Request, repeats: bool) -> None:
        """Queue it, with no question asked."""
        self.taken += 1
        if yields := open_yields():
            yields.requests.append((request, repeats))
        elif self._control is None:
            raise SpiderError("in a worker, crawler.engine.crawl() works only while a page is handled.")
        elif not self._crawler.engine.is_closing:  # type: ignore[attr-defined]
            self._control.add(*self._packer.pack([(request, repeats)]))

    def count(self, what: str) -> None:
        """Count a request as "enqueued" or "dequeued" in Scrapy's stats."""
        self._crawler.stats.inc_value(
            f"scheduler/{what}/{'disk' if self._crawler.settings['JOBDIR'] else 'memory'}"
        )
        self._crawler.stats.inc_value(f"scheduler/{what}")
