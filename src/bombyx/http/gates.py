"""Answers that stand in place of the page that was asked for: bot checks, login forms and consent pages.

A wrong guess here costs a page, so each needs a mark that an ordinary page does not have.
"""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from bombyx.base import urls
from bombyx.http.response import HtmlResponse

_VENDOR_HEADERS = {
    "cf-mitigated": "Cloudflare",
    "x-amzn-waf-action": "AWS WAF",
    "x-vercel-mitigated": "Vercel",
}
_VENDOR_MARKUP = {
    b"anubis_challenge": "Anubis",
    b"_cf_chl_opt": "Cloudflare",
    b"cf-error-details": "Cloudflare",
    b"captcha-delivery.com": "DataDome",
    b"px-captcha": "HUMAN",
    b"incapsula incident id": "Imperva",
    b"gokuprops": "AWS WAF",
    b"sucuri_cloudproxy_js": "Sucuri",
}
_STEMS = (
    *("captcha", "challenge", "cf_chl", "cf-error", "incapsula", "gokuprops", "sucuri"),
    *("unusual", "human", "bot", "your browser"),
)
"""Every mark and phrase has one of these, and they are far quicker to look for."""
_PHRASE = (
    r"(?i)(?:detected|noticed|seen) (?:some )?unusual (?:traffic|activity)|unusual (?:traffic|activity) (?:from"
    r" (?:your|this)|(?:has been |was )?detected)|(?:verify|verifying|confirm|prove|sure)(?: that)? you(?: are|.re)"
    r" (?:a )?(?:human|not a (?:ro)?bot)|are you a (?:human|robot)\?|checking your browser before"
    r"|complete the (?:captcha|security check)"
)
_SHORT_BYTES, _SHORT_LINKS, _SHORT_WORDS = 16 * 1024, 12, 200

_TITLE = re.compile(rb"(?i)<title[^>]{0,99}>([^<]{0,200})")
_LOGIN = r"(?i)(?<![a-z])(?:(?:user|wp)?log[-_ ]?[io]n|sign[-_ ]?in|sso|auth(?:enticate|orize)?)(?![a-z])"
_RETURN_FIELD = (
    r"(?i)^(?!.*from)(?:.*(?:next|return|redir|continue|dest|back|goto|target|forward|url|uri)|to$|r$)"
)
_NOT_FOUND = r"(?i)\W*(?:(?:error )?404(?: error)?\W*(?:(?:page|file) )?(?:not found)?|(?:page )?not found)"
_NOT_FOUND += r"(?:$|\s*[-–—|·:!.(])"


class Gate(NamedTuple):
    """What stands in the page's place."""

    what: str
    """For a sentence that starts with the host."""
    is_bot_check: bool = False


def size_of(response: HtmlResponse) -> int:
    """The length of the body, which is left in the transport's buffer."""
    return len(response._body)


def has_form(response: HtmlResponse) -> bool:
    """Whether there is anything to submit."""
    return bool(re.search(rb"(?i)<form[\s>]", response._body))


def title_of(response: HtmlResponse) -> bytes:
    """The title without its digits, found without parsing the page."""
    found = _TITLE.search(response._body, 0, 8192)
    return found[1].translate(None, b"0123456789") if found else b""


def bot_check(response: HtmlResponse) -> Gate | None:
    """The bot check that this answer is: by a vendor's header or markup, or as a short page that says so."""
    vendor = None
    for name in response.headers._present(_VENDOR_HEADERS):
        vendor = _VENDOR_HEADERS[name]
    is_short_page = len(response._body) <= _SHORT_BYTES and "json" not in response.content_type
    if vendor is None and (is_short_page or not response.status_ok):
        body = response.body[: 16 * _SHORT_BYTES]
        # `in` is several times as quick on a short text as on short bytes.
        if body.count(b"<a ") <= _SHORT_LINKS and any(
            map(body.lower().decode("latin-1").__contains__, _STEMS)
        ):
            vendor = _vendor_in(response)
    return None if vendor is None else Gate(f"shows a bot check{vendor and f' ({vendor})'}", True)


def _vendor_in(response: HtmlResponse) -> str | None:
    """None for no bot check, and the empty string for one whose maker is not plain."""
    body = response.body.lower()
    vendor = next((name for mark, name in _VENDOR_MARKUP.items() if mark in body), None)
    if vendor and not response.status_ok:
        return vendor
    if not response.looks_like_html or b"<textarea" in body:  # a contact form may have a captcha too
        return None
    text = response.text_from("body")
    if len(text.split()) > _SHORT_WORDS:
        return None
    if vendor and not text:
        return vendor
    says_so = re.search(_PHRASE, f"{title_of(response).decode('latin-1')} {text}")
    return (vendor or "") if says_so or vendor == "Anubis" else None


def redirect_gate(asked: str, target: str, response: HtmlResponse | None) -> Gate | None:
    """The gate that a redirect from `asked` to `target` leads to. `response` is the target, if it was fetched."""
    if response is not None and not response.looks_like_html:
        return None
    place = target.partition("?")[0]
    if _is_return_address(asked, target):
        return Gate(f"redirects to {place}")
    if response is None or re.search(_LOGIN, asked.split("/", 3)[-1]):
        return None
    # Many sites have a password field on every page, so the page must also be about logging in.
    says_login = re.search(_LOGIN, f"{place} {title_of(response).decode('latin-1')}")
    is_bare = (
        len(response._body) < _SHORT_BYTES and b"<a " not in response.body and b"<h1" not in response.body
    )
    has_password = re.search(rb"(?i)<input[^>]+type=[\"']?password", response._body)
    if (has_password and (says_login or is_bare)) or (says_login and is_bare and has_form(response)):
        return Gate(f"redirects to {place}")
    return None


def names_a_gate(asked: str, target: str) -> bool:
    """Whether the very URL to which `asked` was redirected says that it is a gate."""
    return _is_return_address(asked, target) or bool(re.search(_LOGIN, urls.path_of(target)))


def _is_return_address(asked: str, target: str) -> bool:
    path = unquote(urls.path_of(asked))
    for name, value in parse_qsl(target.partition("?")[2].partition("#")[0]):
        address = re.sub(r"^https?://[^/]+", "", unquote(value)).partition("?")[0]
        if address == path != "/" and re.match(_RETURN_FIELD, name):
            return True
    return False


def is_soft_404(response: HtmlResponse) -> bool:
    """Whether this is a short page that calls itself "404" or "Page not found", whatever its status."""
    if not re.search(rb"(?i)404|not found", response._body) or re.search(r"(?i)404|not.?found", response.url):
        return False
    response = HtmlResponse(
        response.url, 200, response.headers, response.body
    )  # its selectors are not the spider's
    names = response.select_texts("title, h1")[:3]
    is_named = any(re.match(_NOT_FOUND, name) for name in names or [response.text_from("body")])
    return is_named and len(response.main.text.split()) < _SHORT_WORDS // 2
