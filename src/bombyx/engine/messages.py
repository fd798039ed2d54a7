"""What passes between the coordinator and a worker, by direct call or in batches over a socket."""

from collections.abc import Awaitable
from typing import Any, Literal, NamedTuple, Protocol, Self

from msgspec import Struct

from bombyx.job.entries import Entry, Recipe
from bombyx.job.failures import Fault
from bombyx.net.cookies import Cookie

Purpose = Literal["start", "link", "asset", "robots", "login", "probe"]
"""Why a hop is made, which decides the rules that apply to it."""


class RunInfo(NamedTuple):
    """What every worker of a run must agree on, wherever it runs."""

    began: float
    proxies: dict[str, str]
    """From the coordinator's environment."""
    allow_live: bool
    """Whether requests may hold objects that cannot be stored."""


class Message(Struct, array_like=True, tag=True, gc=False):
    """The base of all that can be sent."""


class Batch(Struct, array_like=True, gc=False):
    """New requests that share a recipe."""

    recipe: Recipe
    urls: list[str]
    live: list[Any] | None = None
    """Objects that the recipe refers to and that cannot be stored."""


class Ask(Message):
    """A request for a permit. The answer is a `Permit` or a `Refusal`."""

    url: str
    purpose: Purpose
    session: str | None = None
    proxy: str | None = None
    ungated: bool = False
    """It is part of a login or a probe, so it does not wait for its session to be logged in."""
    ignores_robots: bool = False


class HasLanded(Message):
    """Whether the page with this landing key has been delivered already."""

    key: str


class Refusal(Message):
    """Why a hop may not be made: a rule (then it is a skip), or the error in `message`."""

    reason: str
    message: str = ""


class Permit(Message):
    """Leave to make one hop now. It holds one of the host's slots until its `Release`."""

    token: int
    """Permits are numbered from 1 in the order of their granting, so this also tells which of two hops left first."""
    cookies: str = ""
    proxy: str | None = None
    """The session's proxy."""
    trusted: bool = False
    """Whether the origin is one that the user named, and so may see the `headers` setting's credentials."""
    public_only: bool = True
    spaced: bool = False
    """The host has a delay. That runs from the real send, which the worker must announce with `Sending`."""
    rationed: bool = False
    """The host serves some requests and refuses others, so a 429 or 503 is not this request's fault."""
    login: int = 0
    """Which of its session's logins the cookies are from, counted from 1; or 0 if that does not matter."""
    userinfo: str = ""
    logins: dict[str, str] | None = None
    """These two are as the session's `Identity` notices left them."""
    headers: dict[str, str] | None = None
    """Those that the session's `login` returned, if this hop goes to its site."""


class Lease(Message):
    """A request for a worker to run. It stays in the job's queue until its outcome is entered."""

    entry: Entry
    permit: Permit | Refusal | None
    """For the first hop. With None, the worker asks."""
    live: list[Any] | None = None
    deaths: int = 0
    """How many workers were lost while they had it."""


class Sending(Message):
    """The hop of this permit leaves now."""

    token: int


class Release(Message):
    """A permit comes back, with what the host did."""

    token: int
    status: int = 0
    retry_after: float = 0
    sent: bool = False
    """Whether the host may have been asked."""
    size: int = 0
    """The bytes of the answer's body."""


class Cookies(Message):
    """For a session's jar: the cookies that the spider gave a request, and its answer's Set-Cookie lines."""

    session: str | None
    url: str
    lines: list[str]
    by_hand: dict[str, str]
    login: int = 0
    """As in the permit. An answer to an earlier login must not undo the cookies of the present one."""


class Identity(Message):
    """Who a session is at a URL: the "user:password" for its origin, or steps of logging in to its site."""

    session: str | None
    url: str
    userinfo: str = ""
    logins: dict[str, str] = {}


class AwaitLogin(Message):
    """The answer, once the session is logged in, is the number of its login; or a `Refusal`."""

    session: str | None


class LoggedIn(Message):
    """A page has come, under this login of its session, for which the spider's `logged_out` is false."""

    session: str | None
    login: int
    url: str


class LoggedOut(Message):
    """As `LoggedIn`, where it is true. The answer, once the session is mended, is whether to go again."""

    session: str | None
    login: int
    url: str


class Stalled(Message):
    """The callback of this lease has been waiting for long, at this line of the user's."""

    id: int
    line: str


class Stop(Message):
    """The spider has asked for the crawl to stop."""

    reason: str


