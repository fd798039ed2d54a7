"""HTTP on wreq. No other module imports it, and none of its errors gets out."""

import asyncio
import os
import re
import ssl
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import wreq

from bombyx.base import system, urls
from bombyx.base.errors import ConfigError, HttpError, SkipRequest
from bombyx.base.headers import CREDENTIAL_HEADERS, Headers
from bombyx.base.urls import proxy_url
from bombyx.config import RunConfig
from bombyx.http.response import HtmlResponse
from bombyx.net import addresses
from bombyx.net.transport import Hop
from bombyx.version import __version__

USER_AGENT = f"bombyx/{__version__}"
MAX_HEADERS = 1000

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
_NO_CODING = frozenset({"", "identity", "none", "utf-8", "utf8"})  # the last three are common mistakes
_WREQ_ERRORS = (RuntimeError, *(getattr(wreq, name) for name in wreq.exceptions.__all__))
_OS_MESSAGE = re.compile(r'message: "([^"]+)"')
_TLS_REASON = re.compile(r'reason: "(\w+)"')


class _ReceivedHeaders(Headers):
    """A response's headers, left in wreq's own map until `pairs` is read, since most callbacks read none."""

    __slots__ = ("_native",)

    def __init__(self, native: wreq.HeaderMap) -> None:
        self._native: wreq.HeaderMap | None = native

    def __getattr__(self, name: str) -> Any:
        if name != "pairs" or self._native is None:
            raise AttributeError(name)
        self.pairs = [(_text(key), _text(value)) for key, value in self._native]
        self._native = None
        return self.pairs

    def get_all(self, name: str) -> list[str]:
        if self._native is None:
            return super().get_all(name)
        return [_text(value) for value in self._native.get_all(name)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Headers, (self.pairs,)


def _text(raw: memoryview) -> str:
    try:
        return str(raw, "utf-8")
    except UnicodeDecodeError:
        return str(raw, "latin-1")


def _profile(name: str) -> Any:
    """wreq's browser profile of this name. A name with no version, such as "chrome", means the newest."""
    profiles = {key.lower(): getattr(wreq.Emulation, key) for key in dir(wreq.Emulation) if key[0].isupper()}
    wanted = re.sub(r"[ -]", "", name.lower()).replace(".", "_")
    family = [key for key in profiles if re.fullmatch(re.escape(wanted) + r"\d[\d_]*", key)]
    if wanted in profiles or not family or not wanted.isalpha():
        if wanted not in profiles:
            families = ", ".join(sorted({key.rstrip("0123456789_") for key in profiles}))
            raise ConfigError(f"cannot impersonate {name!r}. Choose from {families}, or add a version.")
        return profiles[wanted]
    return profiles[max(family, key=lambda key: [int(number) for number in re.findall(r"\d+", key)])]


def _trusted(ca_file: str | os.PathLike[str] | None) -> wreq.CertStore:
    """The system's certificates (SSL_CERT_FILE counts), wherever Python's ssl finds them, and `ca_file`."""
    files = [ssl.get_default_verify_paths().cafile, ca_file]
    try:
        texts = [Path(file).read_text("latin-1") if file else "" for file in files]
    except OSError as error:
        raise ConfigError(f"cannot read the certificates in {error.filename}: {error.strerror}") from None
    system, own = (
        re.findall(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", t, re.S) for t in texts
    )
    if ca_file and not own:
        raise ConfigError(f"ca_file {ca_file} holds no PEM certificate.")
    return wreq.CertStore(pem_certs=system + own, default_paths=not system)


class HttpTransport:
    """Sends hops over HTTP. It owns the connection pool, and the thread on which wreq does its I/O."""

    def __init__(self, config: RunConfig) -> None:
        headers = {} if config.impersonate else {"user-agent": USER_AGENT, "accept": _ACCEPT}
        for name, value in Headers(config.headers).lowered().items():
            if name not in CREDENTIAL_HEADERS:  # only some origins may see those, so each hop brings its own
                headers[name] = value
        if config.user_agent:
            headers["user-agent"] = config.user_agent
        options: dict[str, Any] = {}
        if config.impersonate:
            options["emulation"] = _profile(config.impersonate)
        self._client = wreq.Client(
            runtime=wreq.Runtime(workers=1),
            headers=headers,
            timeout=timedelta(seconds=config.timeout),
            no_proxy=True,
            redirect=wreq.Policy.none(),
            tls_verify=_trusted(config.ca_file),
            dns_options=wreq.DnsOptions(system_dns=True),
            pool_max_size=max(config.concurrency, 64),
            pool_max_idle_per_host=config.concurrency_per_host,
            http1_options=wreq.Http1Options(
                ignore_invalid_headers_in_responses=True,
                allow_spaces_after_header_name_in_responses=True,
                allow_obsolete_multiline_headers_in_responses=True,
                max_headers=MAX_HEADERS,
            ),
            **options,
        )
        self._timeout = config.timeout
        self._public: set[str] = set()

    def close(self) -> None:
        """Close every connection. The transport cannot be used again."""
        self._client.close()
        del self._client  # its thread and sockets go with the last reference

    async def send(self, hop: Hop) -> HtmlResponse:
        """The whole answer, whatever its status. Raises `HttpError` if there is none."""
        method = getattr(wreq.Method, hop.method, None)
        if method is None:
            raise HttpError(f"the method {hop.method} is not supported", "bad_request", sent=False)
        options: dict[str, Any] = {"headers": hop.headers}
        if hop.save_to is not None:
            options |= {"read_timeout": timedelta(seconds=hop.timeout), "timeout": timedelta(days=365)}
        elif hop.timeout != self._timeout:
            options["timeout"] = timedelta(seconds=hop.timeout)
        if hop.body is not None:
            options["body"] = hop.body
        status = 0
        try:
            if hop.proxy is not None:
                options["proxy"] = _proxy(hop.proxy)
            elif hop.public_only:
                await self._check_public(urls.hostname_of(hop.url), hop.timeout)
            answer = await self._client.request(method, hop.url, **options)
            status, headers = answer.status.as_int(), _ReceivedHeaders(native := answer.headers)
            if "content-encoding" in native and status < 300 and hop.method != "HEAD":
                _refuse_codings(headers)
            if hop.save_to is not None and 200 <= status < 300:
                body: bytes | memoryview = await _save(answer, hop.save_to)
            elif (length := answer.content_length) is not None and length <= hop.max_bytes:
                body = await answer.bytes()  # no bomb: wreq gives no length for a compressed body
            else:
                body = await _read(answer, hop)
        except _WREQ_ERRORS as error:
            raise _explained(error, hop, in_body=status != 0) from None
        if status == 407 and hop.proxy is not None:
            raise _proxy_error(hop.proxy, "refused the credentials")
        return HtmlResponse(hop.url, status, headers, body, hop.request)

    async def _check_public(self, hostname: str, timeout: float) -> None:
        if hostname in self._public or addresses.is_private(hostname) is False:
            return
        try:
            async with asyncio.timeout(timeout):
                private = await addresses.resolves_to_private(hostname)
        except (OSError, UnicodeError):
            raise _no_address() from None
        if private:
            raise SkipRequest("private_address")
        if len(self._public) > 10_000:
            self._public.clear()
        self._public.add(hostname)


def _refuse_codings(headers: Headers) -> None:
    """wreq removes Content-Encoding when it unpacks a body, so one that is left means a packed body."""
    for coding in headers.get_all("content-encoding"):
        if coding.strip().lower() not in _NO_CODING:
            raise HttpError(f"the body has a Content-Encoding that was not undone: {coding}", "decoding")


async def _read(answer: wreq.Response, hop: Hop) -> bytes:
    chunks, size = [], 0
    async for chunk in answer.stream():
        if type(chunk) is memoryview:  # the stream also yields trailers, as a HeaderMap
            chunks.append(chunk)
            size += len(chunk)
            if size > hop.max_bytes:
                if hop.truncate:
                    break
                chunks.clear()
                raise HttpError(f"the body is larger than max_body_bytes ({hop.max_bytes:,})", "too_large")
    return b"".join(chunks)[: hop.max_bytes]


async def _save(answer: wreq.Response, path: Path) -> bytes:
    with path.open("wb") as file:
        async for chunk in answer.stream():
            if type(chunk) is memoryview:
                file.write(chunk)
        file.flush()
        await asyncio.to_thread(system.sync, file.fileno())
    return b""


@lru_cache(maxsize=1024)
def _proxy(text: str) -> wreq.Proxy:
    url = proxy_url(str(text))
    if url is None:
        raise HttpError("the proxy is no http, https or socks5 URL", "proxy", sent=False)
    return wreq.Proxy.all(url)


def _proxy_error(proxy: str, what: str) -> HttpError:
    return HttpError(
        f"the proxy {urls.redact(proxy_url(proxy) or '')} {what}", "proxy", transient=True, sent=False
    )


def _no_address() -> HttpError:
    return HttpError("the host name does not resolve", "dns", transient=True, sent=False)


def _explained(error: Exception, hop: Hop, in_body: bool) -> HttpError:
    """wreq's error as a reason and a plain sentence. Only its debug text tells its failures apart."""
    dump = re.sub(r"uri: \S+", "", str(error))
    system = _OS_MESSAGE.search(dump)
    cause = f": {system[1].lower()}" if system else ""
    if isinstance(error, wreq.ProxyConnectionError) and hop.proxy is not None:
        if "Auth" in dump:
            return _proxy_error(hop.proxy, "refused the credentials")
        if re.search(
            r"TunnelUnsuccessful|Socks\((ConnectionRefused|\w+Unreachable|TtlExpired|General|NotAllowed)",
            dump,
        ):
            message = "the proxy opened no tunnel: it cannot reach the host, or it refuses you"
            return HttpError(message, "tunnel", transient=True, sent=False)
        if "Ssl(" not in dump:
            return _proxy_error(hop.proxy, f"cannot be reached{cause}")
    if "TimedOut" in dump:
        return HttpError(f"no whole answer within {hop.timeout:g} s", "timeout", transient=True)
    connecting = "Connect," in dump
    if "CERTIFICATE_VERIFY_FAILED" in dump:  # wreq does not say which of these it is
        why = "self-signed, expired, or made for another name. To trust a private CA, set ca_file"
        return HttpError(f"the certificate is not trusted: it is {why}", "tls", sent=False)
    if connecting and (detail := _TLS_REASON.search(dump)):
        return HttpError(
            f"the TLS handshake failed: {detail[1].lower().replace('_', ' ')}", "tls", sent=False
        )
    if "dns error" in dump:
        return _no_address()
    if connecting:
        return HttpError(f"cannot connect{cause}", "connect", transient=True, sent=False)
    if isinstance(error, RuntimeError | wreq.BuilderError):
        what = "a header has a line break or another character that HTTP forbids" if "eader" in dump else ""
        return HttpError(what or "the URL cannot be sent", "bad_request", sent=False)
    if "Parse(TooLarge)" in dump:
        return HttpError(f"the answer has more than {MAX_HEADERS} headers, or 400 KB of them", "too_large")
    if "Parse(" in dump and not in_body:
        return HttpError("the answer is not valid HTTP", "protocol", transient=True)
    if "GoAway(" in dump and not in_body:
        return HttpError("the server closed its HTTP/2 connection before an answer", "goaway", transient=True)
    if not in_body:
        return HttpError(f"the connection closed before an answer{cause}", "dropped", transient=True)
    if isinstance(error, wreq.DecodingError) and not re.search(r"Eof|netty|http2", dump):
        return HttpError("the body's Content-Encoding cannot be undone", "decoding", transient=True)
    return HttpError(f"the body was cut short{cause}", "cut_body", transient=True)
