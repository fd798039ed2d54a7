"""Serving the practice site."""

from __future__ import annotations

import json
import secrets
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from bombyx.base.errors import ConfigError
from bombyx.demo import shop
from bombyx.net.cookies import parse_header

_BY_SKU = {item.sku: item for item in shop.PRODUCTS}
_LOST_IMAGE = "S013"
_PAGES_PER_SESSION = 4
_API_PAGE_SIZE = 25


class PracticeSite(ThreadingTCPServer):
    """The site on 127.0.0.1, in a thread: from `start()` to the end of the process, or within a `with`."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise ConfigError(f"cannot serve the practice site on port {port}: {error.strerror}.") from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.sessions: dict[str, int] = {}
        """How many more pages each login is good for."""

    def start(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A crawler that is stopped midway drops its connections, which is nothing to report."""


class _Handler(BaseHTTPRequestHandler):
    server: PracticeSite
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send(self, body: str, kind: str = "text/html", status: int = 200, **headers: str) -> None:
        self.send_response(status)
        headers |= {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body.encode()))}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def _cookie(self, name: str) -> str:
        return parse_header(self.headers.get("Cookie", "")).get(name, "")

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        number = int(query["page"]) if query.get("page", "").isdecimal() else 1
        match url.path.strip("/").split("/"):
            case [""]:
                self._send(shop.home())
            case ["robots.txt"]:
                self._send(
                    f"User-agent: *\nDisallow: /admin\nSitemap: {self.server.url}/sitemap.xml\n", "text/plain"
                )
            case ["sitemap.xml"]:
                self._send(shop.sitemap(self.server.url), "application/xml")
            case ["category", name] if name in shop.CATEGORIES:
                self._send(shop.listing(name, number))
            case ["product", sku] if sku in _BY_SKU:
                self._send(shop.detail(_BY_SKU[sku]))
            case ["image", file] if file[:-4] in _BY_SKU and file[:-4] != _LOST_IMAGE:
                self._send(shop.image(_BY_SKU[file[:-4]]), "image/svg+xml")
            case ["guide", topic] if topic in shop.GUIDES:
                self._send(shop.guide(topic))
            case ["scroll"]:
                self._send(shop.scroll())
            case ["api", "products"]:
                rest = [asdict(item) for item in shop.PRODUCTS if item.sku > query.get("cursor", "")]
                cursor = rest[_API_PAGE_SIZE - 1]["sku"] if len(rest) > _API_PAGE_SIZE else None
                self._send(
                    json.dumps({"products": rest[:_API_PAGE_SIZE], "next": cursor}), "application/json"
                )
            case ["login"]:
                token = secrets.token_hex(8)
                self._send(shop.login(token), Set_Cookie=f"csrf={token}; Path=/")
            case ["orders"] if self.server.sessions.get(self._cookie("session")):
                self.server.sessions[self._cookie("session")] -= 1
                self._send(shop.orders(min(number, 6)))
            case ["orders"]:
                self._send("", status=302, Location="/login")
            case _:
                self._send(shop.page("Not found", ""), status=404)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        if self.path == "/login" and form == {
            "csrf": self._cookie("csrf"),
            "user": "demo",
            "password": "silk",
        }:
            self.server.sessions[session := secrets.token_hex(8)] = _PAGES_PER_SESSION
            self._send("", status=303, Location="/", Set_Cookie=f"session={session}; Path=/; HttpOnly")
        else:
            self._send(shop.page("Refused", ""), status=403)