class Symptom(Struct, array_like=True, gc=False):
    """What a site did with a request that gave nothing."""

    sort: Literal["gate", "outage", "status", "redirect", "page"]
    what: str
    """For a sentence that starts with the host, such as "answers 403". Like answers have the same."""
    size: int = 0
    title: bytes = b""
    """These two tell one "page" from another."""
    target: str = ""
    """Where it ended in place of its page."""
    hops: int = 1
    may_repeat: bool = True
    """Whether sending it again does no harm: it is a GET, or the site did not act on it."""
    barren: int | None = None
    """For `Entry`."""
    may_look: bool = False
    """Whether the page can be fetched again as a witness is, should its callback have done what it may not repeat."""

    @classmethod
    def of_redirect(cls, target: str) -> Self:
        """For a request that ended at this URL."""
        return cls("redirect", f"redirects to {target.partition('?')[0]}", target=target)


class Fetched(Message):
    """What became of a `fetch` or a download. As a query, the answer is whether to ask again; or a `Refusal`."""

    entry: Entry
    sent: int
    size: int
    symptom: Symptom | None = None
    """With none it is a notice."""
    earlier: list[Symptom] = []
    """What the same request met before."""


class Recall(Message):
    """For a browser: the session's cookies for a site, or its storage for an origin."""

    session: str | None
    url: str
    what: Literal["cookies", "storage"]


class Recalled(Message):
    """The answer to `Recall`."""

    cookies: list[Cookie] = []
    storage: dict[str, str] = {}


class Remember(Message):
    """What a rendered page changed of its session. An expired cookie, or None for a key, is a deletion."""

    session: str | None
    cookies: list[Cookie]
    storage: dict[str, dict[str, str | None]]
    """By origin."""
    login: int = 0
    """As in `Cookies`."""


class NextTry(NamedTuple):
    """When a request goes again, and its counts of retries by then, as in `Entry`."""

    delay: float
    tries: int
    excused: int


class FailedDownload(Message):
    """A file that `Spider.download` did not get. It comes with the page's outcome, if a callback asked for it."""

    url: str
    fault: Fault
    entry: Entry | None


class Outcome(Message, gc=True):  # its `error` may lead back to it
    """What became of a lease. It counts whole or not at all. A job stores a blank's, so add fields at the end."""

    id: int
    kind: Literal["done", "skipped", "missing", "failed", "retry", "stop"]
    reason: str = ""
    rows: bytes = b""
    """The items, as JSON Lines."""
    count: int = 0
    batches: list[Batch] = []
    skipped: dict[str, int] | None = None
    """How many of the page's links were left out, by reason."""
    hints: dict[str, str] | None = None
    """Advice for the user. The job keeps one sentence for each key."""
    counters: dict[str, float] | None = None
    bad_items: list[Fault] = []
    failed_downloads: list[FailedDownload] | None = None
    fault: Fault | None = None
    landing: str = ""
    """The landing key of the page that was delivered."""
    redirected: bool = False
    sent: int = 0
    """As in `Trail`."""
    size: int = 0
    """The size of the page, if it would do as a witness."""
    moved_to: str = ""
    """Where a redirect took it."""
    symptom: Symptom | None = None
    """For any answer that may have given nothing."""
    to_cache: list[tuple[object, ...]] = []
    """With a symptom: the answers to store, if they turn out to be the site's true ones."""
    next_try: NextTry | None = None
    replacement: Batch | None = None
    """For a retry: the request that a middleware wants tried in place of this one."""
    unreadable: dict[str, int] | None = None
    selectors: dict[str, str | None] | None = None
    error: Any = None
    """The exception behind `fault`, if it arose in the coordinator's process."""


Query = Ask | Recall | HasLanded | AwaitLogin | LoggedOut | Fetched
Notice = (
    Sending
    | Release
    | Cookies
    | Remember
    | Identity
    | LoggedIn
    | Stalled
    | Stop
    | FailedDownload
    | Fetched
    | Outcome
)


class Channel(Protocol):
    """The coordinator, as a worker sees it."""

    def ask(self, query: Query) -> Awaitable[Any]:
        """Send a query, and wait for its answer."""

    def tell(self, notice: Notice) -> None:
        """Send what needs no answer. Notices and queries arrive in the order in which they were sent."""


class Workers(Protocol):
    """The workers, as the coordinator sees them."""

    def start(self, lease: Lease) -> None:
        """Run a lease. Its outcome comes over the channel."""

    async def halt(self) -> None:
        """Abandon every lease."""
