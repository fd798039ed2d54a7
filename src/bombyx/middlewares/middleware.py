"""The interface of a middleware."""


class Middleware:
    """Hooks around each try of a request. Define any of these, plain or async:

    - `process_request(request, spider)` returns None, a changed request, or a response to use
      in place of fetching.
    - `process_response(response, spider)` returns None, a changed response, or a request to try
      in place of this one.
    - `process_error(error, request, spider)` returns None, a response, or a request to try.

    Any of them may raise `Retry`, `SkipRequest` or `StopCrawl`. Any object with one of these
    methods does as well as a subclass.
    """
