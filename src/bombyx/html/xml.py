"""XML as sites really serve it, made fit for a strict parser. No DTD is ever read."""

from __future__ import annotations

import re
from collections import Counter
from html import escape
from html.entities import html5

import turbohtml

from bombyx.base.errors import SelectorError
from bombyx.html.decoding import opening

_PROLOG = r"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE(?:[^>\[]|\[.*?\](?=\s*>))*+>)*+"
_ROOT = re.compile(_PROLOG + r"(?=<([^\s/>!?]*)(?![!?]))", re.S | re.I)
_XML_ROOTS = frozenset({"rss", "feed", "urlset", "sitemapindex", "rdf:rdf"})
_CDATA_OR_COMMENT = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.S)
_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)(?:#(\d{1,7});|#[xX]([0-9a-fA-F]{1,6});|(\w+;))?")
_DEFAULT_NAMESPACE = re.compile(r"""(<[^<>]*?)\sxmlns\s*=\s*(?:"[^"<]*"|'[^'<]*')""")
_PREFIX = re.compile(r"""xmlns:([\w.-]+)\s*=\s*["']([^"'<]*)""")
_NAME = r"[A-Za-z_][\w.-]*+(?::[A-Za-z_][\w.-]*+)?"
_MARKUP = re.compile(rf"""<(/?)({_NAME})((?:[^<>"']|"[^"<]*"|'[^'<]*')*+)>|<\?[^<>]*>|[<>]""")
_ATTRIBUTE = re.compile(rf"""({_NAME})(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?""")

NOT_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def is_xml(body: bytes | memoryview, content_type: str) -> bool:
    """Whether the Content-Type, the declaration or the root element says XML, and the root is not <html>."""
    root = None if opening(body, 14).lower() == "<!doctype html" else _ROOT.match(opening(body, 8192))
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


def parse(text: str) -> tuple[turbohtml.Document, tuple[tuple[str, str], ...]]:
    """The document, and its namespace prefixes for XPath.

    Default namespaces are dropped, so that a selector spells each name as the document does.
    """
    root = _ROOT.match(text)
    text = _DEFAULT_NAMESPACE.sub(r"\1", tidy(text[root.end() if root else 0 :]))
    try:
        document = turbohtml.parse_xml(text)
    except turbohtml.HTMLParseError:
        text = _balanced(text)
        try:
            document = turbohtml.parse_xml(text)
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
        fields = {key: "".join(value) for key, *value in _ATTRIBUTE.findall(rest.removesuffix("/"))}
        fields = {key: value for key, value in fields.items() if not key.startswith("xmlns")}
        for prefix in {key.partition(":")[0] for key in (name, *fields) if ":" in key} - {"xml"}:
            fields[f"xmlns:{prefix}"] = known.get(prefix) or f"urn:{prefix}"
        written = "".join(f' {key}="{value.replace(chr(34), "&quot;")}"' for key, value in fields.items())
        if rest.endswith("/") and stack:
            return f"<{name}{written}/>"
        if stack:
            unclosed[name] += 1
        stack.append(name)
        return f"<{name}{written}>"

    body = _MARKUP.sub(rewrite, text)
    if not stack:
        return f"<root>{body}</root>"
    return body[body.index("<") :] + "".join(f"</{name}>" for name in reversed(stack))
