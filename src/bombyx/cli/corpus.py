"""The documents of `bombyx scrape`: their text for --markdown, and their rows for --table."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

from bombyx.base import urls
from bombyx.base.errors import HttpError, SkipRequest
from bombyx.cli.scrape_options import Options
from bombyx.config import RunConfig
from bombyx.documents import kinds
from bombyx.http import hrefs
from bombyx.http.link_rules import reason_to_leave, site_of, without_tokens
from bombyx.http.links import hint
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse

_TABLE_TYPE = re.compile(r"csv|comma-separated|tab-separated|ms-excel")
_OPENS_HTML = re.compile(r"msword|ms-excel")
"""Sites export HTML under these types, since Word and Excel open it."""
_HEADING = re.compile(r"(?:[^#\n].{0,100}\n+){0,2}#+ (.+)")


class LeaveDocuments:
    """A middleware for a crawl that lacks the libraries: each document is counted once, and none is fetched."""

    def process_request(self, request: Request, spider: Any) -> None:
        if kinds.suffix_of(request.url) in kinds.SUFFIXES and request.callback in (None, spider.parse):
            raise kinds.UnreadableDocument(kinds.NEEDS_EXTRA, kinds.NO_EXTRA)


def _name_in(url: str) -> str:
    return unquote(urls.path_of(url).rpartition("/")[2])


def _is_about_its_file(page: HtmlResponse) -> bool:
    """Whether the title has the file's name, as that of a wiki's or a repository's page for a file does."""
    name = _name_in(page.url).rpartition(":")[2]
    return name.replace("_", " ") in "".join(page.xpath("string(//title)")).replace("_", " ")


class Corpus:
    """Owns what the options say about documents: which are wanted, and how each is read."""

    def __init__(self, options: Options) -> None:
        self._options, self._allow = options, options.allowed()
        self._wants_text = options.markdown
        self._suffixes = options.files()
        self._named = re.compile(rf"(?i)\.(?:{'|'.join(self._suffixes)})\b")

    def configure(self, config: RunConfig) -> RunConfig:
        """The settings, with `LeaveDocuments` if it is needed."""
        if self._wants_text and not kinds.have_readers():
            return config.replace(middlewares=[*config.middlewares, LeaveDocuments()])
        return config

    def is_document(self, response: HtmlResponse) -> bool:
        """Whether `rows` is to read this answer. Raises if it is neither a document nor a page."""
        body, kind = response._body, response.content_type
        if kinds.is_document(body, kind):
            return True
        is_named = kinds.suffix_of(response.url) in self._suffixes
        if "html" in kind and not is_named:
            return False
        if HtmlResponse("", body=body).looks_like_html:
            if is_named and not _OPENS_HTML.search(kind) and not _is_about_its_file(response):
                raise HttpError("the server sent an HTML page in place of the document", "html_page")
            return False
        if is_named or self._named.search(response.headers.get("content-disposition", "")):
            return True
        if not self._wants_text:
            return bool(_TABLE_TYPE.search(kind))
        if response._source()._is_binary:
            raise SkipRequest("non_html")
        return False

    async def rows(self, response: HtmlResponse) -> list[dict[str, Any]]:
        """The rows that a document gives. Raises `UnreadableDocument`."""
        from bombyx.http import documents  # most sites have none

        if not self._wants_text:
            return await documents.table_rows(response)
        await documents.read_ahead(response)
        text = documents.markdown(response, not self._options.plain, not self._options.plain)
        title = re.sub(r"\\(.)|[*`]", r"\1", found[1]).strip() if (found := _HEADING.match(text)) else ""
        return [{"url": response.url, "title": title or _name_in(response.url), "markdown": text}]

    def links(self, response: HtmlResponse, has_rows: bool) -> list[Request]:
        """A request for each document that the page links to. --table takes them from a page with no rows."""
        if not self._wants_text and (has_rows or self._options.follow or self._options.all_pages):
            return []
        found = response._hrefs(None, nofollow=True)[0]
        if not self._named.search(" ".join(found)):
            return []
        found = list(filter(self._named.search, found))
        linked = [url for url in response._urls(found, {}) if kinds.suffix_of(url) in self._suffixes]
        linked = [url for url in linked if reason_to_leave(url, "*") in (None, "file")]  # and not an action
        wanted = []
        for url in hrefs.matching(list(dict.fromkeys(linked)), None, self._options.deny):
            allowing = [pattern for pattern in self._allow or () if re.match(pattern, url)]
            is_near = site_of(url) == site_of(response.url)
            if (is_near and (allowing or not self._allow)) or any(
                "[^/]+" not in pattern for pattern in allowing
            ):
                wanted.append(response.follow(url))
            else:
                hint(
                    "far_document",
                    f"Documents on other hosts or outside --under were left out, such as {without_tokens(url)[:200]}. "
                    "To take them, add an --under for their folder.",
                )
        return wanted
