"""What a page and its elements say that they are."""

from __future__ import annotations

import re
from collections.abc import Iterable
from string import ascii_lowercase

from turbohtml import Document, Element

_WORDS_BY_ROLE = {
    "menu": "nav navbar navigation menu menus megamenu submenu subnav breadcrumb breadcrumbs pagination pager "
    "toolbar topbar skip dropdown masthead",
    "footer": "footer foot contentinfo copyright legal colophon disclaimer disclosure",
    "sidebar": "sidebar aside complementary rail sidenav",
    "share": "share sharing social follow print",
    "related": "related recommended recommendations recommendation similar popular trending recent latest "
    "upsell upsells prev previous next also",
    "popup": "cookie cookies consent gdpr modal popup dialog overlay drawer offcanvas tooltip popover",
    "advert": "newsletter subscribe subscription signup login register cta promo ad ads advert "
    "advertisement sponsor sponsored",
    "comment": "comment comments respond replies reviews",
    "byline": "author byline meta bio date tags signature avatar profile stats",
    "control": "filter filters facet facets sort search cart form button btn actions controls",
    "hidden": "unseen",
    "content": "article entry post story body prose markdown description rich richtext main",
}
_ROLE_OF = {word.encode(): role for role, words in _WORDS_BY_ROLE.items() for word in words.split()}
_LETTERS = bytes(code if chr(code) in ascii_lowercase else ord(" ") for code in range(256))
_HUMP = re.compile("[A-Z][a-z]")
_HIDDEN = '[hidden],[aria-hidden=true],[style*="display:none"],[style*="display: none"]'
_MORE_THAN_CLASSES = "[id],[role],[style],[hidden],[aria-hidden]"
_ANCHORS = frozenset({"section", "h1", "h2", "h3", "h4", "h5", "h6", "p", "pre", "table", "dl"})

_SCHEMA_TYPE = re.compile(r'"@type"\s*:\s*"(\w+)"')
_FORUM = re.compile(r"forum|thread|topic|discuss|question|community|/t/|/comments/")
_TYPES_BY_KIND = {
    "forum": {"DiscussionForumPosting", "QAPage"},
    "product": {"Product", "product"},
    "article": {"Article", "BlogPosting", "NewsArticle", "article"},
}


def roles(elements: Iterable[Element]) -> set[str]:
    """The roles, such as "menu", that the elements' tags, classes, ids and ARIA roles name."""
    names = ""
    for element in elements:
        tag, classes = element.tag, element.attr("class") or ""
        names += f" {tag} {classes}"
        if element.matches(_MORE_THAN_CLASSES):
            # The id of a section or a term is made from its text: <section id="cookie-objects"> is no cookie notice.
            if not ("sect" in classes or tag == "dt" or (not classes and tag in _ANCHORS)):
                names += f" {element.attr('id') or ''}"
            names += f" {element.attr('role') or ''} {'unseen' if element.matches(_HIDDEN) else ''}"
    if not names.islower():
        names = _HUMP.sub(_spaced, names).lower()
    # These are often joined to another word, as in "leftsidebar" and "navbar".
    names = names.replace("sidebar", " sidebar ").replace("footer", " footer ").replace(" nav", " nav ")
    return set(filter(None, map(_ROLE_OF.get, names.encode(errors="ignore").translate(_LETTERS).split())))


def _spaced(hump: re.Match[str]) -> str:
    return f" {hump[0]}"


def page_kind(document: Document) -> str:
    """Forum, product, article or other, by the structured data, the canonical URL and the <body>'s class."""
    types: set[str] = set()
    for element in document.select(
        'script[type="application/ld+json"],[itemtype],meta[property="og:type"],link[rel=canonical],body'
    ):
        if element.tag == "script":
            types.update(_SCHEMA_TYPE.findall(element.text))
        elif element.tag in ("link", "body") and _FORUM.search(
            f"{element.attr('href')} {element.attr('class')} {element.attr('id')}"
        ):
            return "forum"
        else:
            types.add((element.attr("itemtype") or element.attr("content") or "").rpartition("/")[2])
    return next((kind for kind, names in _TYPES_BY_KIND.items() if names & types), "other")
