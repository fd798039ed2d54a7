"""Keeping other files away from callbacks that expect pages."""

from typing import Any

from bombyx.base.errors import SkipRequest
from bombyx.http.response import Response
from bombyx.middlewares.middleware import Middleware


class SkipNonHtmlMiddleware(Middleware):
    """Skips 2xx answers that are not HTML, unless the request has `with_allow_non_html()`."""

    def process_response(self, response: Response, spider: Any) -> None:
        """Raise `SkipRequest` for a response that is not HTML."""
        if response.status_ok and not response.request.allow_non_html and not response.looks_like_html:
            raise SkipRequest("non_html")
