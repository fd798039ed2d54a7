"""The settings of a crawl."""

from __future__ import annotations

import dataclasses
import json
import os
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bombyx.base.errors import ConfigError
from bombyx.base.headers import Headers
from bombyx.base.urls import host_of, normalize, proxy_url

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Kind:
    """The values that a setting takes: in words, as a test, and from the text of a flag."""

    wanted: str
    accepts: Callable[[Any], object]
    metavar: str = ""
    parse: Callable[[str], Any] | None = None
    repeats: bool = False


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e9


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and bool(os.fspath(value))


def _is_output(value: Any) -> bool:
    return _is_path(value) or (hasattr(value, "check") and not isinstance(value, type))


def _is_delay(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) == 2 and all(map(_is_seconds, value)) and value[0] <= value[1]
    return _is_seconds(value)


def _parse_delay(text: str) -> float | tuple[float, ...]:
    return tuple(map(float, text.split("-"))) if "-" in text[1:] else float(text)


def _parse_header(text: str) -> tuple[str, str]:
    name, value = text.split(":", 1)
    return name.strip(), value.strip()


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


def _are_headers(given: Any) -> bool:
    names, values = zip(*Headers(given).pairs or [("none", "")], strict=True)
    return all(re.fullmatch(r"[!-9;-~]+", name) for name in names) and "".join(values).isprintable()


def _made(name: str) -> Any:
    try:
        found = pkgutil.resolve_name(name)
        return found() if isinstance(found, type) else found
    except (ImportError, AttributeError, TypeError) as error:
        raise ConfigError(f"cannot make {name}: {error}.") from None


def _objects(with_what: str, *methods: str) -> Kind:
    def accepts(values: tuple[Any, ...]) -> bool:
        fits = (
            not isinstance(each, type) and any(hasattr(each, name) for name in methods) for each in values
        )
        return isinstance(values, tuple) and all(fits)

    return Kind(f"a list of objects (not classes) with {with_what}", accepts, "MODULE:CLASS", _made, True)


_COUNT = Kind("a whole number of 0 or more", lambda v: type(v) is int and v >= 0, "N", int)
_POSITIVE = Kind("a whole number of 1 or more", lambda v: type(v) is int and v >= 1, "N", int)
_COUNT_OR_PERCENT = Kind(
    'a whole number of 0 or more, or a share such as "10%"',
    lambda v: _COUNT.accepts(v) or (isinstance(v, str) and v.endswith("%") and 0 <= float(v[:-1]) <= 100),
    "N|N%",
    lambda text: text if text.endswith("%") else int(text),
)
_SECONDS = Kind("a number of seconds", _is_seconds, "SECONDS", float)
_DURATION = Kind("a number of seconds above 0", lambda v: _is_seconds(v) and v > 0, "SECONDS", float)
_SWITCH = Kind("True or False", lambda v: type(v) is bool)
_TEXT = Kind("one line of text", _is_line, "TEXT", str)
_PATH = Kind("a path", _is_path, "PATH", str)
_PATHS = Kind(
    "a path or an Output, or a list of them", lambda v: all(map(_is_output, v)), "PATH", str, repeats=True
)
_OUTPUT = Kind("a path or an Output", _is_output, "PATH", str)
_FIELDS = Kind(
    "a field's name, or a list of them",
    lambda v: type(v) is tuple and all(map(_is_line, v)) and len(set(v)) == len(v),
    "FIELD",
    str,
    True,
)
_SHARE = Kind("a number from 0 to 1", lambda v: _is_seconds(v) and v <= 1, "SHARE", float)
_DELAY = Kind("seconds, or a (least, most) range of them", _is_delay, "SECONDS", _parse_delay)
_PROXY = Kind("a URL such as http://host:8080", lambda v: isinstance(v, str) and proxy_url(v), "URL", str)
_HEADERS = Kind("header names with one line of text each", _are_headers, "'NAME: VALUE'", _parse_header, True)
_WORKERS = Kind(
    'a whole number of 1 or more, or "auto"',
    lambda v: v == "auto" or _POSITIVE.accepts(v),
    "N|auto",
    lambda text: text if text == "auto" else int(text),
)
_CLUSTER = Kind(
    "a scheduler's address or a Dask Client", lambda v: _is_line(v) or hasattr(v, "scheduler"), "ADDRESS", str
)
_HOSTS = Kind(
    "a dict of settings for each host", lambda v: all(map(dict.keys, dict(v).values())), "JSON", json.loads
)
_METRICS = Kind("a port or a path", lambda v: _POSITIVE.accepts(v) or _is_path(v), "PORT|PATH", str)
_PIPELINES = _objects("process_item()", "process_item")
_MIDDLEWARES = _objects("a process_* hook", "process_request", "process_response", "process_error")


