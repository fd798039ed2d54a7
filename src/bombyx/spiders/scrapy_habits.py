"""Attributes that steer a Scrapy spider, and would do nothing on a Bombyx one."""

from bombyx.base.errors import ConfigError
from bombyx.spiders.spider import Spider

_INSTEAD = {
    "custom_settings": "config = RunConfig(...)",
    "download_delay": "config = RunConfig(delay=...)",
    "download_maxsize": "config = RunConfig(max_body_bytes=...)",
    "download_timeout": "config = RunConfig(timeout=...)",
    "max_concurrent_requests": "config = RunConfig(concurrency_per_host=...)",
    "handle_httpstatus_list": "Request(allow_status=...)",
    "from_crawler": "__init__() or open()",
    "update_settings": "configure()",
}
# A spider may have these for its own use, so they count only if none of its methods mentions them.
_INSTEAD_IF_UNUSED = {
    "user_agent": "config = RunConfig(user_agent=...)",
    "http_user": "an Authorization header",
    "closed": "close()",
}


def _mentions(spider: Spider, name: str) -> bool:
    members = (member for base in type(spider).__mro__ for member in vars(base).values())
    return any(name in member.__code__.co_names for member in members if hasattr(member, "__code__"))


def refuse_scrapy_habits(spider: Spider) -> None:
    """Raise ConfigError for the first such attribute that the spider has."""
    for name, instead in (_INSTEAD | _INSTEAD_IF_UNUSED).items():
        if getattr(spider, name, None) and (name in _INSTEAD or not _mentions(spider, name)):
            raise ConfigError(
                f"{type(spider).__name__}.{name} is Scrapy's, and does nothing on a bombyx.Spider. "
                f"Use {instead}, or keep it a scrapy.Spider, which Bombyx runs as it is."
            )
