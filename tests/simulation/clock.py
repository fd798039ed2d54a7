"""An event loop on which waiting takes no time."""

import asyncio
import selectors
from contextlib import closing
from unittest import mock


class _Selector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could wake the crawl"
        self.now += timeout + 1e-5  # even a busy turn takes time
        assert self.now < 1e5, "the crawl does not end"
        return []


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor, function, *arguments):
        """A thread would take real time, so its work is done at once."""
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def run_virtually(main):
    """Run a coroutine, with the `time` module's clocks following the loop's."""
    selector = _Selector()
    with (
        mock.patch.multiple("time", monotonic=lambda: selector.now, time=lambda: 1.8e9 + selector.now),
        closing(_Loop(selector)) as loop,
    ):
        return loop.run_until_complete(main)
