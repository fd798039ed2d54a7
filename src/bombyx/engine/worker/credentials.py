"""Which headers, cookies and passwords each hop of a request may carry."""

from msgspec import Struct

from bombyx.base import urls
from bombyx.base.headers import Headers
from bombyx.base.secrets import is_public_header, is_secret
from bombyx.config import RunConfig
from bombyx.engine.messages import Permit
from bombyx.http.response import Response
from bombyx.net.cookies import are_same_site, merged
from bombyx.net.transport import INITIATOR, Hop


class Carried(Struct):
    """What a request takes from one hop to the next."""

    headers: dict[str, str]
    cookies: dict[str, str]
    """Those of `cookies=`. They join the jar after the first hop."""
    at_home: bool = True
    """No redirect has left the request's own origin."""
    userinfo: str = ""
    """The "user:password" that was in the URL."""
    pasted: str = ""
    """The Cookie headers that the user gave the last hop."""
    logins: dict[str, str] = {}
    """The login that these redirects began with, if any."""

    def take_userinfo(self, url: str) -> str:
        """The URL without its "user:password", which is kept here."""
        scheme, _, authority, rest = url.split("/", 3)
        userinfo, _, host = authority.rpartition("@")
        self.userinfo = userinfo or self.userinfo
        return f"{scheme}//{host}/{rest}"

    def redirect(self, response: Response, target: str) -> None:
        """Leave behind what must not go from `response` to `target`."""
        self.cookies = {}
        if urls.origin_of(target) != urls.origin_of(response.url):
            self.at_home, self.userinfo = False, ""
            self.headers = {k: v for k, v in self.headers.items() if k != "host" and not is_secret(k)}
        elif "cookie" in self.headers:
            self.headers["cookie"] = merged(self.headers["cookie"], without=response.cookies)

    def drop_body_headers(self) -> None:
        """For a redirect that turns the request into a GET."""
        self.headers = {
            k: v for k, v in self.headers.items() if not k.startswith("content-") and k != "origin"
        }


def _is_for_a_stranger(hop: Hop) -> bool:
    """Whether a rendered page or frame of another site makes this hop, and for something other than a new page."""
    origin, _, destination = hop.request.meta.get(INITIATOR) or (hop.url, "", "document")
    return destination != "document" and not are_same_site(origin + "/", hop.url)


class Credentials:
    """Owns the part of the `headers` setting that not every site may see.

    A header that browsers do not send by themselves goes only to origins that the user named. If it
    is also named like a secret, it follows no redirect to another origin.
    """

    def __init__(self, config: RunConfig) -> None:
        given = Headers(config.headers).lowered()
        self._for_proxy = given.pop("proxy-authorization", None)
        self._at_home = {name: value for name, value in given.items() if not is_public_header(name)}
        self._away = {name: value for name, value in self._at_home.items() if not is_secret(name)}

    def apply(self, hop: Hop, carried: Carried, permit: Permit, browser: str) -> None:
        """Give the hop its headers and passwords. For a `browser`, Chromium has chosen the cookies."""
        own, at_home = carried.headers, carried.at_home and browser != "away"
        if permit.trusted:
            shared = self._at_home if at_home else self._away
        else:
            shared = {}
            if not carried.at_home:
                own = {name: value for name, value in own.items() if is_public_header(name)}
        of_login = permit.headers if permit.headers and not _is_for_a_stranger(hop) else {}
        hop.headers = sent = {**shared, **of_login, **own}
        hop.proxy_authorization = sent.pop("proxy-authorization", self._for_proxy)
        hop.userinfo = ""
        if "authorization" not in sent:
            hop.userinfo = carried.userinfo or (permit.userinfo if browser != "away" else "")
        cookies, carried.pasted = "" if browser else permit.cookies, ""
        if carried.cookies or "cookie" in sent:
            from_setting, from_request = (
                (shared | of_login).get("cookie", ""),
                own.get("cookie", ""),
            )
            by_hand = "; ".join(f"{name}={value}" for name, value in carried.cookies.items())
            carried.pasted = merged(from_setting, "" if browser else from_request)
            cookies = merged(from_setting, cookies, from_request, by_hand)
            sent.pop("cookie", None)
        if cookies:
            sent["cookie"] = cookies
