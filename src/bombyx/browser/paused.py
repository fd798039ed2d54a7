"""Between Chromium's Fetch domain and Bombyx: a paused request as a `Request`, and an answer as its reply."""

import base64
import re
from collections.abc import Iterator
from http.client import responses

from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.browser.protocol import Event
from bombyx.http.request import Request
from bombyx.http.response import REDIRECT_STATUSES, HtmlResponse
from bombyx.net.received import exact_text
from bombyx.net.transport import INITIATOR

_UNSEEN = frozenset(
    {"Image", "Media", "Font", "Ping", "Manifest", "TextTrack", "CSPViolationReport", "Prefetch"}
)
_OURS_TO_SET = frozenset({"host", "user-agent", "accept-encoding", "content-length"})
_ABOUT_THE_WIRE = frozenset({"content-encoding", "content-length", "transfer-encoding", "connection"})
_DESTINATIONS = {"Script": "script", "Stylesheet": "style", "Other": "worker"}


def headers_of(event: Event) -> dict[str, str]:
    """The request's headers, with names in lower case."""
    return {name.lower(): value for name, value in event["request"]["headers"].items()}


def is_needless(event: Event, headers: dict[str, str]) -> bool:
    """Whether this is only to be looked at, or Chromium fetches it in case a later page wants it."""
    kind = event["resourceType"]
    is_icon = kind == "Other" and headers.get("accept", "").startswith("image/")
    return kind in _UNSEEN or is_icon or "prefetch" in headers.get("sec-purpose", "")


def is_prefetch(headers: dict[str, str]) -> bool:
    """Whether a script has marked this as fetched ahead of a click, as the routers of Next.js and Turbo do."""
    return any("prefetch" in (value if name.endswith("purpose") else name) for name, value in headers.items())


def is_shown(answer: HtmlResponse) -> bool:
    """Whether a frame that navigates to this shows it, as opposed to going on, staying, or saving a file."""
    if answer.is_redirect or answer.status in (204, 205):
        return False
    if answer.headers.get("content-disposition", "").lower().startswith("attachment"):
        return False
    kind = answer.content_type.partition(";")[0]
    return not kind or (
        kind != "text/csv" and bool(re.search(r"^(text|image)/|[/+](xml|json|javascript)$", kind))
    )


def request_of(event: Event, headers: dict[str, str], origin: str, is_top: bool, is_own: bool) -> Request:
    """The request that a document or worker of this `origin` makes. `is_own` says that it goes to that origin."""
    asked, kind = event["request"], event["resourceType"]
    if kind == "Document":
        destination, mode = "document" if is_top else "iframe", "navigate"
    else:
        destination = _DESTINATIONS.get(kind, "empty")
        is_cors = "origin" in headers or (is_own and destination == "empty")
        mode = "same-origin" if destination == "worker" else "cors" if is_cors else "no-cors"
    return Request(
        asked["url"],
        method=asked["method"],
        headers={
            name: value
            for name, value in headers.items()
            if name not in _OURS_TO_SET and not name.startswith("sec-ch-ua")
        },
        data=_body(asked),
        allow_status=REDIRECT_STATUSES,
        meta={INITIATOR: (origin, mode, destination)},
    )


def _body(request: Event) -> bytes | None:
    if not request.get("hasPostData"):
        return None
    parts = request.get("postDataEntries") or [{}]
    if not all("bytes" in part for part in parts):
        raise HttpError("the browser does not hand over a body that is a file or a stream", "browser")
    return b"".join(base64.b64decode(part["bytes"]) for part in parts)


def _lines(headers: Headers) -> Iterator[tuple[str, bytes]]:
    """Each header's name in lower case, and its line as the server sent it, as far as that is known."""
    pairs, non_ascii = headers.pairs, getattr(headers, "non_ascii", {})
    for name, value in pairs:
        if raw := non_ascii.get((name, value)):
            # Chromium could not tell us of a cookie that is not UTF-8, so it gets the jar's own spelling.
            raw = exact_text(raw).encode() if name == "set-cookie" else raw
        yield name.lower(), f"{name}: ".encode() + (raw or value.encode(errors="replace"))


def reply_of(event: Event, answer: HtmlResponse, replaced: dict[str, str]) -> Event:
    """The parameters of Fetch.fulfillRequest, with some headers `replaced`."""
    length = (
        answer.headers.get("content-length") if event["request"]["method"] == "HEAD" else len(answer.body)
    )
    lines = [line for name, line in _lines(answer.headers) if name not in _ABOUT_THE_WIRE.union(replaced)]
    ours = replaced if length is None else replaced | {"content-length": str(length)}
    lines += [f"{name}: {value}".encode() for name, value in ours.items()]
    return {
        "responseCode": answer.status,
        "responsePhrase": responses.get(answer.status, "Status"),
        "binaryResponseHeaders": base64.b64encode(b"\0".join(lines)).decode(),
        "body": base64.b64encode(answer.body).decode(),
    }


def ask_again(url: str, origin: str | None) -> HtmlResponse:
    """A redirect to the same URL, on which Chromium chooses the request's cookies anew."""
    allowed = (
        {"access-control-allow-origin": origin, "access-control-allow-credentials": "true"} if origin else {}
    )
    return HtmlResponse(
        url, 307, {"location": url, "cross-origin-resource-policy": "cross-origin", **allowed}
    )
