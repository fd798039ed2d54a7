"""The options of `bombyx scrape`: what each means, which go together, and how they are typed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.documents import kinds
from bombyx.html.records.fields import Field
from bombyx.http.render import Render
from bombyx.spiders import url_lists


@dataclass(frozen=True)
class Options:
    """The arguments of `scrape`, as a job stores them. `bombyx scrape --help` describes each."""

    url: Sequence[str] = ()
    urls: str | None = None
    url_column: str | None = None
    urls_only: bool = False
    sitemap: bool = False
    under: Sequence[str] = ()
    deny: Sequence[str] = ()
    each: str | None = None
    table: str | None = None
    """Empty for the page's largest table."""
    json: str | None = None
    field: Sequence[str] = ()
    detail: str | None = None
    detail_field: Sequence[str] = ()
    follow: Sequence[str] = ()
    all_pages: bool = False
    markdown: bool = False
    product: bool = False
    article: bool = False
    plain: bool = False
    download: str | None = None
    download_to: str | None = None
    render: bool = False
    wait_for: str | None = None
    scroll: bool = False
    click: str | None = None
    more: str | None = None
    next: str | None = None

    def check(self) -> None:
        """Raise `ConfigError` for options that do not go together."""
        kinds = [f"--{name}" for name in ("each", "table", "json") if getattr(self, name) is not None]
        columns = list(map(Field.parse, [*self.field, *self.detail_field]))
        subjects = [f"--{name}" for name in ("product", "article") if getattr(self, name)]
        problems = {
            "give a URL to start from, or --urls FILE.": not self.url and self.urls is None,
            "--url-column names a column of the --urls file, and there is none.": self.url_column
            and not self.urls,
            f"{' and '.join(kinds)} each say what the rows are. Give one of them.": len(kinds) > 1,
            "--markdown cannot go with --table or --json.": self.markdown and set(kinds) - {"--each"},
            "--product, --article and --markdown each say how a page is read. Give one of them.": (
                len(subjects) + self.markdown > 1
            ),
            f"{''.join(subjects)} reads a whole page. With {''.join(kinds)}, add --detail for each row's link.": (
                subjects and kinds and not self.detail
            ),
            "--detail needs --each, --table or --json, to say what the rows are.": self.detail and not kinds,
            "--all-pages needs --each, --table or --json, to say what the list is.": self.all_pages
            and not kinds,
            "--detail and --detail-field go together: one finds the link, and the other reads its page.": (
                bool(self.detail) != bool(self.detail_field or (self.detail and subjects))
            ),
            "--plain is a kind of Markdown. Add --markdown.": self.plain and not self.markdown,
            "--download-to is the folder for --download, and there is none.": self.download_to
            and not self.download,
            "two fields have the same name.": len({column.name for column in columns}) < len(columns),
        }
        for message, applies in problems.items():
            if applies:
                raise ConfigError(message)
        for pattern in self.deny:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ConfigError(
                    f"--deny takes a regular expression, such as '\\.pdf$'. {pattern!r} is none: {error}."
                ) from None

    def denies(self, url: str) -> bool:
        """Whether --deny leaves this URL out."""
        return any(re.search(pattern, url) for pattern in self.deny)

    def files(self) -> frozenset[str]:
        """The suffixes of the files that are read as pages are."""
        if self.table is not None:
            return kinds.SHEET_SUFFIXES | {"csv", "tsv"}
        return kinds.SUFFIXES if self.markdown and not self.each else frozenset()

    def listed(self) -> Iterator[url_lists.Listed]:
        """The start URLs of the --urls file."""
        if self.urls is None:
            return iter(())
        found = url_lists.read_file(Path(self.urls), self.url_column)
        return (each._replace(columns={}) for each in found) if self.urls_only else found

    def rendering(self) -> Render | None:
        """What the browser is to do, if it is needed."""
        asked = {
            name: value
            for name in ("wait_for", "scroll", "click", "more", "next")
            if (value := getattr(self, name))
        }
        return Render(**asked) if asked or self.render else None

    def allowed(self) -> list[str] | None:
        """A regular expression for each --under, which is a path or the start of a URL."""
        patterns = []
        for prefix in self.under:
            whole = urls.normalize(
                "http://host" + prefix if prefix.startswith("/") else urls.with_scheme(prefix)
            )
            if whole is None:
                raise ConfigError(f"--under takes a URL or a path that starts with /, not {prefix!r}.")
            rest = whole.partition("://")[2]
            patterns.append(
                "^https?://" + ("[^/]+" + re.escape(rest[4:]) if prefix[0] == "/" else re.escape(rest))
            )
        return patterns or None

    def words(self) -> Iterator[str]:
        """The words after `bombyx scrape` that give these options."""
        yield from self.url
        for option in dataclasses.fields(self):
            value, flag = getattr(self, option.name), "--" + option.name.replace("_", "-")
            if option.name == "url" or value in (None, False):
                continue
            for text in [value] if isinstance(value, str | bool) else value:
                yield from [flag] if text in (True, "") else [flag, str(text)]
