"""A PDF as Markdown. pdf-inspector finds headings and tables, and PDFium reads the pages that it fails on."""

import re
from contextlib import closing
from functools import cached_property
from typing import Any

import pdf_inspector

_CAPTION_LENGTH = 100
"""A picture with less text than this on its page is taken for a scan with a stamp or a page number."""
_NO_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
"""What a font gives that does not say which letters it draws."""

_SPLIT = re.compile(r"-(?<=[^\W\d_]{2}-)[ \n]([^\W\d_]{2,}+)\b")
_FENCE = re.compile(r"^[ \t]*`{3,}[ \t]*$", re.M)
_OWN_MARKUP = re.compile(r"</?(?:u|sub)>|</sup>|(<sup>)|\[(https?://[^\s\[\]]+)\]\(\2\)")
_LIVE = re.compile(r"\\(?=[^\w\s|])|`|<(?=[A-Za-z/!?])|\](?=[(:])|~(?=~~)")


def _inert(markdown: str) -> str:
    """The library escapes nothing, so a text that looks like HTML or a link would be read as one."""
    parts = _FENCE.split(markdown.replace("\r", "\n"))
    for place in range(0, len(parts), 2):  # the others are code
        text = _OWN_MARKUP.sub(lambda found: "^" if found[1] else found[2] or "", parts[place])
        parts[place] = _LIVE.sub(r"\\\g<0>", text)
    return "```".join(parts) + "\n```" * (len(parts) % 2 == 0)


def _rejoined(text: str) -> str:
    """Mend the words that were split at a line's end. What follows "pre- and" is a word elsewhere, so that stays."""
    words = set(re.findall(r"\w+", _SPLIT.sub(" ", text))) if _SPLIT.search(text) else ()
    return _SPLIT.sub(
        lambda found: found[0] if found[1] in words or not found[1].islower() else found[1], text
    )


def _has_sparse_table(markdown: str) -> bool:
    rows = "".join(re.findall(r"^\|.*", markdown, re.M))
    return len(re.findall(r"\|(?=\|)", rows)) * 2 > rows.count("|")


def _keeps_order(markdown: str, plain: str) -> bool:
    """Whether most words have the neighbours that they have in the plain text."""
    ours, theirs = (re.findall(r"[^\W_]+", text) for text in (markdown, plain))
    wanted = set(zip(theirs, theirs[1:], theirs[2:], strict=False))
    return len(wanted.intersection(zip(ours, ours[1:], ours[2:], strict=False))) >= 0.8 * len(wanted)


class _Plain:
    """The same file in PDFium, which is opened only if a page needs it."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def pages(self) -> Any:
        import pypdfium2

        return pypdfium2.PdfDocument(self._data)

    def text(self, number: int) -> str:
        with closing(self.pages[number]) as page:
            text: str = page.get_textpage().get_text_range()
        return text.replace("\r\n", "\n").replace("\ufffe", "").strip()  # U+FFFE is a hyphen at a line's end

    def is_blank(self, number: int) -> bool:
        with closing(self.pages[number]) as page:
            return next(page.get_objects(), None) is None

    def close(self) -> None:
        if "pages" in vars(self):
            self.pages.close()


def read(data: bytes) -> tuple[str, list[int]]:
    """The Markdown, and the numbers of the pages that are scans. If they all are, there is no Markdown."""
    with closing(_Plain(data)) as plain:
        try:
            found = pdf_inspector.extract_pages_markdown_bytes(data).pages
            pages = [(page.markdown.strip(), page.ocr_reason) for page in found]
        except ValueError:
            pages = []
        texts, scanned, has_text = [], [], False
        for number, (text, doubt) in enumerate(pages or [("", None)] * len(plain.pages)):
            is_scan = False
            if text and _has_sparse_table(text) and not _keeps_order(text, own := plain.text(number)):
                text = own  # lists and indented lines were taken for columns
            elif not text:  # as for a scan that has been through OCR, or a page of few words
                text = plain.text(number)
                if len(_NO_CHARACTER.findall(text)) * 10 > len(text):
                    text = ""
                is_picture = doubt == "scanned" and len(text) < _CAPTION_LENGTH
                is_scan = is_picture or not (text or doubt == "no_text" or plain.is_blank(number))
            if is_scan:
                scanned.append(number + 1)
            has_text |= bool(text) and not is_scan
            texts.append(_inert(text))
    return _rejoined("\n\n".join(filter(None, texts))) if has_text else "", scanned
