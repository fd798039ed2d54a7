"""Nested XML that is always well-formed."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.parsers import expat

from bombyx.base.items import decode_lines
from bombyx.html.xml import NOT_XML_CHARACTERS
from bombyx.outputs.document import Document, scalar_text
from bombyx.outputs.pipeline import FilePipeline

_MAY_BE_FORBIDDEN = re.compile(rb"\\(?:u00[01]|[bf])")


class XmlPipeline(FilePipeline):
    """Writes an element for each item, a child for each field, and an <item> for each member of a list.

    `path` is the file. `root_element` and `item_element` name the outermost element and each item's.
    """

    def __init__(
        self, path: str | os.PathLike[str], root_element: str = "items", item_element: str = "item"
    ) -> None:
        super().__init__(path)
        self.root_element = root_element
        self.item_element = item_element

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Tree(path, _tag(self.root_element), _tag(self.item_element))


def _is_name(name: str) -> bool:
    # Parsers differ on which letters a name may hold. Expat's rules are the strictest in use.
    try:
        expat.ParserCreate().Parse(f"<{name}/>", True)
    except expat.ExpatError:
        return False
    return True


@lru_cache(maxsize=4096)
def _tag(key: str) -> str:
    name = "".join(c if (c.isalnum() or c == ".") and _is_name(f"_{c}") else "_" for c in key)
    return name if _is_name(name) else f"_{name}"


def _element(tag: str, value: Any) -> str:
    if type(value) is dict:
        inner = "".join([_element(_tag(key), child) for key, child in value.items()])
    elif type(value) is list:
        inner = "".join([_element("item", child) for child in value])
    else:
        inner = scalar_text(value).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"<{tag}>{inner}</{tag}>"


class Tree(Document):
    """An element named `item` for each line, inside one named `root`."""

    format = "xml"

    def __init__(self, path: Path, root: str, item: str) -> None:
        super().__init__(path)
        self._root, self._item = root, item

    def memo(self) -> bytes:
        return f"{self._root} {self._item}".encode()

    def refused(self, lines: bytes) -> list[tuple[int, str]]:
        if not (_MAY_BE_FORBIDDEN.search(lines) or b"\xef\xbf" in lines):
            return []
        return [
            (
                place,
                f"XML has no way to write a character in it: U+{ord(found[0]):04X}. Remove it in a pipeline",
            )
            for place, item in enumerate(decode_lines(lines))
            if (found := NOT_XML_CHARACTERS.search(_element("item", item)))
        ]

    def header(self) -> bytes:
        return f'<?xml version="1.0" encoding="UTF-8"?>\n<{self._root}>\n'.encode()

    def encode(self, lines: bytes) -> bytes:
        text = "".join([f"  {_element(self._item, item)}\n" for item in decode_lines(lines)])
        return NOT_XML_CHARACTERS.sub("\ufffd", text).replace("\r", "&#13;").encode()

    def footer(self) -> bytes:
        return f"</{self._root}>\n".encode()
