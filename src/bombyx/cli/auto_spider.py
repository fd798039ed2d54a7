"""The spider and the test that `bombyx new --auto` writes."""

from __future__ import annotations

import json
import pprint
import re
import textwrap

from bombyx.cli.inspection import Findings
from bombyx.html.records.fields import URL_ATTRIBUTES, Field, from_here, is_xpath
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

def text(found: HtmlElement | str | None) -> str | None:
    return found.text if isinstance(found, HtmlElement) else found and found.strip()
""",
    **{
        f"{kind}(": f"""

def {kind}(response: HtmlResponse, found: HtmlElement | str | None) -> object:
    if isinstance(found, str):
        return reader("{kind}")(found, response.attr_from(":root", "lang") or "")
    return found and found.{kind}()
"""
        for kind in ("number", "date")
    },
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


def quoted(text: str) -> str:
    """A Python string. What a page holds is never more than text in the code."""
    return repr(text) if '"' in text or not text.isprintable() else json.dumps(text, ensure_ascii=False)


def expression(field: Field, scope: str = "row") -> str:
    """The code that reads a field from the variable of this name."""
    selector, attribute = quoted(field.selector), field.attribute and quoted(field.attribute)
    if by_xpath := is_xpath(field.selector):
        path = quoted(from_here(field.source) if scope == "row" else field.source)
        code = f"{scope}.xpath({path})" if field.many else f"{scope}.xpath_first({path})"
    elif attribute:
        method = "select_attrs" if field.many else "attr_from"
        code = (
            f"{scope}.{method}({selector}, {attribute})" if field.selector else f"{scope}.attr({attribute})"
        )
    elif field.many:
        return f"{scope}.select_texts({selector})"
    elif field.selector:
        return f"{scope}.{field.kind or 'text'}_from({selector})"
    else:
        return f"{scope}.{field.kind}()" if field.kind else f"{scope}.text"
    if field.kind or field.attribute in URL_ATTRIBUTES:
        call = f"{field.kind or 'link'}(response, {{}})"
    else:
        call = "text({})" if by_xpath and not attribute else "{}"
    return f"[{call.format('found')} for found in {code}]" if field.many else call.format(code)


def _body(findings: Findings, best: Suggestion) -> list[str]:
    each = quoted(best.each)
    if best.option == "json":
        data = "response.json()" if findings.is_json else "response.script_data()"
        lines = [f"data = {data}", f"for row in jmespath.search({each}, data):", "    yield row"]
        if best.fields:
            lines[-1] = (
                f"    yield {{{', '.join(f'{quoted(name)}: row{at}' for name, at in best.fields.items())}}}"
            )
    elif best.option == "table":
        lines = [
            f"for table in response.select({each}):",
            "    for row in table.table(links=True):",
            "        yield row",
        ]
    else:
        fields = [Field.parse(f"{name}={source}") for name, source in best.fields.items()]
        values = [f"        {quoted(field.name)}: {expression(field)}," for field in fields]
        lines = [f"for row in response.select({each}):", "    yield {", *values, "    }"]
    if not findings.needs_follow:
        return [*lines, "yield response.follow_next()"]
    parameter, _, path = (findings.next or "").partition("=")
    follow = f"Request(response.url, params={{{quoted(parameter)}: onward}})"
    return [*lines, f"if onward := jmespath.search({quoted(path)}, data):", f"    yield {follow}"]


def spider(name: str, title: str, url: str, findings: Findings, best: Suggestion) -> str:
    """The source of a spider that scrapes this suggestion."""
    body = "\n".join(_body(findings, best))
    start = f"start_urls = [{quoted(url)}]"
    if accept := findings.response.request.headers.get("accept") if findings.is_json else None:
        request = f'Request({quoted(url)}, headers={{"Accept": {quoted(accept)}}})'
        start = f"def start_requests(self) -> list[Request]:\n    return [{request}]"
    elif findings.response.request.render:
        start = (
            f"def start_requests(self) -> list[Request]:\n    return [Request({quoted(url)}, render=True)]"
        )
    source = module(name, title, start, body)
    return (
        source.replace("from bombyx", "import jmespath\nfrom bombyx", 1) if best.option == "json" else source
    )


def module(name: str, title: str, start: str, body: str, methods: str = "") -> str:
    """The source of a spider: what its class begins with, the body of `parse`, and any methods after that."""
    helpers = "".join(
        code for call, code in _HELPERS.items() if re.search(rf"[ \[]{call[:-1]}\(", body + methods)
    )
    names = (
        ["HtmlElement"] * ("HtmlElement" in helpers)
        + ["HtmlResponse"]
        + ["Request"] * ("Request(" in start + body)
    )
    return _SPIDER.format(
        name=name,
        title=title,
        imports=", ".join([*names, "Spider", "run_spider"])
        + "\nfrom bombyx.html.values import reader" * ("reader(" in helpers),
        start=textwrap.indent(start, " " * 4),
        body=textwrap.indent(body, " " * 8) + textwrap.indent(methods and f"\n\n{methods}", " " * 4),
        helpers=helpers,
    )


def test(name: str, title: str, page: str, findings: Findings, best: Suggestion) -> str:
    """The source of a test of that spider, on the page saved as `page`."""
    first = dict(best.rows[0])
    for key, source in best.fields.items():
        field = Field.parse(f"{key}={source}")
        if best.option == "each" and "text_from(" in expression(field):
            first[field.name] = findings.response.select(best.each)[0].text_from(field.selector)
    return _TEST.format(
        name=name,
        title=title,
        url=quoted(findings.response.url),
        page=quoted(page),
        content_type=quoted(findings.response.content_type or "text/html"),
        first=pprint.pformat(first, width=100, sort_dicts=False).replace("\n", "\n" + " " * 8),
        count=len(best.rows),
        onward=f"{{{quoted(findings.next_url)}}}" if findings.next_url else "set()",
    )
