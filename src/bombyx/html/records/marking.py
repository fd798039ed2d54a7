"""A copy of a page in which a suggestion's records and fields are marked, and nothing runs."""

from __future__ import annotations

from turbohtml import Element

from bombyx.html.decoding import Source
from bombyx.html.element import HtmlElement
from bombyx.html.page import Page
from bombyx.html.records.fields import Field, matches
from bombyx.html.records.suggestion import Suggestion
from bombyx.html.usage import SelectorUsage

_ACTIVE = "script, iframe, frame, object, embed, base, meta[http-equiv], link:not([rel~=stylesheet i])"


def marked(source: Source, url: str, suggestion: Suggestion | None, style: str) -> str:
    """The page with this `style`, and with `data-bombyx-` attributes: `row`, and `field` with its `column`."""
    page = Page(source, SelectorUsage(reports=False), url)
    if (root := page.document.root) is None:
        return ""
    base, found = page.base_url, _records(HtmlElement(root, page), suggestion)
    for number, (row, cells) in enumerate(found, 1):
        row.attrs["data-bombyx-row"] = str(number)
        for column, name, cell in cells:
            if cell.tag == "img":  # a style cannot put a name before a picture
                cell.attrs["data-bombyx-field"], cell.attrs["data-bombyx-column"] = name, str(column)
                cell.insert_before(label := Element("span"))
                cell = label
            earlier = cell.attr("data-bombyx-field")
            cell.attrs["data-bombyx-field"] = f"{earlier}, {name}" if earlier and earlier != name else name
            cell.attrs["data-bombyx-column"] = cell.attr("data-bombyx-column") or str(column)
    root.remove(_ACTIVE)
    for element in root.iter_elements(include_self=True):
        for name in [name for name in element.attrs if name.startswith("on")]:
            del element.attrs[name]
    head = root.select_one("head") or root
    head.insert(0, Element("base", {"href": base}))
    head.append(sheet := Element("style"))
    sheet.text = style
    return f"<!doctype html>{root.serialize()}"


def _records(
    page: HtmlElement, suggestion: Suggestion | None
) -> list[tuple[Element, list[tuple[int, str, Element]]]]:
    """Each record's element, with the column, the name and the element of each of its values."""
    if suggestion is None or suggestion.option == "json":
        return []
    columns = {name: number for number, name in enumerate(suggestion.names)}
    fields = [Field.parse(f"{name}={source}") for name, source in suggestion.fields.items()]
    found = []
    for element in page.select(suggestion.each):
        if suggestion.option == "table":
            table = element._table()
            for row, line in zip(table.rows, table.lines, strict=True):
                cells = zip(table.names, line, strict=False)
                found.append((row, [(columns[name], name, cell) for name, cell in cells if cell.parent]))
            continue
        values = [
            (columns[field.name], field.name, each._node)
            for field in fields
            if field.selector
            for each in matches(element, field.selector)[: None if field.many else 1]
            if type(each) is HtmlElement
        ]
        found.append((element._node, values))
    return found