def _setting(default: Any, kind: Kind, help: str, *, secret: bool = False) -> Any:
    return dataclasses.field(default=default, repr=not secret, metadata={"kind": kind, "help": help})


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings of a crawl. Laid over another, it overrides only what it was given.

    It takes each setting as a keyword, and is frozen. An unknown name or a senseless value raises
    `ConfigError`. `bombyx run --help` lists the settings, as does docs/settings.md.
    """

    output: Any = _setting(
        (),
        _PATHS,
        "Where items go: a file, whose suffix picks the format; a postgresql:// URL; or - for standard output.",
        secret=True,
    )
    escape_formulas: bool = _setting(
        True, _SWITCH, "In a CSV `output`, put ' before what could be a formula."
    )
    item_pipelines: Sequence[Any] = _setting((), _PIPELINES, "Stages that each item passes, before `output`.")
    middlewares: Sequence[Any] = _setting((), _MIDDLEWARES, "Hooks around each try of a request.")
    concurrency: int = _setting(256, _POSITIVE, "Requests at once, in the whole crawl.")
    concurrency_per_host: int = _setting(8, _POSITIVE, "Requests at once to one host.")
    delay: float | tuple[float, float] = _setting(
        0, _DELAY, "Seconds between requests to one host, or a range such as 1-3."
    )
    hosts: Mapping[str, Mapping[str, Any]] | None = _setting(
        None, _HOSTS, 'The delay and concurrency_per_host of some hosts: {"slow.example": {"delay": 2}}.'
    )
    obey_robots: bool = _setting(True, _SWITCH, "Keep to robots.txt.")
    retries: int = _setting(3, _COUNT, "Further tries after a passing fault.")
    timeout: float = _setting(30, _DURATION, "Seconds for a whole response.")
    patience: float = _setting(
        300, _SECONDS, "Seconds to wait for a host that has stopped serving its pages."
    )
    max_body_bytes: int = _setting(64 * 2**20, _POSITIVE, "The largest body, after decompression.")
    user_agent: str | None = _setting(None, _TEXT, "The User-Agent, in place of bombyx/VERSION.")
    headers: Mapping[str, str] | None = _setting(None, _HEADERS, "Headers for every request.", secret=True)
    cookies_file: PathLike | None = _setting(None, _PATH, "A browser's cookies.txt, to start logged in.")
    proxy: str | None = _setting(None, _PROXY, "An HTTP, HTTPS or SOCKS5 proxy.", secret=True)
    impersonate: str | None = _setting(None, _TEXT, "Look like this browser on the wire, such as chrome.")
    ca_file: PathLike | None = _setting(None, _PATH, "PEM certificates to trust besides the system's.")
    max_pages: int | None = _setting(None, _POSITIVE, "Stop after this many pages.")
    max_items: int | None = _setting(None, _POSITIVE, "Stop after exactly this many items.")
    max_depth: int | None = _setting(None, _COUNT, "Follow links this many steps from a start URL.")
    max_seconds: float | None = _setting(None, _DURATION, "Stop this run after this long.")
    fail_fast: bool = _setting(False, _SWITCH, "Stop at the first failure.")
    min_items: int | None = _setting(
        None, _COUNT, "With fewer items, the crawl is not ok. It is 1 if there is an output."
    )
    max_failures: int | str = _setting(0, _COUNT_OR_PERCENT, "With more failures, the crawl is not ok.")
    key: str | Sequence[str] = _setting(
        (), _FIELDS, "The field or fields by which a row is known. Repeats are dropped."
    )
    history: PathLike | None = _setting(
        None, _PATH, "A file that remembers the last ok crawl, to compare with."
    )
    changes: Any = _setting(
        None, _OUTPUT, "An output for what is new, changed or gone since then.", secret=True
    )
    ignore_changes: str | Sequence[str] = _setting(
        (), _FIELDS, "Fields that stay in the row but are no change, such as the time of the crawl."
    )
    max_drop: float = _setting(
        0.3, _SHARE, "If the items or a field fell by more in the last crawls, this one is not ok. 1 accepts."
    )
    job: PathLike | None = _setting(None, _PATH, "The file that keeps the crawl's state, to resume from.")
    retry_failed: bool = _setting(False, _SWITCH, "Run the job's failed requests and items again.")
    cache: PathLike | None = _setting(None, _PATH, "A file that keeps answers for later runs.")
    cache_max_age: float | None = _setting(None, _SECONDS, "Revalidate cached answers older than this.")
    offline: bool = _setting(False, _SWITCH, "Use the cache alone: a miss is a failure.")
    metrics: int | PathLike | None = _setting(
        None, _METRICS, "A port to serve Prometheus metrics on, or a file for them."
    )
    browser_tabs: int = _setting(4, _POSITIVE, "Pages that each process renders at once.")
    workers: int | str = _setting(1, _WORKERS, "Processes that fetch and parse; auto is one per core.")
    cluster: Any = _setting(None, _CLUSTER, "The Dask scheduler whose workers fetch and parse.")

    def __new__(cls, **settings: Any) -> Self:
        for name in settings.keys() - cls.__dataclass_fields__.keys():
            import difflib

            close = difflib.get_close_matches(name.lower(), cls.__dataclass_fields__, n=1)
            advice = f" Did you mean {close[0]!r}?" if close else ""
            raise ConfigError(f"unknown setting {name!r}.{advice}")
        config = super().__new__(cls)
        vars(config)["_given"] = frozenset(settings)
        return config

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.name == "output" and (value is None or _is_output(value)):
                value = [] if value is None else [value]
            if field.metadata["kind"] is _FIELDS and isinstance(value, str | None):
                value = [] if value is None else [value]
            vars(self)[field.name] = value = tuple(value) if isinstance(value, list) else value
            kind: Kind = field.metadata["kind"]
            try:
                accepted = kind.accepts(value)
            except (TypeError, ValueError):
                accepted = False
            if not accepted:
                given = f", not {value!r}" if field.repr else ""
                raise ConfigError(f"{field.name} must be {kind.wanted}{given}.")

    def given(self) -> dict[str, Any]:
        """The settings that were set, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in vars(self)["_given"]}

    def replace(self, **settings: Any) -> RunConfig:
        """A copy with these `settings` changed."""
        return RunConfig(**{**self.given(), **settings})

    def with_item_pipeline(self, pipeline: Any) -> RunConfig:
        """A copy with `pipeline` added after the other pipelines."""
        return self.replace(item_pipelines=[*self.item_pipelines, pipeline])

    def with_middleware(self, middleware: Any) -> RunConfig:
        """A copy with `middleware` added after the other middlewares."""
        return self.replace(middlewares=[*self.middlewares, middleware])

    def by_host(self) -> dict[str, Mapping[str, Any]]:
        """The `hosts` setting, with each name as it stands in a normalized URL. Raises for a wrong one."""
        named = {}
        for name, own in (self.hosts or {}).items():
            url = normalize(name if "://" in name else f"https://{name.lstrip('*.')}")
            if url is None or own.keys() - {"delay", "concurrency_per_host"}:
                raise ConfigError(
                    f"hosts takes host names, each with delay or concurrency_per_host, not {name!r}: {own}."
                )
            RunConfig(**own)
            named[host_of(url)] = own
        return named

    @property
    def distributed(self) -> bool:
        """Whether callbacks run in other processes."""
        return self.workers != 1 or self.cluster is not None


