"""What a browser sends for a form, by the HTML standard's rules for the entry list."""

from __future__ import annotations

import hashlib
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from turbohtml import Document, Element

from bombyx.base.errors import SelectorError
from bombyx.base.urls import field_pairs, form_bytes
from bombyx.html import parsing
from bombyx.html.decoding import encoding_named

_CONTROLS = "input,select,textarea,button"
_STRAY = f"form form, :is({_CONTROLS}):not(form *)"
_CONTROL_TAGS = [f"<{name}".encode() for name in _CONTROLS.split(",")]
_UNRESERVED = re.compile(r"[\w*.-]*", re.A)
_NEWLINE = re.compile(r"\r\n|\r|\n")
_OWNER = "data-bombyx-form"


@dataclass(frozen=True)
class Upload:
    """A file for a form's file input. A `Path` does as well."""

    filename: str
    content: bytes
    content_type: str = "application/octet-stream"


Entries = list[tuple[str, str | Upload]]


@dataclass(frozen=True)
class Submission:
    method: str
    action: str
    body: bytes
    """For a GET, the query."""
    content_type: str


def submission(
    document: Document,
    source: str,
    form: Element,
    encoding: str,
    values: Mapping[str, Any],
    click: str | bool | None,
) -> Submission:
    controls = _controls(document, source, form)
    submitter = _submitter(controls, click)

    def setting(name: str) -> str:
        own = None if submitter is None else submitter.attr(f"form{name}")
        return ((form.attr(name) or "") if own is None else own).strip()

    labels = (form.attr("accept-charset") or "").replace(",", " ").split()
    encoding = next(filter(None, map(encoding_named, labels)), encoding)
    entries = _entries(controls, submitter, values, encoding)
    method = "POST" if setting("method").lower() == "post" else "GET"
    kind = setting("enctype").lower() if method == "POST" else ""
    if kind == "multipart/form-data":
        return Submission(method, setting("action"), *_multipart(entries, encoding))
    texts = [(name, value.filename if isinstance(value, Upload) else value) for name, value in entries]
    if kind == "text/plain":
        body = b"".join(_bytes(f"{name}={value}\r\n", encoding) for name, value in texts)
        return Submission(method, setting("action"), body, kind)
    query = "&".join([f"{_escaped(name, encoding)}={_escaped(value, encoding)}" for name, value in texts])
    return Submission(method, setting("action"), query.encode(), "application/x-www-form-urlencoded")


def _bytes(text: str, encoding: str) -> bytes:
    return form_bytes(_NEWLINE.sub("\r\n", text), encoding)


def _escaped(text: str, encoding: str) -> str:
    return (
        text
        if _UNRESERVED.fullmatch(text)
        else quote_plus(_bytes(text, encoding), safe="*").replace("~", "%7E")
    )


def _kind(control: Element) -> str:
    if control.tag == "button":
        kind = (control.attr("type") or "").lower()
        return kind if kind in ("button", "reset") else "submit"
    return (control.attr("type") or "text").lower() if control.tag == "input" else control.tag


def _controls(document: Document, source: str, form: Element) -> list[Element]:
    """The enabled controls that belong to the form, in document order."""
    # If nothing strays, or the tags come out of the tree as they went in, no form was closed early.
    if document.select_one(_STRAY) is None or _outline(source) == _outline(document.serialize()):
        own = set(form.select(_CONTROLS))
    else:
        number = str(document.select("form").index(form))
        document = parsing.parse(_marked(source))
        own = {control for control in document.select(_CONTROLS) if _owner(control) == number}
    form_id = form.attr("id")
    return [
        control
        for control in document.select(f":is({_CONTROLS}):not(:disabled, datalist *, noscript *)")
        if (control in own if (named := control.attr("form")) is None else named == form_id)
    ]


def _outline(markup: str) -> list[list[list[int]]]:
    """How many controls of each kind stand between one form tag and the next."""
    forms = markup.encode(errors="ignore").lower().split(b"<form")
    return [[list(map(part.count, _CONTROL_TAGS)) for part in form.split(b"</form")] for form in forms]


def _owner(control: Element) -> str | None:
    around = control.closest("form")
    return control.attr(_OWNER) or (None if around is None else around.attr(_OWNER))


def _marked(source: str) -> str:
    """The source with each form and control marked with the number of the form that is open there.

    A control belongs to the form whose start tag came before it, even where the tree says
    otherwise, as it does for <table><form><tr>. The tree keeps no trace of that.
    """
    forms, is_open = -1, False

    def mark(tag: re.Match[str]) -> str:
        nonlocal forms, is_open
        name = (tag["name"] or tag["raw"] or "").lower()
        if name == "form":
            forms += not tag["end"] and not is_open
            is_open = not tag["end"]
        if tag["end"] or not is_open or name not in ("form", *_CONTROLS.split(",")):
            return tag[0]
        return f'<{name} {_OWNER}="{forms}"{tag[0][len(name) + 1 :]}'

    return parsing.TAG.sub(mark, source)


