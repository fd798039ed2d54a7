"""What to write in place of what Scrapy, BeautifulSoup and requests have taught."""

import re
from typing import NoReturn

from bombyx.base.errors import SelectorError

_SCRAPY_PSEUDO = re.compile(r"(?P<below>\s+\*?|^\*)?::(?:text|attr\(\s*['\"]?(?P<name>[^)'\"]*)['\"]?\s*\))")

_SOUP_SEARCHES = {
    "find": "select_first('div.price'), with a CSS selector",
    "find_all": "select('div.price'), with a CSS selector",
    "findAll": "select('div.price'), with a CSS selector",
    "select_one": "select_first(selector)",
}

ON_ELEMENTS = {
    "Scrapy's or BeautifulSoup's": {
        "get": ".attr(name) for an attribute, .text for the text or .html for the markup"
    },
    "Scrapy's": {"getall": ".text or .html", "extract": ".text or .html", "attrib": ".attr(name) or .attrs"},
    "BeautifulSoup's": {
        **_SOUP_SEARCHES,
        "get_text": ".text",
        "string": ".text",
        "name": ".tag",
        "has_attr": "name in element.attrs",
        "parent": "xpath_first('..')",
        "find_parent": "xpath_first('ancestor::div[1]')",
        "find_next_sibling": "xpath_first('following-sibling::*[1]')",
    },
}
ON_RESPONSES = {
    "requests'": {"status_code": ".status", "content": ".body", "ok": ".status_ok"},
    "BeautifulSoup's": {**_SOUP_SEARCHES, "get_text": "text_from('body')"},
}
_FIRST_MATCH = "text_from(selector), attr_from(selector, name), or select_first(selector).html for the markup"
_EVERY_MATCH = "select_texts(selector), select_attrs(selector, name), or each element's .html for the markup"
ON_CSS_MATCHES = {
    "Scrapy's": {
        "get": _FIRST_MATCH,
        "extract_first": _FIRST_MATCH,
        "getall": _EVERY_MATCH,
        "extract": _EVERY_MATCH,
        "attrib": "attr_from(selector, name)",
        "re": "re(pattern) on each element, or on select_first(selector)",
        "re_first": "select_first(selector).re_first(pattern)",
        "css": "one selector with a space in it, or css() on each element",
        "xpath": "xpath() on each element",
    },
}
_THE_LIST = "the result of xpath() as it is: it is a list already"
ON_XPATH_MATCHES = {
    "Scrapy's": {
        **ON_CSS_MATCHES["Scrapy's"],
        "get": "xpath_first(expression)",
        "extract_first": "xpath_first(expression)",
        "getall": _THE_LIST,
        "extract": _THE_LIST,
        "attrib": "xpath_first(expression).attr(name)",
        "re": "re(pattern) on each element, or the re module on each string",
        "re_first": "re_first(pattern) on an element, or the re module on a string",
    },
}


class HabitError(SelectorError, AttributeError):
    """An AttributeError too, so that `hasattr` keeps working."""


class _Advice:
    """An attribute that raises when it is read. It has no `__set__`, so a program may still set the name."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise HabitError(self._message)


def advise(owner: type, advice: dict[str, dict[str, str]]) -> None:
    """Give a class an attribute for each habit. A `__getattr__` would slow down all its other attributes."""
    for library, replacements in advice.items():
        for name, replacement in replacements.items():
            if not hasattr(owner, name):
                setattr(owner, name, _Advice(f"'.{name}' is {library}. Use {replacement}."))


def invalid_selector(selector: str, error: Exception) -> SelectorError:
    """The error for a CSS selector that cannot be read, with what was probably meant."""
    if str(selector).startswith(("/", "./", "(")):
        return SelectorError(f"{selector!r} is not a CSS selector. For XPath, use xpath().")
    pseudo = _SCRAPY_PSEUDO.search(str(selector))
    if pseudo is None:
        return SelectorError(f"{selector!r} is not a valid CSS selector: {error}")
    target, name = _SCRAPY_PSEUDO.sub("", selector).strip(), pseudo["name"]
    if name is not None and (target or pseudo["below"]):
        target = f"{target} [{name}]".strip() if pseudo["below"] else target
        use = f"attr_from({target!r}, {name!r}) for the first value, or select_attrs({target!r}, {name!r}) for all"
    elif name is not None:
        use = f"the element's attr({name!r})"
    elif target:
        use = f"text_from({target!r}) for the first match's whole text, or select_texts({target!r}) for each match's"
    else:
        use = "the element's .text for its whole text"
    if name is None:
        nodes = "./text()" if target and not pseudo["below"] else ".//text()"
        use += f". For the separate text nodes that Scrapy gives, use xpath({nodes!r}) on an element"
    return SelectorError(f"{selector!r} is Scrapy syntax. Use {use}.")
