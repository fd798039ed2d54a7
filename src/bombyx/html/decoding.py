"""Bytes to text. turbohtml decides: byte order mark, HTTP charset, declaration, valid UTF-8, detection."""

import re
from functools import lru_cache

import turbohtml
import turbohtml.detect  # registers the whatwg-* codecs

_HTTP_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.I | re.A)
# A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!(?i:utf-16))([\w.:-]+)""")


def parse(
    markup: str | bytes | memoryview, encoding: str | None = None, positions: bool = False
) -> turbohtml.Document:
    """The library's tree for this markup. It names the encoding in which it read the bytes."""
    return turbohtml.parse(
        markup,  # type: ignore[arg-type]
        encoding=encoding,
        detect_encoding=True,
        positions=positions,
        scripting=True,  # as in a browser, what is in <noscript> cannot change the rest of the tree
        allow_declarative_shadow_roots=False,
    )


@lru_cache(maxsize=256)
def encoding_named(label: str) -> str | None:
    """The WHATWG name of the encoding that a label stands for, or None for an unknown label."""
    try:
        return parse(b"", label).encoding
    except LookupError:
        return None


@lru_cache(maxsize=64)
def _declared_in(content_type: str) -> str | None:
    charset = _HTTP_CHARSET.search(content_type)
    return encoding_named(charset[1]) if charset else None


def opening(body: bytes | memoryview, size: int) -> str:
    """The ASCII characters in the first bytes, whatever the encoding: enough to tell what kind of file it is."""
    return str(body[:size], "ascii", "ignore").replace("\0", "")


class Source:
    """A body with its encoding, text and HTML tree, each made on first use."""

    _tree: turbohtml.Document | None = None
    _encoding: str | None = None
    _text: str | None = None

    def __init__(self, body: bytes | memoryview, content_type: str) -> None:
        self.body, self.content_type = body, content_type
        self._label = _declared_in(content_type)
        # The library reads <meta> but no XML declaration. In HTML, <meta> outranks one.
        if self._label is None and (declared := _XML_DECLARATION.match(body)):
            has_meta = "text/html" in content_type and "charset" in opening(body, 1024).lower()
            self._label = None if has_meta else encoding_named(declared[1].decode())

    @property
    def _is_binary(self) -> bool:
        """Whether the body is a file such as an archive, whose tree would take 40 times its size."""
        if "html" in self.content_type or b"\0" not in bytes(self.body[:2048]):
            return False
        return not opening(self.body, 2048).lstrip().startswith("<")  # UTF-16 has zero bytes too

    @property
    def tree(self) -> turbohtml.Document:
        """The body parsed as HTML. A binary file gives an empty page."""
        if self._tree is None:
            self._tree = parse(b"" if self._is_binary else self.body, self._label)
        return self._tree

    @property
    def encoding(self) -> str:
        """The WHATWG name of the body's encoding."""
        if self._encoding is None:
            if self._label:  # only a byte order mark can outrank it
                read = parse(self.body[:3], self._label)
            elif "json" in self.content_type or self._is_binary:  # what looks like a tag here is none
                read = parse(bytes(self.body).replace(b"<", b" "))
            else:
                read = self.tree
            # The library's name for undeclared ASCII is windows-1252. It is valid UTF-8, which ranks higher.
            guessed = read.encoding == "windows-1252" and read.encoding_confidence == "tentative"
            self._encoding = "UTF-8" if guessed and bytes(self.body).isascii() else str(read.encoding)
        return self._encoding

    @property
    def text(self) -> str:
        """The body as text, with no byte order mark."""
        if self._text is None:
            self._text = str(self.body, f"whatwg-{self.encoding}").removeprefix("\ufeff")
        return self._text


def decode(body: bytes | memoryview, content_type: str) -> tuple[str, str]:
    """The text, and the WHATWG name of its encoding."""
    source = Source(body, content_type)
    return source.text, source.encoding
