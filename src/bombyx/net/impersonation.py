"""Looking like a browser. wreq brings the TLS and HTTP/2 fingerprints; the headers are fitted to each hop here."""

import re
from typing import Any

import wreq

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.net import mirror
from bombyx.net.addresses import is_loopback
from bombyx.net.cookies import are_same_site
from bombyx.net.transport import INITIATOR, Hop

_CHROMIUM_ORDER = (
    *("content-length", "cache-control", "sec-ch-ua", "sec-ch-ua-mobile", "sec-ch-ua-platform"),
    *("upgrade-insecure-requests", "content-type", "user-agent", "origin", "accept", "sec-fetch-site"),
    *("sec-fetch-mode", "sec-fetch-user", "sec-fetch-dest", "referer", "accept-encoding", "accept-language"),
    *("cookie", "priority"),
)
_PRIORITIES = {"style": "u=0", "script": "u=1", "empty": "u=1, i", "worker": "u=4, i"}
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")


def profile(name: str) -> Any:
    """wreq's browser profile of this name. A name with no version, such as "chrome", means the newest."""
    profiles = {key.lower(): getattr(wreq.Emulation, key) for key in dir(wreq.Emulation) if key[0].isupper()}
    wanted = re.sub(r"[ -]", "", name.lower()).replace(".", "_")
    if wanted in profiles:
        return profiles[wanted]
    families = {key: key.rstrip("0123456789_") for key in profiles}
    if not (family := [key for key in profiles if families[key] == wanted]):
        choices = ", ".join(sorted(set(families.values())))
        raise ConfigError(f"cannot impersonate {name!r}. Choose from {choices}, or add a version.")
    return profiles[max(family, key=lambda key: [int(number) for number in re.findall(r"\d+", key)])]


async def headers_of(name: str) -> dict[str, str]:
    """The headers that the browser of this name sends for an address that is typed in."""
    return await mirror.profile_headers(wreq.Runtime(workers=1), profile(name))


def _fetch_site(source: str, *targets: str) -> str:
    """Sec-Fetch-Site for a request from the page `source`. On a redirect, the farthest target counts."""
    if all(urls.origin_of(target) == urls.origin_of(source) for target in targets):
        return "same-origin"
    return "same-site" if are_same_site(source, *targets) else "cross-site"


def _for_a_page(
    headers: dict[str, str], hop: Hop, origin: str, mode: str, destination: str
) -> dict[str, str]:
    """The headers of a navigation, made into those of a request that a rendered page makes."""
    dropped = {"sec-fetch-user"} if destination != "document" else set()
    if mode != "navigate":
        dropped.add("upgrade-insecure-requests")
    if mode == "websocket":
        dropped |= {"accept", "priority", *(name for name in headers if name.startswith("sec-"))}
    elif "access-control-request-method" in hop.headers:
        dropped.update(name for name in headers if name.startswith("sec-ch-"))
    site = _fetch_site(origin + "/", hop.url) if origin.startswith("http") else "cross-site"
    own = {"sec-fetch-site": site, "sec-fetch-mode": mode, "sec-fetch-dest": destination}
    own["priority"] = _PRIORITIES.get(destination, "u=0, i")
    return {name: own.get(name, value) for name, value in headers.items() if name not in dropped}


def _spelling(name: str) -> str:
    return name if name.startswith("sec-ch-") else name.upper() if name in ("te", "dnt") else name.title()


def header_options(usual: dict[str, str], given: dict[str, str], hop: Hop, is_http1: bool) -> dict[str, Any]:
    """wreq's options for sending the profile's `usual` headers, with the `given` ones laid over them."""
    headers, is_chromium = {"connection": "keep-alive", **usual}, "sec-ch-ua" in usual
    if initiator := hop.request.meta.get(INITIATOR):
        headers = _for_a_page(headers, hop, *initiator)
    elif source := urls.normalize(given.get("referer") or hop.request.referer or ""):
        if "sec-fetch-site" in headers:
            headers["sec-fetch-site"] = _fetch_site(
                source, urls.normalize(hop.request.url) or hop.url, hop.url
            )
        if is_chromium and hop.method == "POST" and given.get("content-type", "").startswith(_FORM_TYPES):
            headers |= {"cache-control": "max-age=0", "origin": urls.origin_of(source)}
    if hop.url.startswith("http:") and not is_loopback(urls.hostname_of(hop.url)):
        # Browsers keep these headers, and the newer codings, for secure origins.
        headers = {name: value for name, value in headers.items() if not name.startswith("sec-")}
        if "br" in headers.get("accept-encoding", ""):
            headers["accept-encoding"] = "gzip, deflate"
    if is_http1:
        headers.pop("priority" if is_chromium else "te", None)
    headers |= given
    order = dict.fromkeys(["host", "connection", *(_CHROMIUM_ORDER if is_chromium else ()), *headers])
    return {"headers": headers, "default_headers": False, "orig_headers": list(map(_spelling, order))}