def _submitter(controls: list[Element], click: str | bool | None) -> Element | None:
    buttons = [control for control in controls if _kind(control) in ("submit", "image")]
    if not isinstance(click, str):
        return None if click is False else next(iter(buttons), None)
    for button in buttons:
        if click in (button.attr("name"), button.attr("value"), button.attr("id"), button.text.strip()):
            return button
    try:
        return next(button for button in buttons if button.matches(click))
    except (StopIteration, ValueError):
        known = [button.attr("name") or button.attr("value") or button.text.strip() for button in buttons]
        raise SelectorError(f"the form has no submit button {click!r}. Its buttons are {known}") from None


def _entries(
    controls: list[Element], submitter: Element | None, values: Mapping[str, Any], encoding: str
) -> Entries:
    entries: Entries = []
    unplaced = dict(values)
    radios = {c.attr("name"): c for c in controls if _kind(c) == "radio" and c.attr("checked") is not None}
    for control in controls:
        name, kind = control.attr("name") or "", _kind(control)
        if kind in ("submit", "image", "button", "reset") and control != submitter:
            continue
        if kind == "image":
            entries += [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
        elif name in values:
            wanted = values[name]
            if kind == "checkbox" and isinstance(wanted, bool):
                unplaced.pop(name, None)
                entries += [(name, control.attr("value", "on") or "")] * wanted
            elif name in unplaced:
                entries += _given({name: unplaced.pop(name)})
        elif name and (kind != "radio" or radios.get(name) == control):
            entries += [(name, value) for value in _own_values(control, kind, encoding)]
    return entries + _given(unplaced)


def _given(values: Mapping[str, Any]) -> Entries:
    def entry(value: Any) -> str | Upload:
        if isinstance(value, Path):
            content_type = mimetypes.guess_type(value.name)[0] or Upload.content_type
            return Upload(value.name, value.read_bytes(), content_type)
        return value if isinstance(value, Upload) else str(value)

    return [(name, entry(value)) for name, value in field_pairs(values)]


def _own_values(control: Element, kind: str, encoding: str) -> Iterator[str | Upload]:
    value = control.attr("value")
    if kind in ("checkbox", "radio"):
        if control.attr("checked") is not None:
            yield "on" if value is None else value
    elif kind == "select":
        options = control.select("option")
        chosen = [option for option in options if option.attr("selected") is not None]
        if control.attr("multiple") is None:
            is_list = (control.attr("size") or "1").strip() not in ("0", "1")
            chosen = chosen[-1:] or [o for o in options if not is_list and not o.matches(":disabled")][:1]
        for option in chosen:
            if not option.matches(":disabled"):
                yield option.attr("value", " ".join(option.text.split())) or ""
    elif kind == "textarea":
        yield control.text
    elif kind == "file":
        yield Upload("", b"")
    elif kind == "hidden" and (control.attr("name") or "").lower() == "_charset_":
        yield encoding
    elif kind in ("hidden", "submit"):
        yield "Submit" if value is None and kind == "submit" and control.tag == "input" else value or ""
    else:
        text = _NEWLINE.sub("", value or {"range": "50", "color": "#000000"}.get(kind, ""))
        yield text.strip() if kind in ("email", "url") else text


def _multipart(entries: Entries, encoding: str) -> tuple[bytes, str]:
    def quoted(text: str) -> bytes:
        return _bytes(text, encoding).replace(b"\r\n", b"%0D%0A").replace(b'"', b"%22")

    parts = []
    for name, value in entries:
        head = b'Content-Disposition: form-data; name="%s"' % quoted(name)
        if isinstance(value, Upload):
            head += b'; filename="%s"\r\nContent-Type: %s' % (
                quoted(value.filename),
                quoted(value.content_type),
            )
        parts.append(
            head + b"\r\n\r\n" + (value.content if isinstance(value, Upload) else _bytes(value, encoding))
        )
    # The boundary follows from the content, so that the same form is the same request.
    boundary = b"----bombyx" + hashlib.sha256(b"".join(parts)).hexdigest()[:24].encode()
    body = b"".join(b"--%s\r\n%s\r\n" % (boundary, part) for part in parts) + b"--%s--\r\n" % boundary
    return body, f"multipart/form-data; boundary={boundary.decode()}"
