"""Telling from a URL alone that a link is no page to read: a file, a logout, an action or a wiki's tool.

These are guesses, and a wrong one loses a page. So a word counts only where an application would put
it: as a whole path segment, or as the value of a field that picks what to do.
"""

import re

from bombyx.base import urls
from bombyx.base.secrets import redact

_FILE_SUFFIXES = frozenset(
    """
    7z apk bz2 deb dmg exe gz iso jar msi rar rpm tar tgz whl xz zip zst
    avif bmp eps gif heic ico jpeg jpg png psd svg tif tiff webp
    aac flac m4a mid mp3 oga ogg opus wav wma 3gp avi flv m4v mkv mov mp4 mpeg mpg ogv webm wmv
    doc docx epub odp ods odt pdf ppt pptx xls xlsx css eot otf ttf woff woff2
    """.split()  # noqa: SIM905
)

# These stay strings until a URL needs them: compiling them all would add 4 ms to every start.
_ROUTE_MARK = r"/?#(?:!/?|/)"
_SCRIPT = r"(?:\.(?:php|aspx?|ashx|jspa?|do|action|cgi|pl|cfm))?"
_COMMAND_FIELD = r"[?&;](?:do|act|action|op|cmd|command|task|mode|func|_?method)="
_ROUTE_FIELD = r"[?&;](?:r|route|page|view|module|controller)="
_ID = r"(?:\d+|[0-9a-f]{24,}|[0-9a-f]{8}-[0-9a-f-]{27})"

_LOGOUT = (
    r"(?:(?:do|my|user|customer|account|member|admin|auth|sso|saml|j_spring_security)[-_]?)?"
    r"(?:log[-_]?(?:out|off)|sign[-_]?out|ausloggen|uitloggen|deconnexion|cerrar[-_]?sesion)"
)
_LOGOUT_PATH = rf"/(?:special:)?{_LOGOUT}(?:{_SCRIPT}|\.html?)(?:[/;]|$)"
_LOGOUT_QUERY = (
    rf"(?:{_COMMAND_FIELD}|{_ROUTE_FIELD}|[?&]title=special:)(?:\w+[/.])*{_LOGOUT}(?:&|$)"
    rf"|[?&]{_LOGOUT}(?:=(?:1|true|yes)?)?(?:&|$)"
)
_READING = (
    r"//(?:docs?|developers?|help|learn)\.[^/]+\.[^/]+/"
    r"|/(?:docs?|documentation|guides?|manual|reference|tutorials?|help|faq|kb|questions|blob|tree)/"
    rf"|/(?:wiki|title|blog|articles?|tags?|tagged|topics?|dictionary|define|glossary|search)/{_LOGOUT}"
)
"""Places where a segment is the title of a text, as in /wiki/Logout or /docs/auth/signout."""

_VERB = (
    r"(?:delete|remove|destroy|trash|revert|rollback|restore|undelete|purge|edit|approve|reject|cancel"
    r"|unsubscribe|upvote|downvote|unwatch|unfollow|toggle|add[-_]?to[-_]?(?:cart|basket|wishlist))"
)
_COMMAND = (
    rf"(?:{_VERB}|del|add|save|undo|vote|flag|hide|subscribe|lock|unlock|ban|mark[-_]?(?:all[-_]?)?read)"
)
_TOKEN = (
    r"(?i)([?&;](?:[\w.-]{0,20}[cx]srf[\w.-]{0,20}|_token|sectok|_?(?:wp)?nonce|authenticity_token"
    r"|sesskey|form_?(?:key|hash)|_xftoken|securitytoken|__requestverificationtoken|token(?==\w+%2b%5c))=)[^&#]+"
)
_ACTION_QUERY = (
    rf"{_COMMAND_FIELD}(?:\w+\.)?(?:{_COMMAND}(?:[-_]\w+)?|(?:delete|remove|edit)(?:item|post|comment|user))(?:&|$)"
    rf"|[?&](?:add[-_]to[-_](?:cart|wishlist)|remove_item|delete|remove)=(?!0?(?:&|$)|false|no)"
    r"|[?&]title=[^&]*&action=watch(?:&|$)"
)
_ID_FIELD = r"[?&](?:[a-z]+_|post|item|user)?id="
_ACTION_SCRIPT = rf"/(?:{_VERB}|vote|hide|flag){_SCRIPT}/?$"
_ACTION_PATH = (
    # /posts/7/delete, but not the date in /2024/05/delete
    rf"(?<!/(?:19|20)\d\d)(?<!/(?:19|20)\d\d/\d\d)/{_ID}/{_VERB}{_SCRIPT}/?$"
    rf"|/{_VERB}/{_ID}/?$"
    r"|/(?:cart|basket|wishlist)/(?:add|clear|empty|remove|delete)(?:/|$)"
)
_ACTION_PATH_UNLESS_READING = (
    rf"/(?:admin|accounts?|dashboard|manage|my|settings)/(?:[^/]+/){{0,6}}(?!edit){_VERB}{_SCRIPT}/?$"
    r"|/(?:[^/-]++-){2}[^/]++/(?:delete|destroy)/?$"
)
_TELLING_SEGMENT = re.compile(rf"/(?:special:|{_LOGOUT}|{_VERB}|vote|hide|flag|cart/|basket/|wishlist/)")
"""Every rule for paths needs one of these, and few paths have one."""

