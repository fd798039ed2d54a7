"""wreq's failures, as Bombyx's own errors."""

import re

import wreq

from bombyx.base.errors import HttpError
from bombyx.base.secrets import redact
from bombyx.base.urls import proxy_url
from bombyx.net.addresses import no_address
from bombyx.net.codings import cut_short
from bombyx.net.transport import Hop

MAX_HEADERS = 1000
MAX_HEADER_BYTES = 400 * 1024
WREQ_ERRORS = (RuntimeError, *(getattr(wreq, name) for name in wreq.exceptions.__all__))

_OS_MESSAGE = r'message: "([^"]+)"'
_TLS_REASON = r'reason: "(\w+)"'


def proxy_error(proxy: str, what: str) -> HttpError:
    """The error for a proxy that did `what`."""
    return HttpError(
        f"the proxy {redact(proxy_url(proxy) or '')} {what}", "proxy", transient=True, sent=False
    )


def timed_out(hop: Hop) -> HttpError:
    """The error for a hop that ran out of time."""
    return HttpError(f"no whole answer within {hop.timeout:g} s", "timeout", transient=True)


def explained(error: Exception, hop: Hop, in_body: bool) -> HttpError:
    """wreq's error as a reason and a plain sentence. Only its debug text tells its failures apart."""
    dump = re.sub(r"uri: \S+", "", str(error))
    system = re.search(_OS_MESSAGE, dump)
    cause = f": {system[1].lower().rstrip('.')}" if system else ""
    if isinstance(error, wreq.ProxyConnectionError) and hop.proxy is not None:
        if "Auth" in dump:
            return proxy_error(hop.proxy, "refused the credentials")
        if re.search(
            r"TunnelUnsuccessful|Socks\((ConnectionRefused|\w+Unreachable|TtlExpired|General|NotAllowed)",
            dump,
        ):
            message = "the proxy opened no tunnel: it cannot reach the host, or it refuses you"
            return HttpError(message, "tunnel", transient=True, sent=False)
        if "Ssl(" not in dump:
            return proxy_error(hop.proxy, f"cannot be reached{cause}")
    connecting = "Connect," in dump
    if "CERTIFICATE_VERIFY_FAILED" in dump:  # wreq does not say which of these it is
        why = "self-signed, expired, or made for another name. To trust a private CA, set ca_file"
        return HttpError(f"the certificate is not trusted: it is {why}", "tls", sent=False)
    if connecting and (detail := re.search(_TLS_REASON, dump)):
        return HttpError(
            f"the TLS handshake failed: {detail[1].lower().replace('_', ' ')}", "tls", sent=False
        )
    if "dns error" in dump:
        return no_address()
    if connecting:
        return HttpError(f"cannot connect{cause}", "connect", transient=True, sent=False)
    if isinstance(error, RuntimeError | wreq.BuilderError):
        what = "a header has a line break or another character that HTTP forbids" if "eader" in dump else ""
        return HttpError(what or "the URL cannot be sent", "bad_request", sent=False)
    if "Parse(TooLarge)" in dump or re.search(r"header_list\w*too_large|too_many_continuations", dump):
        return HttpError(f"the answer has more than {MAX_HEADERS} headers, or 400 KB of them", "too_large")
    if "PROTOCOL_ERROR, Library" in dump and not in_body:  # wreq does not say which of these it is
        return HttpError("the answer's HTTP/2 headers are larger than 400 KB, or malformed", "too_large")
    if "Parse(" in dump and not in_body:
        return HttpError("the answer is not valid HTTP", "protocol", transient=True)
    if "GoAway(" in dump and not in_body:
        return HttpError("the server closed its HTTP/2 connection before an answer", "goaway", transient=True)
    if not in_body:
        return HttpError(f"the connection closed before an answer{cause}", "dropped", transient=True)
    return cut_short(cause)
