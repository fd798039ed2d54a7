"""XML as sites really serve it, made fit for a strict parser. No DTD is ever read."""

import re
from collections import Counter
from html import escape
from html.entities import html5

import turbohtml

from bombyx.base.errors import SelectorError
from bombyx.html.decoding import opening

_PROLOG = r"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE(?:[^>\[]|\[.*?\](?=\s*>))*+>)*+"
_ROOT = re.compile(_PROLOG + r"(?=<([^\s/>!?]*)(?![!?]))", re.S | re.I)
_HTML_DOCTYPE = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*+>\s*+)?<!doctype html", re.I)
"""How most pages start. It spares them the search for the root."""
_XML_ROOTS = frozenset({"rss", "feed", "urlset", "sitemapindex", "rdf:rdf"})
_CDATA_OR_COMMENT = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.S)
_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)(?:#(\d{1,7});|#[xX]([0-9a-fA-F]{1,6});|(\w+;))?")
_DEFAULT_NAMESPACE = re.compile(r"""(<[^<>]*?)\sxmlns\s*=\s*(?:"[^"<]*"|'[^'<]*')""")
_PREFIX = re.compile(r"""xmlns:([\w.-]+)\s*=\s*["']([^"'<]*)""")
_LETTER = (
    r"A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf"
)
_WORD = rf"[{_LETTER}][{_LETTER}0-9.\xb7\u0300-\u036f-]*+"
_NAME = rf"{_WORD}(?::{_WORD})?"
# These two stay strings, since they are slow to compile and only broken XML needs them.
_MARKUP = rf"""<(/?)({_NAME})((?:[^<>"']|"[^"<]*"|'[^'<]*')*+)>|<\?[^<>]*>|[<>]"""
_ATTRIBUTE = rf"""({_NAME})(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?"""

NOT_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def is_xml(body: bytes | memoryview, content_type: str) -> bool:
    """Whether the Content-Type, the declaration or the root element says XML, and the root is not <html>."""
    root = None if _HTML_DOCTYPE.match(body) else _ROOT.match(opening(body, 8192))
    if root is None or (name := root[1].lower()) == "html" or "<!doctype html" in root[0].lower():
        return False
    said_so = "xml" in content_type and "html" not in content_type
    return said_so or name in _XML_ROOTS or "<?xml" in root[0]


def tidy(text: str) -> str:
    """The text with no comments, CDATA as plain text, and only the references that XML knows."""
    text = _CDATA_OR_COMMENT.sub(lambda found: escape(found[1] or "", quote=False), text)
    return NOT_XML_CHARACTERS.sub("", _AMPERSAND.sub(_reference, text))


def _reference(found: re.Match[str]) -> str:
    if found[1] or found[2]:
        code = int(found[1]) if found[1] else int(found[2], 16)
        return escape(chr(code)) if code < 0x110000 else ""
    return escape(html5.get(found[3] or "", found[0]))


def _from_root(text: str) -> str:
    root = _ROOT.match(text)
    return tidy(text[root.end() if root else 0 :])


def well_formed(text: str) -> turbohtml.Document | None:
    """The document, or None if its tags would need repair."""
    try:
        return turbohtml.parse_xml(_from_root(text))
    except turbohtml.HTMLParseError:
        return None


def parse(text: str, keep_defaults: bool = False) -> tuple[turbohtml.Document, tuple[tuple[str, str], ...]]:
    """The document, and its namespace prefixes for XPath.

    Default namespaces are dropped unless `keep_defaults`, so that a selector spells each name as the document does.
    """

    def strict(markup: str) -> turbohtml.Document:
        return turbohtml.parse_xml(markup if keep_defaults else _DEFAULT_NAMESPACE.sub(r"\1", markup))

    text = _from_root(text)
    try:
        document = strict(text)
    except turbohtml.HTMLParseError:
        text = _balanced(text)
        try:
            document = strict(text)
        except turbohtml.HTMLParseError as error:
            raise SelectorError(f"this XML is broken beyond repair: {error.error.code}") from None
    return document, tuple(dict(_PREFIX.findall(text)).items())


def _balanced(text: str) -> str:
    """Well-formed markup: every tag closed, every attribute quoted, every prefix declared."""
    stack: list[str] = []
    unclosed: Counter[str] = Counter()
    known = dict(_PREFIX.findall(text))

    def rewrite(tag: re.Match[str]) -> str:
        closing, name, rest = tag.groups()
        if name is None:
            return escape(tag[0]) if len(tag[0]) == 1 else ""
        name = name.removeprefix("xmlns:")  # no element may have that prefix
        if closing:
            ends = []
            # The root stays open to the end, so that what follows it is kept.
            while unclosed[name] and len(stack) > 1:
                unclosed[last := stack.pop()] -= 1
                ends.append(f"</{last}>")
                if last == name:
                    break
            return "".join(ends)
        fields = {key: "".join(value) for key, *value in re.findall(_ATTRIBUTE, rest.removesuffix("/"))}
        fields = {key: value for key, value in fields.items() if not key.startswith("xmlns:")}
        for prefix in {key.partition(":")[0] for key in (name, *fields) if ":" in key} - {"xml"}:
            fields[f"xmlns:{prefix}"] = known.get(prefix) or f"urn:{prefix}"
        written = "".join(f' {key}="{value.replace(chr(34), "&quot;")}"' for key, value in fields.items())
        if rest.endswith("/") and stack:
            return f"<{name}{written}/>"
        if stack:
            unclosed[name] += 1
        stack.append(name)
        return f"<{name}{written}>"

    body = re.sub(_MARKUP, rewrite, text)
    if not stack:
        return f"<root>{body}</root>"
    return body[body.index("<") :] + "".join(f"</{name}>" for name in reversed(stack))
