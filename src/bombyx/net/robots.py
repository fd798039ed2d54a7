"""robots.txt by RFC 9309."""

import codecs
import re
from contextlib import suppress
from urllib.parse import quote_from_bytes, unquote

from bombyx.html.decoding import decode

MAX_ROBOTS_BYTES = 512 * 1024
MAX_CRAWL_DELAY = 600.0

# The colon may be missing, and "Disallow" is often misspelt. Either way the intent is plain.
_LINE = re.compile(
    r"\s*(?:(user[ _-]?agent)|(allow)|(dis+a?l\w*|diasl\w*)|crawl[ _-]?delay)(?:\s*:|\s)(.*)", re.I
)
_TOKEN = r"(?i)[\w-]+(?:\.[a-z][\w-]*)*|\*"
_COMPATIBLE = r"(?i)compatible[;,]?\s+([^;,)]+)"
_PRODUCT = r"(?:^|(?<=[\s;(]))([\w.-]+)/\d"
_BROWSER_WORDS = frozenset(
    {"mozilla", "applewebkit", "gecko", "chrome", "safari", "firefox", "version", "mobile", "edg", "msie"}
)
# Each byte is compared as itself, however it is written. Only a path's own "/" and "?" differ from their escapes.
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_SLASH, _QUESTION = "\u012f", "\u013f"  # no byte has these codes
_KEPT = {"%2F": _SLASH, "%3F": _QUESTION}
_BARE, _ESCAPED = str.maketrans(_SLASH + _QUESTION, "/?"), str.maketrans("/?", _SLASH + _QUESTION)


def text_of(body: bytes) -> str:
    """The text of a robots.txt, without the last line if the size limit cut it."""
    if len(body) >= MAX_ROBOTS_BYTES:
        body = body[: max(body.rfind(b"\n"), body.rfind(b"\r"), 0)]  # half a rule would be another rule
    text, encoding = decode(body, "text/plain; charset=utf-8")
    if "\ufffd" in text and encoding == "UTF-8":
        # A site in a legacy encoding has those bytes in its URLs too.
        return quote_from_bytes(body.removeprefix(codecs.BOM_UTF8), safe=bytes(range(128)))
    return text


def _token(text: str) -> str:
    found = re.match(_TOKEN, text.strip())
    return found[0].lower() if found else ""


def _names(agent: str) -> list[str]:
    """The names that a User-Agent answers to, best first. "Mozilla" and its like name no crawler."""
    named = [_token(text) for text in (*re.findall(_COMPATIBLE, agent), agent)]
    if _token(agent) == "mozilla":
        named += map(_token, re.findall(_PRODUCT, agent))
    return [name for name in named if name and name not in _BROWSER_WORDS] + ["*"]


def _octets(text: str) -> str:
    """One character for each byte, so that /café:, /caf%c3%a9%3A and /%63af%C3%A9: are equal."""
    text = text.encode(errors="replace").decode("latin-1")
    return _ESCAPE.sub(lambda found: _KEPT.get(found[0].upper()) or chr(int(found[0][1:], 16)), text)


def _spellings(url: str) -> set[str]:
    """The path and query. In the query "/" and "?" are data, so a rule may name them either way."""
    path, mark, query = url[url.find("/", 8) :].partition("#")[0].partition("?")
    path, query = _octets(path) + mark, _octets(query)
    return {path + query.translate(_BARE), path + query.translate(_ESCAPED)}


class _Rule:
    """One Allow or Disallow line."""

    __slots__ = ("allows", "is_anchored", "length", "prefix", "rest")

    def __init__(self, pattern: str, allows: bool) -> None:
        self.allows, self.is_anchored = allows, pattern.endswith("$")
        path, mark, query = pattern.removesuffix("$").partition("?")
        pattern = path + mark + re.sub(r"(?i)%[23]F", lambda found: unquote(found[0]), query)
        self.prefix, *self.rest = parts = list(map(_octets, pattern.split("*")))
        self.length = len("*".join(parts)) + self.is_anchored
        """In octets. The longest rule that matches decides."""

    def matches_after_prefix(self, path: str) -> bool:
        """Each part is taken at its first place. Unlike a regular expression, that never backtracks."""
        at, rest = len(self.prefix), self.rest
        for part in rest[:-1] if self.is_anchored else rest:
            if (at := path.find(part, at)) < 0:
                return False
            at += len(part)
        return not self.is_anchored or (path.endswith(rest[-1], at) if rest else at == len(path))


def _lines_for(text: str, names: list[str]) -> list[re.Match[str]]:
    """The lines of every group for the first of these names that has one."""
    groups: dict[str, list[re.Match[str]]] = {}
    current: set[str] = set()
    has_rules = False
    for line in re.split(r"[\r\n]+", text):
        if not (found := _LINE.match(line.partition("#")[0])):
            continue
        if found[1]:
            if has_rules:
                current, has_rules = set(), False
            for name in set(map(_token, found[4].split(","))).intersection(names):
                current.add(name)
                groups.setdefault(name, [])
        else:
            has_rules = True
            for name in current:
                groups[name].append(found)
    return next((groups[name] for name in names if name in groups), [])


class Rules:
    """What one robots.txt asks of one user agent: which URLs to leave alone, and `delay`, in seconds."""

    def __init__(self, text: str, agent: str) -> None:
        self.delay = 0.0
        self._rules: list[_Rule] = []
        for line in _lines_for(text, _names(agent)) if text else ():
            value = line[4].strip()
            if not (line[2] or line[3]):
                with suppress(ValueError):
                    self.delay = min(max(self.delay, float(value)), MAX_CRAWL_DELAY)
            elif value:
                self._rules.append(_Rule(value, allows=bool(line[2])))
        self._rules.sort(key=lambda rule: (rule.length, rule.allows), reverse=True)

    def allow(self, url: str) -> bool:
        """Whether the agent may fetch this URL."""
        if not self._rules:
            return True
        paths = _spellings(url)
        for rule in self._rules:
            for path in paths:
                if path.startswith(rule.prefix) and rule.matches_after_prefix(path):
                    return rule.allows or path == "/robots.txt"
        return True
