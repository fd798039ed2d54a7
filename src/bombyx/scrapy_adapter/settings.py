"""The few of Scrapy's settings that concern Bombyx. Scrapy's own objects read all the others."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from bombyx.base.errors import ConfigError
from bombyx.base.headers import Headers
from bombyx.config import RunConfig
from bombyx.net.http import USER_AGENT
from bombyx.scrapy_adapter import reactor

ALWAYS = 100
"""A priority above all of Scrapy's."""

_COMPONENTS = ("EXTENSIONS", "DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES", "ITEM_PIPELINES")
_REPLACED = {
    "SCHEDULER": "Bombyx keeps the queue",
    "DOWNLOADER": "Bombyx starts the downloads. A download handler works",
    "DNS_RESOLVER": "Bombyx asks the system's resolver",
    "TWISTED_DNS_RESOLVER": "Bombyx asks the system's resolver",
}
_NUMBERS = {
    "CONCURRENT_REQUESTS": "concurrency",
    "CONCURRENT_REQUESTS_PER_DOMAIN": "concurrency_per_host",
    "CONCURRENT_REQUESTS_PER_IP": "concurrency_per_host",
}
_ATTRIBUTES = {
    "download_delay": "DOWNLOAD_DELAY",
    "download_maxsize": "DOWNLOAD_MAXSIZE",
    "max_concurrent_requests": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "user_agent": "USER_AGENT",
}


def is_set(settings: BaseSettings, name: str) -> bool:
    """Whether the project, an add-on, the spider or the command gives this setting."""
    return bool(settings.getpriority(name))


def is_changed(settings: BaseSettings, name: str) -> bool:
    """Whether it is set, and to another value than Scrapy's default."""
    return is_set(settings, name) and settings[name] != getattr(default_settings, name, None)


def path_of(component: Any) -> str:
    """The dotted path for a class, or for what a setting has in its place."""
    return f"{component.__module__}.{component.__name__}" if isinstance(component, type) else str(component)


def enabled(settings: BaseSettings, setting: str) -> list[Any]:
    """The classes, or their paths, that a setting such as ITEM_PIPELINES turns on, in order."""
    merged = getattr(settings, "get_component_priority_dict_with_base", settings.getwithbase)
    return build_component_list(merged(setting))


def force(settings: BaseSettings, name: str, value: Any) -> None:
    """Give a setting this value, whoever has set it."""
    settings.attributes.pop(name, None)  # or a dict would be merged
    settings.set(name, value, ALWAYS)


def swap(settings: BaseSettings, setting: str, path: str, other: type | None) -> None:
    """Put `other` in the place of a component of Scrapy's, or leave that out."""
    for name in (setting, f"{setting}_BASE"):
        given = {
            other if path_of(key) == path else key: order for key, order in settings.getdict(name).items()
        }
        given.pop(None, None)
        force(settings, name, given)


def refusals(settings: BaseSettings) -> Iterator[str]:
    """Why a spider with these settings cannot run. Its components are imported, and none is made."""
    for name, why in _REPLACED.items():
        if is_changed(settings, name) and not path_of(settings[name]).startswith("scrapy."):
            yield f"the Scrapy setting {name} is {path_of(settings[name])}, but {why}"
    for setting in (*_COMPONENTS, "DOWNLOAD_HANDLERS"):
        path = "it"
        try:
            for path in enabled(settings, setting) if setting in _COMPONENTS else settings[setting].values():
                if path and not path_of(path).startswith("scrapy."):
                    load_object(path)
        except Exception as error:
            yield f"{setting}: cannot load {path_of(path)}: {error!r}"


def refuse(settings: BaseSettings) -> None:
    """Raise ConfigError if there is any refusal."""
    if causes := list(refusals(settings)):
        raise ConfigError(f"{'; '.join(causes)}.")


