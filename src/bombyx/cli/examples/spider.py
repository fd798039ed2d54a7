"""The spider and the test that `bombyx new --examples` writes."""

from __future__ import annotations

import pprint
import textwrap
from pathlib import Path

from bombyx.cli import scaffold
from bombyx.cli.auto_spider import expression, module, quoted
from bombyx.cli.examples.commands import settled
from bombyx.cli.examples.lesson import Lesson
from bombyx.cli.scrape_options import Options
from bombyx.html.records.fields import Field

_DETAIL = """\
if href := {link}:
    yield response.follow(
        href, callback=self.parse_detail, cb_kwargs={{"item": item}}, dont_filter=True, allow_status=(404, 410)
    )
else:
    yield item"""

_TEST = """\
from pathlib import Path

from bombyx.testing import make_response, run_callback

from {name} import {title}

URL = {url}
EXAMPLE = {example}


def test_the_saved_page_gives_its_rows() -> None:
    page = Path(__file__).with_name({page})
    response = make_response(page, URL, response_headers={{"Content-Type": {content_type}}})

    result = run_callback({title}().parse, response)
    rows = {rows}

    assert len(rows) == {count}
    assert any(EXAMPLE.items() <= row.items() for row in rows)
"""


def _dict(fields: list[str], scope: str, *first: str) -> str:
    entries = [f"{quoted(field.name)}: {expression(field, scope)}" for field in map(Field.parse, fields)]
    return "{\n" + "".join(f"    {entry},\n" for entry in (*first, *entries)) + "}"


def _start(options: Options) -> str:
    starts = [*options.url, *(each.url for each in options.listed())]
    listed = "start_urls = [\n" + "".join(f"    {quoted(url)},\n" for url in dict.fromkeys(starts)) + "]"
    rendered = (
        "\n\ndef start_requests(self) -> list[Request]:\n"
        "    return [Request(url, render=True) for url in self.start_urls]"
    )
    return listed + rendered * options.render


def _body(options: Options) -> str:
    if options.each is None:
        return "yield " + _dict([*options.field], "response", '"url": response.url')
    row = _dict([*options.field], "row")
    if options.detail:
        row = f"item = {row}\n" + _DETAIL.format(link=expression(Field("", options.detail)))
    loop = f"for row in response.select({quoted(options.each)}):\n"
    body = loop + textwrap.indent(row if options.detail else f"yield {row}", " " * 4)
    return body + "\nyield response.follow_next()" * options.all_pages


def _methods(options: Options) -> str:
    """What follows `parse`."""
    if not options.detail:
        return ""
    fields = _dict([*options.detail_field], "response")
    return (
        "def parse_detail(self, response: HtmlResponse, item: dict[str, object]) -> object:\n"
        + textwrap.indent(f"return item | {fields} if response.status_ok else item", " " * 4)
    )


def _test(name: str, title: str, page: Path, lesson: Lesson) -> str:
    response, learned = lesson.response, lesson.rows
    scopes = [scope for scope in learned.scopes if scope.specimen.url == response.url]
    example = next((scope for scope in scopes if scope.known), scopes[0])
    values = {choice.name: value for choice in learned.choices if (value := choice.read(example)) is not None}
    on_their_way = ' + [each.cb_kwargs["item"] for each in result.requests if each.cb_kwargs]'
    return _TEST.format(
        name=name,
        title=title,
        url=quoted(response.url),
        page=quoted(page.name),
        content_type=quoted(response.content_type or "text/html"),
        example=pprint.pformat(values, width=100, sort_dicts=False).replace("\n", "\n" + " " * 10),
        rows="result.items" + on_their_way * bool(lesson.details),
        count=len(scopes),
    )


def write(given: str, path: str, options: Options, flags: dict[str, object]) -> list[Path]:
    """Write a spider for what the examples teach, its test, and the page that the test reads."""
    name, title = scaffold.names(given)
    spider, test, page = Path(f"{name}.py"), Path(f"test_{name}.py"), Path(f"{name}_page.html")
    scaffold.refuse_existing(spider, test, page)
    lesson = settled(path, options, flags)
    options = lesson.options
    spider.write_text(module(name, title, _start(options), _body(options), _methods(options)), "utf-8")
    test.write_text(_test(name, title, page, lesson), "utf-8")
    page.write_bytes(lesson.response.body)
    return [spider, test, page]
