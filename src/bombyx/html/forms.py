"""What a browser sends for a form, by the HTML standard's rules for the entry list."""

import copy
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
from bombyx.html.decoding import encoding_named, parse

_CONTROLS = "input,select,textarea,button"
_ENABLED = f":is({_CONTROLS}):not(:disabled, datalist *, svg > *, math > *)"
_STRAY = f"form form, :is({_CONTROLS}):not(form *)"
_FORM_END = re.compile(r"</form(?:[\s/][^<>]*)?>", re.I)
_HAS_DIRECTION = ("text", "search", "textarea")
_SPACES = re.compile(r"[ \t\n\f\r]+")
_COLOR = re.compile(r"#[0-9a-f]{6}")
_NEWLINE = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Upload:
    """A file for a form's file input, to give in the `values` of `submit`. A `Path` does as well.

    Args:
        filename: The name that the server is told.
        content: The file's bytes.
        content_type: Its media type.
    """

    filename: str
    content: bytes
    content_type: str = "application/octet-stream"


Entries = list[tuple[str, str | Upload]]


@dataclass(frozen=True)
class Submission:
    """What a form sends, and to where. `action` is as the page wrote it."""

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
    """What `form` sends. `source` and `encoding` are the page's; `values` and `click` are as for `submit`."""
    controls = _controls(document, source, form)
    submitter = _submitter(controls, click, values)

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
    return quote_plus(_bytes(text, encoding), safe="*").replace("~", "%7E")


def _kind(control: Element) -> str:
    if control.tag == "button":
        kind = (control.attr("type") or "").lower()
        return kind if kind in ("button", "reset") else "submit"
    return (control.attr("type") or "text").lower() if control.tag == "input" else control.tag


def _controls(document: Document, source: str, form: Element) -> list[Element]:
    """The enabled controls that belong to the form, in document order."""
    if form.closest("noscript") is not None:  # a browser with no scripts would send it
        return form.select(f"{_ENABLED}:not(template *)")
    # Where forms do not nest and each control is inside one, the tree tells whose it is.
    own = (
        set(form.select(_CONTROLS)) if document.select_one(_STRAY) is None else _owned(document, source, form)
    )
    form_id = form.attr("id")
    return [
        control
        for control in document.select(f"{_ENABLED}:not(noscript *, template *)")
        if (control in own if (named := control.attr("form")) is None else named == form_id)
    ]


def _owned(document: Document, source: str, form: Element) -> set[Element]:
    """The controls between the form's start and end tags, and those inside it while no form is open.

    The tree may put them elsewhere, as it does for <table><form><tr>, and keeps no trace of an end tag.
    So the page is parsed again with a mark after each, and the parser decides which of them are real.
    """
    marked = parse(_FORM_END.sub(r"\g<0><template form-end></template>", source), positions=True)
    parts = f":is(form,{_CONTROLS}):not(noscript *, template *)"
    originals = dict(zip(marked.select(parts), document.select(parts), strict=False))
    ends = marked.select("template[form-end]:not(template *)")
    owned, open_form = set(), None
    for node in sorted([*originals, *ends], key=lambda node: node.position or (0, 0)):
        if node.tag in ("form", "template"):
            open_form = originals.get(node)
        elif (open_form or originals[node].closest("form")) == form:
            owned.add(originals[node])
    return owned


def _submitter(
    controls: list[Element], click: str | bool | None, values: Mapping[str, Any]
) -> Element | None:
    """The button that `click` names; else the one that `values` names; else the first."""
    buttons = [control for control in controls if _kind(control) in ("submit", "image")]
    if not isinstance(click, str):
        # A hidden field often has the name of a button. Then a value for that name is for the field.
        fields = {control.attr("name") for control in controls if _kind(control) not in ("submit", "image")}
        given = {
            name: str(value) for name, value in values.items() if value is not None and name not in fields
        }
        named = [button for button in buttons if button.attr("name") in given]
        exact = [button for button in named if button.attr("value") == given[button.attr("name") or ""]]
        return None if click is False else next(iter(exact or named or buttons), None)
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
            unplaced.pop(name, None)
        elif name in values:
            wanted = values[name]
            if kind == "checkbox" and isinstance(wanted, bool):
                unplaced.pop(name, None)
                entries += [(name, control.attr("value", "on") or "")] * wanted
            elif name in unplaced:
                entries += _given({name: unplaced.pop(name)})
        elif name and (kind != "radio" or radios.get(name) == control):
            entries += [(name, value) for value in _own_values(control, kind, encoding)]
        if name and kind in _HAS_DIRECTION and (direction := control.attr("dirname")):
            around = control.closest("[dir]")
            entries.append(
                (direction, "rtl" if around is not None and around.matches("[dir=rtl i]") else "ltr")
            )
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
                yield option.attr("value", _SPACES.sub(" ", option.text).strip(" ")) or ""
    elif kind == "textarea":
        yield control.text
    elif kind == "file":
        yield Upload("", b"")
    elif kind == "hidden" and (control.attr("name") or "").lower() == "_charset_":
        yield encoding
    elif kind in ("hidden", "submit"):
        yield "Submit" if value is None and kind == "submit" and control.tag == "input" else value or ""
    elif kind == "color":
        yield color if _COLOR.fullmatch(color := (value or "").strip().lower()) else "#000000"
    else:  # the library cleans the value as its type asks: a range is clamped, a bad number or date is emptied
        yield from (text for _, text in Element("form", children=[copy.copy(control)]).form_data())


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