def take_attributes(settings: BaseSettings, spider: Any) -> None:
    """Turn the spider's attributes that stand for settings into those, unless `custom_settings` has them."""
    for attribute, name in _ATTRIBUTES.items():
        if hasattr(spider, attribute) and (settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["spider"]:
            settings.set(name, getattr(spider, attribute), "spider")


def hosts_in(allowed_domains: Any) -> list[str]:
    """Those of a spider's `allowed_domains` that are host names. Scrapy matches nothing with the others."""
    return [name for name in allowed_domains or () if re.fullmatch(r"[a-z\d-]+(\.[a-z\d-]+)*", name or "")]


def to_config(settings: BaseSettings) -> RunConfig:
    """What Bombyx's queue and wire must know of the project's settings."""
    mapped: dict[str, Any] = {
        "timeout": settings.getfloat("DOWNLOAD_TIMEOUT") or 2**30,
        "max_body_bytes": settings.getint("DOWNLOAD_MAXSIZE") or 2**50,
        "retries": max(settings.getint("RETRY_TIMES"), 0) * settings.getbool("RETRY_ENABLED"),
    }
    for theirs, ours in _NUMBERS.items():
        if is_set(settings, theirs) and (number := settings.getint(theirs)) > 0:
            mapped[ours] = number
    if delay := settings.getfloat("DOWNLOAD_DELAY"):
        jitter = settings.getbool("RANDOMIZE_DOWNLOAD_DELAY") * settings.getfloat(
            "DOWNLOAD_DELAY_JITTER", 0.5
        )
        mapped["delay"] = (max(delay * (1 - jitter), 0), delay * (1 + jitter))
    if settings["JOBDIR"]:
        mapped["job"] = Path(settings["JOBDIR"], "bombyx.job")
    if is_set(settings, "ROBOTSTXT_OBEY"):  # then Scrapy's middleware sees to it
        mapped["obey_robots"] = settings.getbool("ROBOTSTXT_OBEY")
    return RunConfig(**mapped)


def take_config(settings: BaseSettings, config: RunConfig, mapped: RunConfig) -> RunConfig:
    """Tell Scrapy what flags and keywords have changed, and return what is left for the engine."""
    force(settings, "TWISTED_REACTOR", reactor.PATH)
    force(settings, "TWISTED_REACTOR_ENABLED", True)
    force(settings, "ASYNCIO_EVENT_LOOP", None)
    for name in ("TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED"):  # each would listen on a port
        settings.set(name, False, "default")
    settings.set("DOWNLOAD_VERIFY_CERTIFICATES", True, "default")
    for ours, theirs in {"timeout": "DOWNLOAD_TIMEOUT", "max_body_bytes": "DOWNLOAD_MAXSIZE"}.items():
        if getattr(config, ours) != getattr(mapped, ours):
            force(settings, theirs, getattr(config, ours))
    if config.retries != mapped.retries:
        force(settings, "RETRY_TIMES", config.retries)
        force(settings, "RETRY_ENABLED", True)
    if config.max_depth is not None:  # to Scrapy, 0 is no limit
        force(settings, "DEPTH_LIMIT", config.max_depth or -1)
    if settings.getbool("ROBOTSTXT_OBEY"):
        force(settings, "ROBOTSTXT_OBEY", config.obey_robots)
        config = config.replace(obey_robots=False)
    _take_headers(settings, config)
    if config.distributed:
        config = _with_workers(settings, config)
    agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or None
    return config.replace(max_depth=None, user_agent=agent)


def _take_headers(settings: BaseSettings, config: RunConfig) -> None:
    settings.set("USER_AGENT", None if config.impersonate else USER_AGENT, "default")
    given = Headers(config.headers)
    if agent := config.user_agent or given.get("user-agent"):
        force(settings, "USER_AGENT", agent)
        given["User-Agent"] = agent
    if config.impersonate or "accept-encoding" in given:
        settings.set("COMPRESSION_ENABLED", False, "default")
    if config.impersonate and not is_set(settings, "DEFAULT_REQUEST_HEADERS"):
        force(settings, "DEFAULT_REQUEST_HEADERS", {})
    elif given:
        usual = settings.getdict("DEFAULT_REQUEST_HEADERS")
        force(settings, "DEFAULT_REQUEST_HEADERS", {k: v for k, v in usual.items() if k not in given})


def _with_workers(settings: BaseSettings, config: RunConfig) -> RunConfig:
    """Extensions run in the coordinator, and see no response there. The engine stands in for two of them."""
    if pages := settings.getint("CLOSESPIDER_PAGECOUNT"):
        force(settings, "CLOSESPIDER_PAGECOUNT", 0)
        config = config.replace(max_pages=config.max_pages or pages)
    if settings.getbool("AUTOTHROTTLE_ENABLED"):  # it settles at this many requests at once
        force(settings, "AUTOTHROTTLE_ENABLED", False)
        target = math.ceil(settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"))
        config = config.replace(concurrency_per_host=min(target, config.concurrency_per_host))
    return config


def for_worker(settings: BaseSettings) -> None:
    """Pipelines and extensions exist once in a crawl, so a worker has only those that count what it does."""
    for name in ("ITEM_PIPELINES", "ITEM_PIPELINES_BASE", "EXTENSIONS"):
        force(settings, name, {})
    base = settings.getdict("EXTENSIONS_BASE")
    force(settings, "EXTENSIONS_BASE", {k: 0 for k in base if path_of(k).endswith(("CoreStats", "LogCount"))})
    force(settings, "LOG_FILE_APPEND", True)
