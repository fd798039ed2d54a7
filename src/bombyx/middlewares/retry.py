"""Which faults are worth another try."""

from collections.abc import Collection
from typing import Any

from bombyx.base.errors import HttpError, Retry
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.middlewares.middleware import Middleware

_PASSING_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})
_DECLINED_STATUSES = frozenset({408, 425, 429, 503})


class RetryMiddleware(Middleware):
    """Retries passing faults, up to `retries` times. It is in the chain unless you list your own.

    A POST or PATCH is sent again only if the server cannot have acted on it, or if its `meta`
    says "idempotent".
    """

    def __init__(self, statuses: Collection[int] = _PASSING_STATUSES) -> None:
        self.statuses = frozenset(statuses)

    def process_response(self, response: Response, spider: Any) -> None:
        """Raise `Retry` if the response has one of `statuses`, and its request may be sent again."""
        status, request = response.status, response.request
        if status in self.statuses and status not in request.allow_status:
            declined = status in _DECLINED_STATUSES and not response.history
            if declined or request.idempotent:
                raise Retry() from response.status_error()

    def process_error(self, error: HttpError, request: Request, spider: Any) -> None:
        """Raise `Retry` if the error may pass, and the request may be sent again."""
        if error.transient and (request.idempotent or not error.sent):
            raise Retry() from error
