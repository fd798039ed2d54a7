"""Selectors for a page's pager, of a kind that will find it on the next page too."""

from __future__ import annotations

from collections.abc import Iterator

from turbohtml import Element

from bombyx.html.element import HtmlElement
from bombyx.html.page import Page
from bombyx.html.records import hooks
from bombyx.html.records.fields import matches


def selector_of(control: Element, page: Page) -> str | None:
    """A selector that finds this link or button, and nothing that leads elsewhere."""
    assert page.document.root is not None
    root = HtmlElement(page.document.root, page)
    for selector in _choices(control):
        found = [each._node for each in matches(root, selector)]
        if control in found and all(
            (n.attr("href"), n.text) == (control.attr("href"), control.text) for n in found
        ):
            return selector
    return None


def _choices(control: Element) -> Iterator[str]:
    tag, is_link = control.tag if control.tag.isalpha() else "", bool(control.attr("href"))
    yield f"{tag}[rel~=next]"
    for name in ("aria-label", "title", "data-testid"):
        if _is_plain(value := control.attr(name) or ""):
            yield f'{tag}[{name}="{value}"]'
    for holder, pattern in ((control, tag + "{}"), (control.parent, "{} " + tag)):
        names = (holder.attr("class") or "").split() if type(holder) is Element else []
        named = [hook for name in names if (hook := hooks.class_hook(name))]
        named += [
            (1, f"#{name}") for name in [control.attr("id") or ""] if name.replace("-", "_").isidentifier()
        ]
        yield from (
            pattern.format(hook) for _, hook in sorted(named) if not is_link or "next" in hook.lower()
        )
    if is_link and _is_plain(text := " ".join(control.text.split())):
        yield f'//a[normalize-space()="{text}"]'
    for mark in ("[aria-current]", ".current", ".active", "strong") if is_link else ():
        yield from (f"{mark} + a", f"{mark} + * a", f":has(> {mark}) + * a")


def _is_plain(text: str) -> bool:
    """Whether it can stand in quotes, and will be the same on the next page."""
    return bool(text) and text.isprintable() and not any(c in '"\\' or c.isdigit() for c in text)
