"""HTTP on wreq. Nothing outside this folder imports it, and none of its errors gets out."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import wreq

from bombyx.base import system, urls
from bombyx.base.errors import ConfigError, HttpError, Retry
from bombyx.base.headers import Headers
from bombyx.base.secrets import is_public_header
from bombyx.config import RunConfig
from bombyx.http.partial_files import PartialFile
from bombyx.http.response import REDIRECT_STATUSES, HtmlResponse
from bombyx.net import bodies, codings, errors
from bombyx.net.addresses import Addresses, PublicNames, no_address
from bombyx.net.connections import Connections, Pool, Route
from bombyx.net.received import ReceivedHeaders, exact_text
from bombyx.net.timeouts import Timeouts
from bombyx.net.transport import Hop
from bombyx.version import __version__

USER_AGENT = f"bombyx/{__version__}"

_USUAL_HEADERS = {
    "user-agent": USER_AGENT,
    "accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "accept-encoding": codings.ACCEPTED,
}


def given_agent(config: RunConfig) -> str | None:
    """The User-Agent that the settings name, if any."""
    return config.user_agent or Headers(config.headers).get("user-agent")


def _trusted(ca_file: str | os.PathLike[str] | None) -> wreq.CertStore:
    """The system's certificates (SSL_CERT_FILE counts), wherever Python's ssl finds them, and `ca_file`."""
    files = [ssl.get_default_verify_paths().cafile, ca_file]
    try:
        texts = [Path(file).read_text("latin-1") if file else "" for file in files]
    except OSError as error:
        raise ConfigError(f"cannot read the certificates in {error.filename}: {error.strerror}") from None
    texts[0] = texts[0] or system.certificates()
    usual, own = (
        re.findall(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", t, re.S) for t in texts
    )
    if ca_file and not own:
        raise ConfigError(f"ca_file {ca_file} holds no PEM certificate.")
    return wreq.CertStore(pem_certs=usual + own, default_paths=not usual)


def _client(options: dict[str, Any], route: Route) -> wreq.Client:
    origin, _, addresses = route
    dns = wreq.DnsOptions(system_dns=True)
    if addresses:
        dns.add_resolve(urls.hostname_of(origin + "/"), list(addresses))
    return wreq.Client(dns_options=dns, **options)


@lru_cache(maxsize=1024)
def _proxy(text: str, authorization: str | None) -> wreq.Proxy:
    url = urls.proxy_url(str(text))
    if url is None:
        raise HttpError("the proxy is no http, https or socks5 URL", "proxy", sent=False)
    if authorization and url.startswith("http") and "@" not in url:
        return wreq.Proxy.all(url, custom_http_auth=authorization)
    return wreq.Proxy.all(url)


class HttpTransport:
    """Sends hops over HTTP. It owns the connections, the timeouts, and the thread on which wreq does its I/O."""

    def __init__(self, config: RunConfig) -> None:
        # The other headers of the setting are for some origins only, so each hop brings its own.
        given = Headers(config.headers).lowered()
        self._headers = {name: value for name, value in given.items() if is_public_header(name)}
        if config.user_agent:
            self._headers["user-agent"] = config.user_agent
        self._profile = None
        if config.impersonate:
            from bombyx.net import impersonation  # most crawls never need it, nor the mirror

            self._profile = impersonation.profile(config.impersonate)
        self._profile_headers: dict[str, str] | None = None
        self._runtime = wreq.Runtime(workers=1)
        options: dict[str, Any] = {
            "runtime": self._runtime,
            "no_proxy": True,
            "redirect": wreq.Policy.none(),
            "tls_verify": _trusted(config.ca_file),
            "pool_max_idle_per_host": config.concurrency_per_host,
            "http1_options": wreq.Http1Options(
                ignore_invalid_headers_in_responses=True,
                allow_spaces_after_header_name_in_responses=True,
                allow_obsolete_multiline_headers_in_responses=True,
                max_headers=errors.MAX_HEADERS,
            ),
            **dict.fromkeys(("gzip", "deflate", "brotli", "zstd"), False),
        }
        if self._profile is None:
            options["headers"] = _USUAL_HEADERS | self._headers
            options["http2_options"] = wreq.Http2Options(max_header_list_size=errors.MAX_HEADER_BYTES)
        else:
            options["emulation"] = self._profile  # its HTTP/2 settings are part of the fingerprint
        # Half of the open files are left for the job, outputs, large bodies and the spider's own use.
        width = max(config.concurrency, 64)
        max_sockets = min(system.open_file_limit() // 2, width * config.concurrency_per_host)
        self._connections = Connections(partial(_client, options), max_sockets, max_pools=2 * width)
        self._in_memory = bodies.MEMORY_FOR_BODIES // width
        self._names = PublicNames()
        self._may_retry = config.retries > 0
        self._timeouts = Timeouts()

    def close(self) -> None:
        """Close every connection. The transport cannot be used again."""
        self._timeouts.close()
        self._connections.close()
        del self._connections, self._runtime  # wreq's thread ends with the last reference

    def send(self, hop: Hop) -> Coroutine[Any, Any, HtmlResponse]:
        """The whole answer, whatever its status. Raises `HttpError` if there is none."""
        return self._send(hop, None) if hop.save_to is None else self._download(hop, hop.save_to)

    async def _download(self, hop: Hop, path: Path) -> HtmlResponse:
        """Fetch what the file still lacks. A try that breaks off after it has got further costs no retry."""
        file = PartialFile(path, hop.method, hop.headers)
        try:
            return await self._send(hop, file)
        except HttpError as error:
            if error.transient and file.break_off() and self._may_retry:
                raise Retry(delay=0, counted=False) from error
            raise

    async def _send(self, hop: Hop, file: PartialFile | None) -> HtmlResponse:
        method = getattr(wreq.Method, hop.method, None)
        if method is None:
            raise HttpError(f"the method {hop.method} is not supported", "bad_request", sent=False)
        addresses = await self._checked(hop) if hop.public_only and hop.proxy is None else ()
        route = (urls.origin_of(hop.url), hop.proxy, addresses)
        connections, status = self._connections, 0
        pool = connections.take(route) or await connections.wait_for(route)
        task = self._timeouts.start(hop.timeout)
        try:
            url = hop.url_with_password() if hop.userinfo else hop.url
            options = self._options(hop)
            if file is not None:
                options["headers"] = options["headers"] | file.headers
            if self._profile is not None or not "".join(hop.headers.values()).isascii():
                options |= await self._exact_headers(options["headers"], hop, pool)
            answer = await pool.client.request(method, url, **options)
            status, headers = answer.status.as_int(), ReceivedHeaders(native := answer.headers)
            hop.set_cookies = list(map(exact_text, native.get_all("set-cookie")))
            if self._profile is not None:
                pool.is_http1 = answer.version != wreq.Version.HTTP_2
            if file is not None and (200 <= status < 300 or (status == 416 and file.start)):
                body: bytes | memoryview = b""
                hop.size = await self._save(answer, status, headers, hop, file)
            else:
                body = await self._body(answer, status, native, headers, hop)
                hop.size = len(body)
        except asyncio.CancelledError:
            if self._timeouts.stop(task):
                raise errors.timed_out(hop) from None
            raise
        except errors.WREQ_ERRORS as error:
            raise errors.explained(error, hop, in_body=status != 0) from None
        finally:
            answer = None  # an unread body holds its socket, and a traceback would hold the body
            self._timeouts.stop(task)
            connections.give_back(pool)
        if status == 407 and hop.proxy is not None:
            raise errors.proxy_error(hop.proxy, "refused the credentials")
        return HtmlResponse(hop.url, status, headers, body, hop.request)

    @asynccontextmanager
    async def connection(self, hop: Hop) -> AsyncIterator[tuple[wreq.Client, dict[str, Any]]]:
        """A client and the options of a request, for a WebSocket's handshake under the rules of any hop."""
        addresses = await self._checked(hop) if hop.public_only and hop.proxy is None else ()
        connections = self._connections
        pool = await connections.wait_for((urls.origin_of(hop.url), hop.proxy, addresses))
        try:
            options = self._options(hop)
            yield pool.client, options | await self._exact_headers(options["headers"], hop, pool)
        except errors.WREQ_ERRORS as error:
            raise errors.explained(error, hop, in_body=False) from None
        finally:
            connections.give_back(pool)

    async def _checked(self, hop: Hop) -> Addresses:
        """The public addresses to connect to. wreq's own look-up could give others, which nobody checked."""
        task = self._timeouts.start(hop.timeout)
        try:
            return await self._names.addresses(urls.hostname_of(hop.url))
        except asyncio.CancelledError:
            if self._timeouts.stop(task):
                raise no_address() from None
            raise
        finally:
            self._timeouts.stop(task)

    def _options(self, hop: Hop) -> dict[str, Any]:
        headers = hop.headers
        if "range" in headers:  # a part of a packed body cannot be unpacked
            headers = {"accept-encoding": "identity", **headers}
        options: dict[str, Any] = {"headers": headers}
        if hop.body is not None:
            options["body"] = hop.body
        if hop.proxy is not None:
            options["proxy"] = _proxy(hop.proxy, hop.proxy_authorization)
        return options

    async def _exact_headers(self, headers: dict[str, str], hop: Hop, pool: Pool) -> dict[str, Any]:
        """The options for what a plain dict cannot say: a browser's order and spelling, and any byte."""
        from bombyx.net import impersonation, mirror

        options: dict[str, Any] = {"headers": headers}
        if self._profile is not None:
            if self._profile_headers is None:
                self._profile_headers = await mirror.profile_headers(self._runtime, self._profile)
            options = impersonation.header_options(
                self._profile_headers, self._headers | headers, hop, pool.is_http1
            )
        return options | {"headers": await mirror.exact_headers(self._runtime, options["headers"])}

    async def _save(
        self, answer: wreq.Response, status: int, headers: Headers, hop: Hop, file: PartialFile
    ) -> int:
        """Write the body to the file, and return its size."""
        packing = codings.codings_in(headers.get("content-encoding", ""))
        start = file.begin(status, headers, answer.content_length, bool(packing))
        with open(file.path, "ab") as opened:
            if opened.tell() != start:
                opened.truncate(start)
            if hop.method != "HEAD":
                heard = partial(self._timeouts.start, hop.timeout)
                keep_gzip = bool(packing) and bodies.is_gzip_file(hop.url, headers)
                await bodies.save(answer, opened, packing, keep_gzip, heard)
        size = file.path.stat().st_size
        if file.length not in (None, size):  # some servers give only so much at a time
            raise codings.cut_short()
        return size - start

    async def _body(
        self, answer: wreq.Response, status: int, native: wreq.HeaderMap, headers: Headers, hop: Hop
    ) -> bytes | memoryview:
        is_used = status < 300 or status in hop.request.allow_status
        is_redirect = status in REDIRECT_STATUSES and "location" in native
        if status == 304 or hop.method == "HEAD" or (is_redirect and not is_used):
            return b""
        try:
            packing = codings.codings_in(headers["content-encoding"]) if "content-encoding" in native else ()
            length = answer.content_length
            if (
                length is None
                or length > (bodies.SNIFF_AT if hop.html_only else self._in_memory)
                or length > hop.max_bytes
            ):
                body = await bodies.streamed(answer, headers, packing, hop, self._in_memory)
            else:
                body = await answer.bytes()
                if len(body) < length:  # an HTTP/2 stream that is reset with NO_ERROR just ends
                    raise codings.cut_short()
                if packing:
                    body = bodies.unpacked(body, packing, hop, self._in_memory)
        except HttpError as error:
            if is_used or error.reason != "decoding":
                raise
            return b""  # the status is what went wrong
        if packing:  # these two describe bytes that nobody will see
            native.remove("content-encoding")
            native.remove("content-length")
        return body
