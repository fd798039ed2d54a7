"""The entries of an RSS or Atom feed."""

from collections.abc import Iterator

from turbohtml import Element, Node, Text

from bombyx.base import urls
from bombyx.html import xml

_ENTRIES = ("item", "entry")
_OF_SOMETHING_ELSE = frozenset({*_ENTRIES, "source", "author", "contributor", "image", "group", "div"})
"""Elements whose links and dates are not the entry's own."""
_DATES = ("updated", "modified", "lastmod", "pubdate", "published", "issued", "date")


def entries(text: str, url: str) -> Iterator[tuple[str, str]]:
    """Each entry's own URL, or "" if it has none, and its date as written. `url` is the feed's."""
    for entry in xml.parse(text)[0].iter_elements():
        # An <item> may stand in another, if an end tag is missing, but not in XHTML content.
        if _name(entry) in _ENTRIES and entry.closest("div") is None:
            fields = list(_fields(entry))
            dates = {_name(field): _own_text(field) for field in reversed(fields)}
            link, holder = min(_links(entry, fields), key=lambda found: found[0], default=(0, "", entry))[1:]
            yield (link and _resolved(link, holder, url)), next(filter(None, map(dates.get, _DATES)), "")


def _name(element: Element) -> str:
    return element.tag.rpartition(":")[2].lower()


def _own_text(element: Element) -> str:
    return "".join(child.data for child in element if type(child) is Text).strip()


def _fields(entry: Element) -> Iterator[Element]:
    """The entry's children, and theirs, since a field with no end tag holds the fields after it."""
    waiting: list[Node] = list(entry)[::-1]
    while waiting:
        if type(field := waiting.pop()) is Element and _name(field) not in _OF_SOMETHING_ELSE:
            yield field
            waiting += list(field)[::-1]


def _links(entry: Element, fields: list[Element]) -> Iterator[tuple[int, str, Element]]:
    """What could be the entry's URL: its rank, with the best lowest, the URL, and the element that gives it."""
    prefix = entry.tag.rpartition(":")[0]
    for field in fields:
        name, is_foreign = _name(field), field.tag.rpartition(":")[0] != prefix
        link = (field.attr("href") or _own_text(field)).strip()
        if name == "link" and link and (field.attr("rel") or "alternate").lower() == "alternate":
            yield 2 * is_foreign + ("html" not in (field.attr("type") or "html")), link, field
        elif name in ("guid", "id") and not is_foreign and link.startswith(("http://", "https://")):
            said = [field.attr(key) for key in field.attrs if key.lower() == "ispermalink"]
            if said != ["false"]:
                yield 4, link, field
    if about := entry.attr("rdf:about"):
        yield 5, about, entry


def _resolved(link: str, holder: Element, url: str) -> str:
    """The link made absolute by the `xml:base` of each element around it, outermost first."""
    for element in reversed([holder, *holder.ancestors]):
        if type(element) is Element and (base := element.attr("xml:base")):
            url = urls.join(url, base) or url
    return urls.join(url, link) or ""
