"""What becomes of a page, and what the summary should say about it."""

from dataclasses import dataclass, field

from bombyx.base.secrets import redact
from bombyx.browser.calls import Calls
from bombyx.http.response import HtmlResponse

_HINTS = {
    "unsettled": "{url} was taken while it was still loading or changing. Check that its rows are whole.",
    "dead_end": "On {url}, next={selector!r} led to a missing page, which ended the list.",
    "no_news": "On {url}, clicking {name}={selector!r} showed nothing new, which ended the list.",
    "no_match": "On {url}, nothing matched {name}={selector!r}.",
    "no_more": "On {url}, clicking more={selector!r} changed the page but added nothing. "
    "If it turns pages, use next=.",
    "restored": "A list on {url} keeps only the rows in view, so those that were scrolled past were put back. "
    "To take each screen as it is, scroll in actions= and yield.",
    "columns": "A grid on {url} keeps only the columns in view, and the others are missing. "
    "Read the page's answers with capture=, or scroll sideways in actions= and yield.",
    "removed": "{url} removed rows while it was scrolled, and they are missing. "
    "Scroll in actions= and yield after each screen, or read the page's answers with capture=.",
}


@dataclass
class Rendered:
    """A page's takes, and where a rule had to guess."""

    url: str
    calls: Calls
    takes: list[HtmlResponse] = field(default_factory=list)
    hints: dict[str, str] = field(default_factory=dict)
    """What the summary should say about it, by kind."""
    unloaded: int = 0
    """How many resources it had to do without."""
    has_own_url: bool = True
    """Whether the last take's URL would bring the same page, so that two requests which end there are one."""

    def hint(self, kind: str, **values: str | None) -> None:
        """Have the summary say the sentence of this kind."""
        self.hints[f"render_{kind}"] = _HINTS[kind].format(url=redact(self.url)[:200], **values)
