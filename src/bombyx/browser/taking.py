"""Turning what a tab shows into a response."""

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.browser.protocol import Event
from bombyx.browser.rendered import Rendered
from bombyx.browser.tab import Tab
from bombyx.browser.traffic import Traffic
from bombyx.http.response import HtmlResponse


class Taker:
    """Makes the responses of one page. Each has the request that the spider made, wherever the page has gone."""

    def __init__(self, tab: Tab, traffic: Traffic, source: HtmlResponse, result: Rendered) -> None:
        self._tab, self._traffic, self._source, self._result = tab, traffic, source, result

    async def take(self) -> HtmlResponse | None:
        """The page as it now stands, or None if it has just left for another."""
        read, main = await self._tab.call_all("read"), self._tab.main
        if main not in read:
            return None
        if not read[main]["url"].startswith("http"):
            raise HttpError(f"the page ended at {read[main]['url'][:200]}", "browser", transient=True)
        answers = {
            frame: self._traffic.documents.get(shown.loader) for frame, shown in self._tab.frames.items()
        }
        take = self._response(read[main], answers.get(main), self._source.url)
        take.history, take.captured = self._source.history, self._traffic.take_captured()
        take.frames = [
            self._response(each, answers.get(frame), take.url)
            for frame, each in read.items()
            if frame != main and not each["isEmpty"]
        ]
        if (answer := answers.get(main)) and not _would_bring(take.url, answer):
            self._result.has_own_url = False
        for kind in ("restored", "removed", "columns"):
            if any(each[kind] for each in read.values()):
                self._result.hint(kind)
        return take

    def _response(self, read: Event, answer: HtmlResponse | None, fallback_url: str) -> HtmlResponse:
        """A frame's document, with the status and headers of the answer that it came from, if any."""
        url, request = urls.normalize(read["url"]) or fallback_url, self._source.request
        answer = answer or HtmlResponse(url)
        if "html" not in read["type"]:  # what Chromium shows for JSON or text is a page of its own making
            return HtmlResponse(url, answer.status, answer.headers, answer.body, request)
        headers = Headers(answer.headers)
        headers["content-type"] = "text/html; charset=utf-8"
        return HtmlResponse(url, answer.status, headers, read["html"].encode(errors="replace"), request)


def _would_bring(url: str, answer: HtmlResponse) -> bool:
    """Whether the URL still names this page. After a POST, or with its query tidied away, it names many."""
    is_tidied = "?" in answer.url and urls.canonical(answer.url) != urls.canonical(url)
    return answer.request.method == "GET" and not is_tidied
