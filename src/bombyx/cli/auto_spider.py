"""The spider and the test that `bombyx new --auto` writes."""

from __future__ import annotations

import json
import pprint
import textwrap

from bombyx.cli.inspection import Findings
from bombyx.html.records.fields import URL_ATTRIBUTES, Field, is_xpath
from bombyx.html.records.suggestion import Suggestion

_SPIDER = """\
from collections.abc import AsyncIterator

from bombyx import {imports}


class {title}(Spider):
{start}

    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
{body}
{helpers}

if __name__ == "__main__":
    report = run_spider({title}(), output="{name}.csv")
    raise SystemExit(report.exit_code)
"""

_HELPERS = {
    "link(": """

def link(response: HtmlResponse, href: str | None) -> str | None:
    return href and response.urljoin(href)
""",
    "text(": """

def text(element: HtmlElement | None) -> str | None:
    return element and element.text
""",
}

_TEST = """\
from pathlib import Path

from bombyx.testing import make_response, run_callback

from {name} import {title}

URL = {url}
FIRST = {first}


def test_the_saved_page_gives_its_rows() -> None:
    page = Path(__file__).with_name({page})
    response = make_response(page, URL, response_headers={{"Content-Type": {content_type}}})

    result = run_callback({title}().parse, response)

    assert len(result.items) == {count}
    assert result.items[0] == FIRST
    assert {{request.url for request in result.requests}} == {onward}
"""


def _quoted(text: str) -> str:
    """A Python string. What a page holds is never more than text in the code."""
    return repr(text) if '"' in text or not text.isprintable() else json.dumps(text, ensure_ascii=False)


def _expression(field: Field) -> str:
    """The code that reads a field from `row`."""
    selector, attribute = _quoted(field.selector), field.attribute and _quoted(field.attribute)
    if is_xpath(field.selector):
        code = (
            f"row.xpath_first({_quoted(field.source)})" if attribute else f"text(row.xpath_first({selector}))"
        )
    elif field.many:
        code = f"row.select_texts({selector})"
    elif not field.selector:
        code = f"row.attr({attribute})" if attribute else "row.text"
    else:
        code = f"row.attr_from({selector}, {attribute})" if attribute else f"row.text_from({selector})"
    return f"link(response, {code})" if field.attribute in URL_ATTRIBUTES else code


def _body(findings: Findings, best: Suggestion) -> list[str]:
    each = _quoted(best.each)
    if best.option == "json":
        data = "response.json()" if findings.is_json else "response.script_data()"
        lines = [f"data = {data}", f"for row in jmespath.search({each}, data):", "    yield row"]
        if best.fields:
            lines[-1] = (
                f"    yield {{{', '.join(f'{_quoted(name)}: row{at}' for name, at in best.fields.items())}}}"
            )
    elif best.option == "table":
        lines = [
            f"for table in response.select({each}):",
            "    for row in table.table(links=True):",
            "        yield row",
        ]
    else:
        fields = [Field.parse(f"{name}={source}") for name, source in best.fields.items()]
        values = [f"        {_quoted(field.name)}: {_expression(field)}," for field in fields]
        lines = [f"for row in response.select({each}):", "    yield {", *values, "    }"]
    if not findings.needs_follow:
        return [*lines, "yield response.follow_next()"]
    parameter, _, path = (findings.next or "").partition("=")
    follow = f"Request(response.url, params={{{_quoted(parameter)}: onward}})"
    return [*lines, f"if onward := jmespath.search({_quoted(path)}, data):", f"    yield {follow}"]


def spider(name: str, title: str, url: str, findings: Findings, best: Suggestion) -> str:
    """The source of a spider that scrapes this suggestion."""
    body = "\n".join(_body(findings, best))
    start = f"start_urls = [{_quoted(url)}]"
    if accept := findings.response.request.headers.get("accept") if findings.is_json else None:
        request = f'Request({_quoted(url)}, headers={{"Accept": {_quoted(accept)}}})'
        start = f"def start_requests(self) -> list[Request]:\n    return [{request}]"
    elif findings.response.request.render:
        start = (
            f"def start_requests(self) -> list[Request]:\n    return [Request({_quoted(url)}, render=True)]"
        )
    helpers = "".join(code for call, code in _HELPERS.items() if f" {call}" in body)
    names = (
        ["HtmlElement"] * ("HtmlElement" in helpers)
        + ["HtmlResponse"]
        + ["Request"] * ("Request(" in start + body)
    )
    source = _SPIDER.format(
        name=name,
        title=title,
        imports=", ".join([*names, "Spider", "run_spider"]),
        start=textwrap.indent(start, " " * 4),
        body=textwrap.indent(body, " " * 8),
        helpers=helpers,
    )
    return (
        source.replace("from bombyx", "import jmespath\nfrom bombyx", 1) if best.option == "json" else source
    )


def test(name: str, title: str, page: str, findings: Findings, best: Suggestion) -> str:
    """The source of a test of that spider, on the page saved as `page`."""
    first = dict(best.rows[0])
    for key, source in best.fields.items():
        field = Field.parse(f"{key}={source}")
        if best.option == "each" and "text_from(" in _expression(field):
            first[field.name] = findings.response.select(best.each)[0].text_from(field.selector)
    return _TEST.format(
        name=name,
        title=title,
        url=_quoted(findings.response.url),
        page=_quoted(page),
        content_type=_quoted(findings.response.content_type or "text/html"),
        first=pprint.pformat(first, width=100, sort_dicts=False).replace("\n", "\n" + " " * 8),
        count=len(best.rows),
        onward=f"{{{_quoted(findings.next_url)}}}" if findings.next_url else "set()",
    )
