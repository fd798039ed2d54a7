"""Pages that scripts draw, whose text for other readers stands in a <noscript>."""

from turbohtml import Element

_MIN_LENGTH = 500
"""A shorter text is a plea to switch scripts on."""


def show_fallback(body: Element) -> None:
    """Turns a <noscript> that has most of the page's text into a <div>. Give it a copy, without scripts."""
    long = [
        (size, each) for each in body.select("noscript") if (size := len(each.text.strip())) > _MIN_LENGTH
    ]
    total = len(body.to_text()) if long else 0
    for size, fallback in long:
        if size * 2 > total:
            fallback.tag = "div"
