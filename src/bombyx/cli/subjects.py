"""`--product` and `--article`: what a page is about, as the columns of a row."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from bombyx.cli.readers import refuse_soft_404
from bombyx.cli.scrape_options import Options
from bombyx.http.links import add_up, hint, leave_out
from bombyx.http.response import HtmlResponse

_CHIEF = ("name", "price", "currency", "availability", "title", "authors", "published")
_LEAST_ARTICLE = 500
"""In characters of Markdown."""


class Subject:
    """Reads each page's product or article, for one crawl."""

    def __init__(self, options: Options) -> None:
        from bombyx.html.extraction import article, product

        self._is_product = options.product
        self._roams = bool(options.sitemap or options.follow or options.under)
        self.names = ["url", *(product if options.product else article).FIELDS]

    def _read(self, response: HtmlResponse) -> dict[str, Any] | None:
        if self._is_product:
            if (product := response.product()) is None:
                refuse_soft_404(response, "")
            return product
        found = response.article()
        # A PDF has no tree, but it has a text, or an error that says why not.
        text = found["markdown"] or response.markdown(main=True)
        refuse_soft_404(response, text)
        return found | {"markdown": text or None}

    def _columns(self, response: HtmlResponse, found: dict[str, Any] | None) -> dict[str, Any]:
        if self._is_product:
            add_up("_products" if found else "_not_products", 1)
        if self._is_product and (found is None or found["price"] is None):
            response.unreadable["product" if found is None else "price"] = 1
            if not response.request.render:
                hint("price", "Some pages gave no price. If their scripts draw it, add --render.")
        elif found and not self._is_product and not found["markdown"]:
            response.unreadable["article"] = 1
        return dict.fromkeys(self.names) | {"url": response.url} | (found or {})

    def columns(self, response: HtmlResponse) -> dict[str, Any]:
        """The columns of a page that was asked for by name. They are there even if it has no product."""
        return self._columns(response, self._read(response))

    def rows(self, response: HtmlResponse, fields: dict[str, Any]) -> list[dict[str, Any]]:
        """The page's row, in which a --field replaces the column of its name.

        A crawl that roams a site meets many pages that are no product's. Those are counted, and give no row.
        """
        found = self._read(response)
        if found is None and self._roams:
            leave_out("not_product")
            return []
        return [self._columns(response, found and found | fields) | fields]


class Offered(NamedTuple):
    """The product or the article that `inspect` found."""

    kind: str
    fields: dict[str, Any]

    @property
    def is_priced(self) -> bool:
        return bool(self.fields.get("price"))

    def options(self, given: Options) -> Options:
        return dataclasses.replace(given, product=self.kind == "product", article=self.kind == "article")

    def line(self) -> str:
        """The chief fields, and the option that scrapes them all."""
        values = filter(None, map(self.fields.get, _CHIEF))
        texts = [" and ".join(value) if isinstance(value, list) else str(value) for value in values]
        return f"{', '.join(text[:80] for text in texts)}  (--{self.kind})"


def offered(response: HtmlResponse) -> Offered | None:
    """The page's product; or else its article, if it has a text with an author or a date."""
    if product := response.product():
        return Offered("product", product)
    article = response.article()
    if (article["authors"] or article["published"]) and len(article["markdown"] or "") >= _LEAST_ARTICLE:
        return Offered("article", article)
    return None


def as_data(subject: Offered | None) -> dict[str, Any]:
    """The "product" and "article" of `inspect --json`, with long texts cut."""
    found: dict[str, Any] = {"product": None, "article": None}
    if subject:
        found[subject.kind] = subject.fields | {
            name: text[:_LEAST_ARTICLE]
            for name in ("description", "markdown")
            if (text := subject.fields.get(name))
        }
    return found
