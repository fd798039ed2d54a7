"""Keeping other files away from callbacks that expect pages."""

from __future__ import annotations

from typing import Any

from bombyx.errors import SkipRequest
from bombyx.protocols import Middleware
from bombyx.response import Response


class SkipNonHtmlMiddleware(Middleware):
    """Skips 2xx answers that are not HTML, unless the request has `with_allow_non_html()`."""

    def process_response(self, response: Response, spider: Any) -> None:
        if response.status_ok and not response.request.allow_non_html and not response.looks_like_html:
            raise SkipRequest("non_html")
