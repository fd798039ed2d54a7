"""RFC 9111's rules for choosing among stored answers, and for asking whether one still holds."""

from bombyx.base.headers import Headers
from bombyx.http.response import HtmlResponse
from bombyx.net.transport import Hop

_VALIDATORS = {"if-none-match": "etag", "if-modified-since": "last-modified"}
# A 304 has no body to describe, though many servers give it their default type.
_OF_THE_BODY = ("content-encoding", "content-length", "content-range", "content-type", "transfer-encoding")


def listed(headers: Headers, name: str) -> set[str]:
    """The members of a header such as Vary, in lower case."""
    return {member.strip() for member in ",".join(headers.get_all(name)).lower().split(",")} - {""}


def validators(hop: Hop, stored: HtmlResponse, is_match: bool) -> dict[str, str]:
    """The headers that ask the site to answer 304 if the stored answer still holds.

    On a POST they would be preconditions, which fail with 412. And a spider that sends its own wants the 304.
    If the answer was for another variant of the request, only its ETag can show that this one gets the same.
    """
    if hop.method not in ("GET", "HEAD") or any(name.startswith("if-") for name in hop.headers):
        return {}
    if "no-store" in listed(stored.headers, "cache-control"):
        return {}
    names = _VALIDATORS if is_match else {"if-none-match": "etag"}
    return {ask: values[0] for ask, name in names.items() if (values := stored.headers.get_all(name))}


def freshened(stored: HtmlResponse, not_modified: HtmlResponse) -> HtmlResponse:
    """The stored answer, with the headers of the 304 in place of its own of the same names."""
    new = [pair for pair in not_modified.headers.pairs if pair[0].lower() not in _OF_THE_BODY]
    # The stored cookies and age are those of an earlier day, so they go even if the 304 has none.
    replaced = {"set-cookie", "age", *(name.lower() for name, _ in new)}
    stored.headers = Headers([pair for pair in stored.headers.pairs if pair[0].lower() not in replaced] + new)
    return stored
