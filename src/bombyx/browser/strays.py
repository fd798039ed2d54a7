"""Requests that no tab sees: those of shared workers and of popups."""

from collections.abc import Callable

from bombyx.browser.protocol import Event, Listener, Reply


class Strays:
    """Owns the interception of a whole browser, which gets what the tabs' own have not taken.

    Each request goes to the tab whose browser context it comes from, with two more fields: `via`, by which it
    must be answered, and `asker`, the target that makes it. Any other, such as a service worker's, is refused.
    """

    def __init__(self, send: Callable[..., Reply]) -> None:
        self._send = send
        self.tabs: dict[str, Listener] = {}
        """By browser context."""

    def hear(self, name: str, event: Event) -> None:
        """The `Listener` for the browser's own events."""

        def route(found: Reply) -> None:
            asker = {} if found.cancelled() or found.exception() else found.result()["targetInfo"]
            tab = self.tabs.get(asker.get("browserContextId", ""))
            if tab and asker["type"] in ("shared_worker", "page"):
                tab(name, event | {"via": self._send, "asker": asker})
            else:
                self._send("Fetch.failRequest", requestId=event["requestId"], errorReason="Failed")

        if name == "Fetch.requestPaused":
            self._send("Target.getTargetInfo", targetId=event["frameId"]).add_done_callback(route)