_WIKI_TOOL = (
    r"[?&](?:oldid|diff|returnto|printable|mobileaction|veaction)=|[?&]redirect=no"
    # A special page with options. Those that page through a list of titles lead to articles, and so are taken.
    r"|^\?title=[^&:]+:[^&]*&(?!(?:\w*from|\w*until)=[^&]*[^&\d][^&]*$)"
)
_PAGE_NUMBER = (
    r"(?i)[?&](?:[\w\[%]*page[\w\]%]*|pg?|offset|start|skip)=\d+(?=&|$)|[-/_]page[-/_]?\d+"
    r"|(?<!(?:19|20)\d\d)(?<![-/]\d\d)[-/_]\d{1,3}(?=/?(?:\?|$)|\.html?)"  # but no month or day of a calendar
)


def without_tokens(url: str) -> str:
    """The URL as it may be shown: with no credentials, session id or CSRF token."""
    return redact(re.sub(_TOKEN, r"\1***", urls.without_session(url)))


def site_of(url: str) -> str:
    """The host and port of a normalized URL, with no "www.": people take both names for one site."""
    return urls.host_of(url).removeprefix("www.")


def is_same_list(url: str, other: str) -> bool:
    """Whether these two differ only in a page's number."""
    first, second = (
        re.sub(r"(?i)\W|(?:index)?\.html?", "", re.sub(_PAGE_NUMBER, "", each)) for each in (url, other)
    )
    return first == second


def reason_to_leave(url: str, site: str) -> str | None:
    """Why `follow_links` leaves this normalized URL out on a page of `site` ("*" for any), or None."""
    if site != "*" and site != site_of(url):
        return "other_host"
    # If the last segment has no dot, this takes in a slash, and so is none of the listed suffixes.
    is_file = url.partition("?")[0].rpartition(".")[2].partition(";")[0].lower() in _FILE_SUFFIXES
    if is_file and "?" not in url:
        return "file"
    url = url.lower()
    if "%" in url or "#" in url:
        url = re.sub(_ROUTE_MARK, "/", url.replace("%3a", ":").replace("%2f", "/"))
    path, mark, query = url.partition("?")
    effect = _effect_of_path(path, mark + query) if _TELLING_SEGMENT.search(path, 8) else None
    effect = effect or (_effect_of_query(path, mark + query) if query else None)
    return effect or ("file" if is_file else None)  # a caller may take files, but never a.pdf?do=delete


def _effect_of_path(path: str, query: str) -> str | None:
    is_reading = re.search(_READING, path)
    if re.search(_LOGOUT_PATH, path) and not is_reading:
        return "logout"
    acts = (
        re.search(_ACTION_PATH, path)
        or (re.search(_ACTION_SCRIPT, path) and re.search(_ID_FIELD, query))
        or (re.search(_ACTION_PATH_UNLESS_READING, path) and not is_reading)
    )
    return "action" if acts else None


def _effect_of_query(path: str, query: str) -> str | None:
    if re.search(_LOGOUT_QUERY, query):
        return "logout"
    if re.search(_TOKEN, query) or re.search(_ACTION_QUERY, query):
        return "action"
    return (
        "wiki_tool"
        if path.endswith("/index.php") and "title=" in query and re.search(_WIKI_TOOL, query)
        else None
    )