def layered(*layers: RunConfig | Mapping[str, Any] | None) -> RunConfig:
    """One config from several, later ones winning, with the checks that span settings."""
    settings: dict[str, Any] = {}
    for layer in layers:
        if not isinstance(layer, RunConfig | Mapping | None):
            raise ConfigError(f"a config must be a RunConfig, not {type(layer).__name__}.")
        settings |= layer.given() if isinstance(layer, RunConfig) else layer or {}
    config = RunConfig(**settings)
    config.by_host()
    for name, needs in (
        ("offline", "cache"),
        ("cache_max_age", "cache"),
        ("retry_failed", "job"),
        ("changes", "history"),
        ("ignore_changes", "history"),
    ):
        if getattr(config, name) is not getattr(RunConfig, name) and getattr(config, needs) is None:
            raise ConfigError(f"{name} needs a {needs}: set {needs}=PATH.")
    if config.history is not None and not config.key:
        raise ConfigError("history needs a key, by which it knows a row: set key=FIELD.")
    if config.workers != 1 and config.cluster is not None:
        raise ConfigError("set workers or cluster, not both: a cluster brings its own workers.")
    if config.max_items is not None and (config.min_items or 0) > config.max_items:
        raise ConfigError("min_items is above max_items, so the crawl could never be ok.")
    return config
