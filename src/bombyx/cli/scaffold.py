"""The files that `bombyx new` writes."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Callable
from pathlib import Path

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.cli import auto_spider
from bombyx.cli.inspection import Findings
from bombyx.html.records.suggestion import Suggestion

_PRACTICE_URL = "http://127.0.0.1:8766/"

_SPIDER = """\
from collections.abc import AsyncIterator

from bombyx import HtmlResponse, Spider, run_spider
{practice_import}

class {title}(Spider):
    start_urls = ["{url}"]
{practice_hook}
    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
        yield {{"url": response.url, "title": response.text_from("title")}}
        yield response.follow_links()


if __name__ == "__main__":
    report = run_spider({title}(), output="{name}.csv")
    raise SystemExit(report.exit_code)
"""

_PRACTICE_HOOK = """
    def open(self) -> None:
        PracticeSite(port=8766).start()  # Remove this once start_urls names a site of your own.
"""

_TEST = """\
from bombyx.testing import make_response, run_callback

from {name} import {title}


def test_parse_gives_a_row_and_follows_links() -> None:
    response = make_response('<title>Home</title><a href="/about">About</a>', url="https://example.com/")

    result = run_callback({title}().parse, response)

    assert result.items == [{{"url": "https://example.com/", "title": "Home"}}]
    assert [request.url for request in result.requests] == ["https://example.com/about"]
"""


def names(given: str) -> tuple[str, str]:
    """The names of a new module and of its spider's class."""
    name = re.sub(r"[-. ]+", "_", given.removesuffix(".py")).lower()
    if not name.isidentifier() or keyword.iskeyword(name) or name in (*sys.stdlib_module_names, *sys.modules):
        raise ConfigError(f"{given!r} cannot be the name of a new module. Try one such as my_shop.")
    title = name.title().replace("_", "")
    return name, title if title.isidentifier() and title not in (
        "Spider",
        "None",
        "True",
        "False",
    ) else f"My{title}"


def write(
    given: str, url: str | None, look: Callable[[], tuple[Findings, Suggestion]] | None = None
) -> list[Path]:
    """Write a spider and its test. With `look`, they are for the records that it finds, and the page is saved too."""
    name, title = names(given)
    start = urls.normalize(urls.with_scheme(url)) if url else _PRACTICE_URL
    if start is None:
        raise ConfigError(f"{url!r} is not an HTTP or HTTPS URL.")
    fields = {
        "name": name,
        "title": title,
        "url": start.replace("\\", "%5C"),
        "practice_import": "" if url else "from bombyx.demo import PracticeSite\n",
        "practice_hook": "" if url else _PRACTICE_HOOK,
    }
    spider, test = Path(f"{name}.py"), Path(f"test_{name}.py")
    refuse_existing(spider, test)
    files = {spider: _SPIDER.format(**fields).encode(), test: _TEST.format(**fields).encode()}
    if look is not None:
        findings, best = look()
        refuse_existing(page := Path(f"{name}_page.{'json' if findings.is_json else 'html'}"))
        files = {
            spider: auto_spider.spider(name, title, start, findings, best).encode(),
            test: auto_spider.test(name, title, page.name, findings, best).encode(),
            page: findings.response.body,
        }
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ConfigError(f"{path} exists already. Choose another name.")
