"""The bytes of the headers that a script sets.

They are Latin-1 on the wire. The Fetch domain reads them as UTF-8, and silently cuts a value where it is not.
The Network domain has them whole, but tells of them from another process, and so in no fixed order.
"""

import asyncio

from bombyx.base.secrets import is_public_header
from bombyx.browser import paused
from bombyx.browser.protocol import Event
from bombyx.browser.tab import Tab
from bombyx.net.received import exact_text


class ScriptHeaders:
    """Owns what the Network domain has told of one page's calls."""

    def __init__(self, tab: Tab) -> None:
        self._tab = tab
        self._odd: dict[str, asyncio.Future[dict[str, str]]] = {}
        """For each call, the headers that are not ASCII."""

    def told(self, event: Event) -> None:
        """Hear of a request from the page itself."""
        if event.get("type") in ("Fetch", "XHR"):
            told = self._odd.setdefault(event["requestId"], asyncio.Future())
            if not told.done():
                told.set_result(
                    {name: text for name, text in paused.headers_of(event).items() if not text.isascii()}
                )

    async def exact(self, event: Event, headers: dict[str, str]) -> dict[str, str]:
        """The headers of a paused request, in the lossless form of `exact_text`."""
        has_own = not all(name == "cookie" or is_public_header(name) for name in headers)
        if not (has_own and "networkId" in event):
            return headers
        told = self._odd.setdefault(event["networkId"], asyncio.Future())
        if not told.done():
            # Once the page has answered, it has told all that it will. A worker's requests it never tells of.
            answered = self._tab.send("Runtime.evaluate", expression="0")
            await asyncio.wait([told, answered], timeout=1, return_when=asyncio.FIRST_COMPLETED)
        odd = told.result().items() if told.done() else ()
        return headers | {
            name: exact_text(text.encode("latin-1", "replace")) for name, text in odd if name in headers
        }
