"""Scrapy's settings as Bombyx's. Each one that a project changes is honoured, listed or refused."""

import math
import re
from pathlib import Path
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.project import data_path

from bombyx.base.errors import ConfigError
from bombyx.base.headers import Headers
from bombyx.config import RunConfig
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.net.http import USER_AGENT
from bombyx.scrapy_adapter.components import enabled


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.replace("*", ".*").split()))


# Mapped in this folder, or read by a part of Scrapy that still runs.
_HONOURED = _names("""
    ADDONS AUTOTHROTTLE_ENABLED AUTOTHROTTLE_TARGET_CONCURRENCY AWS_* BOT_NAME CLOSESPIDER_*
    CONCURRENT_REQUESTS CONCURRENT_REQUESTS_PER_DOMAIN COOKIES_ENABLED CRAWLSPIDER_* DEFAULT_ITEM_CLASS
    DEFAULT_REQUEST_HEADERS DEPTH_* DOWNLOAD_DELAY DOWNLOAD_DELAY_JITTER DOWNLOAD_MAXSIZE DOWNLOAD_TIMEOUT
    DOWNLOAD_VERIFY_CERTIFICATES DOWNLOADER_MIDDLEWARE* DOWNLOADER_STATS DUPEFILTER_CLASS EXTENSIONS* FEEDS
    FEED_EXPORT_* FEED_FORMAT FEED_MODE FEED_URI* FILES_* FTP_* GCS_* HTTPAUTH_* HTTPCACHE_DIR HTTPCACHE_ENABLED
    HTTPCACHE_EXPIRATION_SECS HTTPCACHE_IGNORE_MISSING HTTPERROR_* IMAGES_* ITEM_PIPELINES* JOBDIR
    JSONVALIDATION_* MAIL_* MEDIA_* METAREFRESH_* RANDOMIZE_DOWNLOAD_DELAY REDIRECT_* REFERER_* REFERRER_*
    REQUEST_FINGERPRINTER_CLASS RETRY_* ROBOTSTXT_OBEY ROBOTSTXT_USER_AGENT SPIDER_LOADER_* SPIDER_MIDDLEWARES*
    SPIDER_MODULES STATS_CLASS STICKY_* URLLENGTH_LIMIT USER_AGENT
    COMMANDS_MODULE EDITOR NEWSPIDER_MODULE SPIDER_CONTRACTS* TEMPLATES_DIR
""")  # The last line is for Scrapy's other commands.

# They tune a part of Scrapy that Bombyx replaces, and have no bearing on the data.
_NOT_NEEDED = _names("""
    ASYNCIO_* AUTOTHROTTLE_* COMPRESSION_* CONCURRENT_CONNECTIONS_* CONCURRENT_ITEMS CONNECTION_* COOKIES_DEBUG
    DEFAULT_DROPITEM_* DNSCACHE_* DNS_TIMEOUT DOWNLOAD_WARNSIZE DOWNLOADER_CLIENT_TLS_* DUPEFILTER_DEBUG
    EVENT_LOOP_* FEED_EXPORTERS FEED_STORAGE* FEED_STORE_EMPTY FEED_TEMPDIR FORCE_CRAWLER_PROCESS HTTP2_*
    HTTPCACHE_* HTTPPROXY_AUTH_ENCODING HTTPX_* JOBDIR_* LOG* MEMDEBUG_* MEMUSAGE_* PERIODIC_LOG_* REACTOR_*
    REMOTE_CONTROL_* RESPONSE_* SCHEDULER_* SCRAPER_* STATS_DUMP STATSMAILER_* TELNETCONSOLE_* TWISTED_REACTOR*
    UPLOAD_* WARN_ON_*
""")

_LIMITS = {
    "CLOSESPIDER_ITEMCOUNT": "max_items",
    "CLOSESPIDER_PAGECOUNT": "max_pages",
    "CLOSESPIDER_TIMEOUT": "max_seconds",
}
_NUMBERS = {
    "CONCURRENT_REQUESTS": "concurrency",
    "CONCURRENT_REQUESTS_PER_IP": "concurrency_per_host",
    "CONCURRENT_REQUESTS_PER_DOMAIN": "concurrency_per_host",
    "DOWNLOAD_MAXSIZE": "max_body_bytes",
    "DOWNLOAD_TIMEOUT": "timeout",
}
_ATTRIBUTES = {
    "download_delay": "DOWNLOAD_DELAY",
    "download_maxsize": "DOWNLOAD_MAXSIZE",
    "max_concurrent_requests": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "user_agent": "USER_AGENT",
}


def is_set(settings: BaseSettings, name: str) -> bool:
    """Whether the project, an add-on or the spider gives this setting."""
    return bool(settings.getpriority(name))


