"""FEEDS as an output: Scrapy's own exporter writes them, from the rows that are safe in the job.

An exporter has state that cannot be stored, such as a CSV file's columns. So each run gives it all the
job's rows from the first, and each local file is written again from where the job began it.
"""

import inspect
import io
import json
import re
import shutil
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from scrapy import signals
from scrapy.extensions import feedexport
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from bombyx.base import system
from bombyx.base.errors import ConfigError, PipelineError
from bombyx.outputs import earlier
from bombyx.outputs.output import Batch, Output
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.settings import enabled, force, path_of
from bombyx.scrapy_adapter.versions import awaited


def declared(settings: BaseSettings) -> list[str]:
    """The URI of each feed that Scrapy's exporter, or a subclass of it, is to write."""
    uris = [
        *map(str, settings.getdict("FEEDS")),
        *([str(settings["FEED_URI"])] if settings["FEED_URI"] else []),
    ]
    paths = enabled(settings, "EXTENSIONS") if uris else ()
    kinds = [
        load_object(path) for path in paths if "FeedExporter" in path_of(path) or "scrapy." not in str(path)
    ]
    is_written = any(isinstance(kind, type) and issubclass(kind, feedexport.FeedExporter) for kind in kinds)
    return uris if is_written else []


def _shown(uri: str) -> str:
    return re.sub(r"//[^/]*@", "//", uri)


class Notes:
    """Owns a small file beside the job, for what must be safe before a feed's file is touched."""

    def __init__(self, path: Path | None, job: str) -> None:
        self._path, self._job = path, job
        lines = path.read_text().split("\n")[:-1] if path and path.exists() else []
        self._notes = {key: value for owner, key, value in map(json.loads, lines) if owner == job}
        self.get = self._notes.get

    def put(self, key: str, value: Any) -> None:
        """Note it for every later run of the job."""
        self._notes[key] = value
        if self._path:
            with self._path.open("a") as file:
                file.write(json.dumps([self._job, key, value]) + "\n")
            system.sync_path(self._path)

    def first(self, key: str, value: Any) -> Any:
        """The value that was noted first, which may be this one."""
        if key not in self._notes:
            self.put(key, value)
        return self._notes[key]


class _Continued(io.FileIO):
    """A file whose end is of unknown origin. What is written must agree with it, and then goes on from it."""

    def write(self, data: Any) -> int:
        position, data = self.tell(), bytes(data)
        there = self.read(len(data))
        self.seek(position)
        if not data.startswith(there):
            raise PipelineError(
                f"{self.name} has been changed since the job wrote to it. Move it away, and resume again."
            )
        return super().write(data)


class FileFeedStorage(feedexport.FileFeedStorage):
    """Scrapy's, under the name that its stats give. A file that it replaces stays beside it until the end."""

    def open(self, spider: Any) -> IO[bytes]:
        """The file, where this job's rows begin."""
        path, feeds = Path(self.path).absolute(), spider.crawler.feeds
        self._notes: Notes | None = None
        if path.exists() and not path.is_file():
            return super().open(spider)
        notes, size = feeds.notes, path.stat().st_size if path.exists() else 0
        if (start := notes.get(f"start {path}")) is None:
            if self.write_mode == "xb" and path.exists():
                raise FileExistsError(path)
            if self.write_mode == "wb":
                earlier.keep(path)
            notes.put(f"start {path}", size if self.write_mode == "ab" else 0)
            file = super().open(spider)
            if self.write_mode == "wb" and earlier.kept_path(path).exists():
                shutil.copymode(earlier.kept_path(path), path)
        elif not size or self.write_mode != "ab" or size == notes.get(f"end {path}"):
            if not size:
                notes.put(f"start {path}", start := 0)
            path.parent.mkdir(parents=True, exist_ok=True)
            (file := path.open("ab")).truncate(start)
            file.seek(start)
        elif size < start:
            raise PipelineError(
                f"{path} has been cut since the job wrote to it. Move it away, and resume again."
            )
        else:  # the run was killed, or another has added to the file
            (file := io.BufferedWriter(_Continued(path, "r+"))).seek(start)
        self._notes, self._file = notes, path
        feeds.replaced += [path] * (self.write_mode == "wb")
        return file

    def store(self, file: IO[bytes]) -> None:
        """Close it, and make it safe."""
        end = file.tell() if self._notes and not file.closed else None
        file.close()
        if self._notes:
            system.sync_path(self._file)
            self._notes.put(f"end {self._file}", end)


