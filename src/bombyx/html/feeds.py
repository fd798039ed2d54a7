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
    waiting = [(node, url) for node in xml.parse(text)[0]]
    while waiting:
        element, base = waiting.pop()
        if type(element) is not Element or _name(element) == "div":  # a <div> holds an entry's XHTML content
            continue
        base = _base_within(element, base)
        if _name(element) in _ENTRIES:
            yield _entry(element, base)
        # Entries are searched too: one whose end tag is missing holds all the later ones.
        waiting += [(child, base) for child in element][::-1]


def _entry(entry: Element, base: str) -> tuple[str, str]:
    fields = list(_fields(entry))
    dates = {_name(field): _own_text(field) for field in reversed(fields)}
    _, link, holder = min(_links(entry, fields), key=lambda found: found[0], default=(0, "", entry))
    url = link and urls.join(base if holder == entry else _base_within(holder, base), link)
    return url or "", next(filter(None, map(dates.get, _DATES)), "")


def _base_within(element: Element, outer: str) -> str:
    declared = element.attr("xml:base")
    return (declared and urls.join(outer, declared)) or outer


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
        elif name in ("guid", "id") and not is_foreign and link.lower().startswith(("http://", "https://")):
            said = [field.attr(key) for key in field.attrs if key.lower() == "ispermalink"]
            if said != ["false"]:
                yield 4, link, field
    if about := entry.attr("rdf:about"):
        yield 5, about, entry