def take_attributes(settings: BaseSettings, spider: Any) -> None:
    """Turn the spider's attributes that stand for settings into those, unless `custom_settings` has them."""
    for attribute, name in _ATTRIBUTES.items():
        if hasattr(spider, attribute) and (settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["spider"]:
            settings.set(name, getattr(spider, attribute), "spider")


def hosts_in(allowed_domains: Any) -> list[str]:
    """Those of a spider's `allowed_domains` that are host names. Scrapy matches nothing with the others."""
    return [name for name in allowed_domains or () if re.fullmatch(r"[a-z\d-]+(\.[a-z\d-]+)*", name or "")]


def _is_enabled(settings: BaseSettings, kind: str, name: str) -> bool:
    return any(name in str(path) for path in enabled(settings, kind))


def _per_host(settings: BaseSettings, mapped: dict[str, Any]) -> None:
    if delay := settings.getfloat("DOWNLOAD_DELAY"):
        jitter = settings.getbool("RANDOMIZE_DOWNLOAD_DELAY") * settings.getfloat("DOWNLOAD_DELAY_JITTER")
        mapped["delay"] = (max(delay * (1 - jitter), 0), delay * (1 + jitter))
    if settings.getbool("AUTOTHROTTLE_ENABLED"):  # it settles at this many requests at once
        target = math.ceil(settings.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"))
        mapped["concurrency_per_host"] = min(target, settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"))


def _files(settings: BaseSettings, name: str, mapped: dict[str, Any]) -> None:
    if settings["JOBDIR"]:
        mapped["job"] = Path(settings["JOBDIR"], "bombyx.job")
    if settings.getbool("HTTPCACHE_ENABLED"):
        mapped["cache"] = Path(data_path(settings["HTTPCACHE_DIR"]), f"{name}.bombyx")
        mapped["offline"] = settings.getbool("HTTPCACHE_IGNORE_MISSING")
        if "DummyPolicy" not in str(settings["HTTPCACHE_POLICY"]):
            mapped["cache_max_age"] = 0  # always asking the server is within any policy
        elif seconds := settings.getfloat("HTTPCACHE_EXPIRATION_SECS"):
            mapped["cache_max_age"] = seconds


def to_config(settings: BaseSettings, name: str) -> RunConfig:
    """What the project sets, for the spider called `name`. The rest keeps Bombyx's defaults."""
    mapped: dict[str, Any] = {}
    has_limits = _is_enabled(settings, "EXTENSIONS", "CloseSpider")
    for theirs, ours in (_NUMBERS | _LIMITS if has_limits else _NUMBERS).items():
        if is_set(settings, theirs) and (number := settings.getfloat(theirs)) > 0:
            mapped[ours] = number if ours in ("timeout", "max_seconds") else int(number)
    _per_host(settings, mapped)
    _files(settings, name, mapped)
    if is_set(settings, "ROBOTSTXT_OBEY"):
        obeys = _is_enabled(settings, "DOWNLOADER_MIDDLEWARES", "RobotsTxtMiddleware")
        mapped["obey_robots"] = obeys and settings.getbool("ROBOTSTXT_OBEY")
    if is_set(settings, "RETRY_TIMES"):
        mapped["retries"] = max(settings.getint("RETRY_TIMES"), 0)
    if not settings.getbool("RETRY_ENABLED"):
        mapped["retries"] = 0
    return RunConfig(**mapped)


def take_config(settings: BaseSettings, config: RunConfig, mapped: RunConfig) -> RunConfig:
    """Tell Scrapy's middlewares what the final `config` says, and return what is left for the engine."""
    settings.set("RETRY_TIMES", config.retries, "cmdline" if is_set(settings, "RETRY_TIMES") else "default")
    settings.set("RETRY_HTTP_CODES", sorted(RetryMiddleware().statuses), "default")
    settings.set("DOWNLOAD_TIMEOUT", config.timeout, "cmdline")
    settings.set("USER_AGENT", None if config.impersonate else USER_AGENT, "default")
    if config.retries != mapped.retries:
        settings.set("RETRY_ENABLED", True, "cmdline")
    if config.max_depth is not None:  # to Scrapy, 0 is no limit
        settings.set("DEPTH_LIMIT", config.max_depth or -1, "cmdline")
    given = Headers(config.headers)
    if agent := config.user_agent or given.get("user-agent"):
        settings.set("USER_AGENT", agent, "cmdline")
        given["User-Agent"] = agent
    defaults = settings["DEFAULT_REQUEST_HEADERS"]
    is_disguised = config.impersonate and not is_set(settings, "DEFAULT_REQUEST_HEADERS")
    kept = {name: value for name, value in defaults.items() if name not in given and not is_disguised}
    settings.delete("DEFAULT_REQUEST_HEADERS", "cmdline")
    settings.set("DEFAULT_REQUEST_HEADERS", kept, "cmdline")
    for name in _LIMITS:  # the engine keeps these exactly, and Scrapy's extension keeps the others
        settings.set(name, 0, "cmdline")
    return config.replace(
        max_depth=None, user_agent=settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or None
    )


def audit(settings: BaseSettings) -> list[str]:
    """The changed settings that are not needed. Raises ConfigError for those that cannot be honoured.

    A name that Scrapy does not know belongs to the project's own code, which still reads it.
    """
    changed = [
        name
        for name, default in vars(default_settings).items()
        if is_set(settings, name) and not _HONOURED.fullmatch(name)
        if (settings.getdict(name) if isinstance(default, dict) else settings[name]) != default
    ]
    if refused := [name for name in changed if not _NOT_NEEDED.fullmatch(name)]:
        raise ConfigError(
            f"Bombyx cannot honour the Scrapy setting {' and '.join(refused)}, and the data may depend on it. "
            "Remove it, or run this spider with Scrapy."
        )
    return changed