class Feeds(Output):
    """Owns the exporter's place in the job's rows. `begin` and `end` open and close the project's components."""

    def __init__(
        self,
        crawler: AdaptedCrawler,
        job: Path | None,
        item_of: Callable[[Any], Any],
        begin: Callable[[], Awaitable[None]],
        end: Callable[[], Awaitable[None]],
    ) -> None:
        self._crawler, self._job, self._item_of, self._begin, self._end = crawler, job, item_of, begin, end
        self._uris = declared(crawler.settings)
        self._refused: list[tuple[int, int, str]] = []
        self.replaced: list[Path] = []
        crawler.feeds = self  # type: ignore[attr-defined]
        storages = crawler.settings.getdict("FEED_STORAGES_BASE")
        force(crawler.settings, "FEED_STORAGES_BASE", storages | dict.fromkeys(("", "file"), FileFeedStorage))

    def __str__(self) -> str:
        slots = self._exporter.slots if hasattr(self, "_exporter") else ()
        return ", ".join(map(_shown, [slot.uri for slot in slots] or self._uris))

    def process_item(self, item: Any, spider: Any) -> Any:
        """Never called. With it, an output may stand among the pipelines, and get the items as they are there."""

    async def open(self, job: str) -> int:
        """It has no batch, since the exporter is new."""
        self.notes = Notes(self._job and Path(f"{self._job}-feeds"), job)
        await self._begin()
        if len(self._exporter.slots) < len(self._exporter.feeds):
            raise ConfigError(f"a feed's name has a placeholder that the spider does not fill: {self._uris}.")
        return 0

    def take_over(self, resumes: bool) -> None:
        """Call once the extensions exist: the exporter then gets its items from here."""
        if (exporter := self._crawler.get_extension(feedexport.FeedExporter)) is None:
            raise ConfigError(f"Scrapy cannot write the feeds {self}. Its log says why.")
        self._exporter: Any = exporter
        self._crawler.signals.disconnect(exporter.item_scraped, signals.item_scraped)
        if hasattr(exporter, "_on_state_loaded"):  # it would go on from the batch at which the last run ended
            self._crawler.signals.taps[signals.spider_state_loaded] = self._rewind
        for uri, options in exporter.feeds.items():
            options["uri_params"] = partial(self._uri_params, options["uri_params"])
            if "postprocessing" in options:
                options.setdefault("gzip_mtime", self.notes.first("gzip_mtime", int(time.time())))
            storage = exporter._get_storage(uri, options) if resumes else None
            adds = options.get("mode") == "append" or options.get("overwrite") is False
            if (
                (adds or getattr(storage, "write_mode", "") == "ab")
                and resumes
                and type(storage) is not FileFeedStorage
            ):
                raise ConfigError(
                    f"cannot resume: the feed {_shown(uri)} would be given its first rows again."
                )

    def _rewind(self, state: dict[str, Any]) -> None:
        state["feed_batch_ids"] = dict(self.notes.first("batch_ids", state.get("feed_batch_ids", {})))

    def _uri_params(self, own: Any, params: dict[str, Any], spider: Any) -> Any:
        """Each run of a job must come to the same names."""
        for name in ("time", "batch_time"):
            params[name] = self.notes.first(f"{name} {params['batch_id']}", params[name])
        return load_object(own)(params, spider) if own else params

    async def write(self, batch: Batch) -> None:
        """Export the rows. One that the exporter cannot take fails alone."""
        export, spider, item_of = self._exporter.item_scraped, self._crawler.spider, self._item_of
        is_async = inspect.iscoroutinefunction(export)
        for place, line in enumerate(batch.items):
            try:
                result = export(item=item_of(line), spider=spider)
                if result is not None:
                    await (result if is_async else awaited(result))
            except (OSError, PipelineError):
                raise
            except Exception as error:
                feedexport.logger.exception("Error exporting an item", extra={"spider": spider})
                self._refused.append((batch.number, place, f"{type(error).__name__}: {error}"))

    def take_refused(self) -> list[tuple[int, int, str]]:
        """As `Output` says."""
        refused, self._refused = self._refused, []
        return refused

    async def close(self, ok: bool) -> None:
        """Close the spider, which has Scrapy store the feeds."""
        self._crawler.signals.connect(self._exporter.item_scraped, signals.item_scraped)  # for any last ones
        await self._end()
        for name in self._crawler.stats.get_stats():
            if name.startswith(("feedexport/failed_count", "feedexport/conflicts")):
                raise PipelineError(f"Scrapy could not store all of {self}. Its log says why.")

    def discard_earlier(self) -> None:
        """Remove the files that the feeds have replaced."""
        for path in self.replaced:
            earlier.discard(path)
