"""A `fetch` or a download, as the coordinator comes to know of it."""

from collections.abc import Callable
from pathlib import Path

from bombyx.base.errors import HttpError, SkipRequest, SpiderError
from bombyx.engine.failures import fault_from
from bombyx.engine.messages import Channel, FailedDownload, Fetched, Refusal, Symptom
from bombyx.engine.serialization.requests import Codec, full_url
from bombyx.engine.worker.attempt import Attempt
from bombyx.engine.worker.redirects import refused
from bombyx.engine.worker.symptoms import gate_in, named, symptom_of
from bombyx.http.gates import size_of
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.http.steering import Steering
from bombyx.job.entries import Entry, Recipe

_PAGE_BYTES = 2**20


def read_if_page(answer: HtmlResponse, file: Path | None) -> None:
    """Give a download its body, if it may be a login page or a bot check in place of the file."""
    if file and answer.status_ok and "html" in answer.content_type and file.exists():
        with file.open("rb") as saved:
            answer.body = saved.read(_PAGE_BYTES)


class Errand:
    """Owns what one `fetch` or download has met. Its caller waits, so a blank is judged before anyone sees it."""

    def __init__(
        self,
        codec: Codec,
        channel: Channel,
        request: Request,
        save_to: Path | None,
        is_blank: Callable[[HtmlResponse], bool] | None,
    ) -> None:
        self._codec, self._channel, self._request, self.save_to = codec, channel, request, save_to
        self._is_blank = is_blank or (lambda _: False)
        self._earlier: list[Symptom] = []

    def _entry(self) -> Entry | None:
        """The request with no callback, unless it cannot be stored."""
        request = self._request.replace(callback=None, errback=None, cb_kwargs={})
        request.steering = Steering(request.steered.ignores_robots, "download" if self.save_to else "fetch")
        try:
            batch = self._codec.batch(request)
        except SpiderError:
            return None
        return Entry(0, 0, batch.urls[0], batch.recipe, 1, only=[]) if batch and not batch.live else None

    async def goes_again(self, attempt: Attempt, answer: HtmlResponse | HttpError | SkipRequest) -> bool:
        """Whether the coordinator wants the request sent once more. Raises for a gate, or a wall that stays."""
        url, file, sent = full_url(self._request), self.save_to, attempt.trail.sent
        if attempt.terms.ungated or not (url and sent and (file or attempt.terms.purpose == "link")):
            return False
        error, size = None if isinstance(answer, HtmlResponse) else named(answer, url, attempt), 0
        if isinstance(answer, HtmlResponse) and answer.status_ok:
            read_if_page(answer, file)
            error = gate_in(url, attempt, answer) if self._request.idempotent else None
            size = file.stat().st_size if file and file.exists() else size_of(answer)
        elif isinstance(answer, HtmlResponse) and answer.status not in answer.request.allow_status:
            error = named(answer.status_error(), url, attempt)
        elif isinstance(answer, HtmlResponse):
            return False  # its caller knows what to make of this status
        is_empty = (
            isinstance(answer, HtmlResponse) and answer.status == 200 and (not size or self._is_blank(answer))
        )
        empty = answer if is_empty and self._request.method == "GET" else None
        # An answer with no body is no page that has moved, wherever it came from.
        last = attempt.trail.moved_to if empty is not None and not size else ""
        symptom = symptom_of(last or url, attempt, empty, error)  # type: ignore[arg-type]
        session = None if self._request.session is None else str(self._request.session)
        entry = self._entry() or Entry(0, 0, url, Recipe(dont_filter=True, session=session, label="fetch"))
        # Only a small answer to a plain GET is a witness. A download's may be a gigabyte.
        is_witness = entry.recipe.is_get and not entry.recipe.dont_filter and size <= _PAGE_BYTES
        fetched = Fetched(entry, sent, size * is_witness, symptom, self._earlier)
        if symptom is not None:
            if isinstance(verdict := await self._channel.ask(fetched), Refusal):
                raise refused(verdict)
            if verdict:
                self._earlier = [*self._earlier, symptom]
                return True
        elif error is None:
            self._channel.tell(fetched)
        if isinstance(error, HttpError):
            raise error
        return False

    def check(self, response: HtmlResponse) -> None:
        """Raise unless this is what was asked for."""
        response.raise_for_status()
        if self.save_to is not None:
            from bombyx.spiders import downloads  # most crawls never need it

            downloads.refuse_page(self._request, response, self.save_to)

    def failed_download(self, error: HttpError) -> FailedDownload | None:
        """For a download: the failure, with an entry that saves the file and calls no callback."""
        if self.save_to is None:
            return None
        from bombyx.spiders import downloads

        if not downloads.is_failure(self._request, error):
            return None
        if entry := self._entry():
            entry.save_in = downloads.folder_of(self._request, self.save_to)
        return FailedDownload(self._request.url, fault_from(error, "download"), entry)
