"""What a user subclasses."""

import inspect
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bombyx.base.errors import SpiderError
from bombyx.base.logs import Logger
from bombyx.config import PathLike, RunConfig
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.report import Report
from bombyx.spiders.context import Fetch, current_counters, current_fetch, current_stop
from bombyx.spiders.url_lists import read_urls

if TYPE_CHECKING:
    from bombyx.spiders.downloads import Download


class Spider:
    """Where a crawl starts, and what it does with each page. Hooks and callbacks may be plain or async."""

    name: str = "spider"
    """The label in logs, jobs and `{name}` paths. The default is the class's name in lower case."""

    start_urls: Iterable[str] | Path = ()
    """URLs, one string, or the `Path` of a text, CSV, TSV or .xlsx file that lists them."""

    allowed_domains: Collection[str] = ()
    """If given, requests stay on these hosts and their subdomains. "*" stands for every public host."""

    config: RunConfig | None = None
    """The spider's own settings. They are laid over those of its base classes."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherited = next(base for base in cls.__mro__ if "name" in vars(base))
        if inherited is Spider or vars(inherited).get("_named_by_class"):
            cls.name = cls.__name__.lower()
            cls._named_by_class = True  # type: ignore[attr-defined]

    @property
    def log(self) -> Logger:
        """A logger whose keywords are fields: `self.log.info("saved", rows=3)`."""
        return Logger(f"bombyx.spider.{self.name}", spider=self.name)

    def start_requests(self) -> Any:
        """Yield the first requests, or URLs. It is read lazily, and again from the top on resume."""
        return read_urls(self.start_urls)

    def parse(self, response: HtmlResponse) -> Any:
        """The default callback: yield or return items, requests, or lists of them."""
        raise SpiderError(f"{type(self).__name__} has no parse() method, and the request names no callback.")

    def configure(self, config: RunConfig) -> RunConfig:
        """Return the settings to run with. `config` has every layer in it, keywords and flags too."""
        return config

    def stop(self, reason: str = "") -> None:
        """Stop the crawl as `StopCrawl` does, but let the page in hand finish and keep what it yields."""
        current_stop.get()(reason)

    def open(self) -> Any:
        """Runs once in each run, before the first request."""

    def close(self) -> Any:
        """Runs once in each run, however it ends."""

    def login(self, session: str | None) -> Any:
        """Log `session` in, with `await self.fetch(...)`. What it fetches belongs to that session.

        It runs before the session's first request, and once more whenever the login has lapsed, however
        many workers there are. The session's other requests wait meanwhile.
        """

    def logged_out(self, response: HtmlResponse) -> Any:
        """Whether `response` is the page that one gets when the login has lapsed.

        If it is, `login` runs and the request goes again, with no retry spent.
        """

    def finished(self, report: Report) -> Any:
        """Runs last in each run, with the final `report`, however the run ends. It is the place for alerts."""

    def count(self, name: str, n: float = 1) -> None:
        """Add `n` to the counter `name` in `Report.counters`.

        A count commits with its page, so it is exact across resumes and workers. One whose name starts
        with `_` is kept in the job, and not reported.
        """
        counters = current_counters.get({})
        counters[str(name)] = counters.get(str(name), 0) + n

    async def fetch(self, request: Request | str) -> HtmlResponse:
        """Fetch `request`, a URL or a `Request`, now: politely and with retries, but with no dedupe.

        Raises `HttpError` if there is no answer, or its status is not allowed.
        """
        return await _fetch()(Request(request) if isinstance(request, str) else request)

    async def download(
        self, urls: str | Request | Iterable[str | Request], directory: PathLike
    ) -> list["Download"]:
        """Save the files at `urls` in `directory`, a path or an s3://, gs:// or az:// URL, under safe names.

        A file that fails has its `error` set; nothing is raised.
        """
        from bombyx.spiders.downloads import download  # most crawls never need it

        return await download(_fetch(), urls, directory)


def optional_hook(spider: Spider, name: str, parameter: str) -> Callable[..., Any] | None:
    """The spider's optional hook, if it has one.

    Many a spider has a callback, helper or flag called `login` or `finished`. So a method is a hook only
    if its first parameter has the hook's own name for it.
    """
    method = getattr(spider, name)
    if not callable(method) or getattr(method, "__func__", None) is getattr(Spider, name):
        return None
    first = next(iter(inspect.signature(method).parameters), "")
    is_callback = inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method)
    is_named = first == "_" or parameter in first or (parameter == "response" and bool(first))
    return method if is_named and not is_callback else None


def own_configs(spider: Spider) -> list[RunConfig | None]:
    """The `config` of each of its classes and then its own, so that each overrides only what it sets."""
    declared = [vars(base).get("config") for base in reversed(type(spider).__mro__)]
    return [*(config for config in declared if isinstance(config, RunConfig)), spider.config]


def _fetch() -> Fetch:
    try:
        return current_fetch.get()
    except LookupError:
        raise SpiderError("fetch() and download() work only while a crawl runs this spider.") from None
