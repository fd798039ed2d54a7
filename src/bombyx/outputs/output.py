"""The protocol by which committed rows reach a file, a database or any other store, exactly once."""

from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple

from bombyx.base.items import Item, decode_lines


class Batch(NamedTuple):
    """Rows that are safe in the job. A `number` stands for the same rows in every run of that job."""

    number: int
    """It rises from batch to batch, though not always by one."""
    lines: bytes
    """The rows, as JSON Lines."""

    @property
    def items(self) -> list[Item]:
        """The rows, as JSON values."""
        return decode_lines(self.lines)


class RefusedRow(NamedTuple):
    """A row that a store would not take: its `batch`'s number, its `place` there from 0, and the `reason`."""

    batch: int
    place: int
    reason: str


class Output:
    """A store for a crawl's rows. Pass an instance as `output=`.

    Save each batch and its number in one step, and have `open` return the last number saved: the store
    then gets each row once, however the crawl is killed and resumed. Calls never overlap. Plain methods
    run in one thread of the output's own, and async ones in the crawl's event loop. An exception stops
    the crawl, resumably.
    """

    def __str__(self) -> str:
        """Its name in messages."""
        return type(self).__name__

    def check(self) -> None:
        """Raise `ConfigError` if the store cannot be used. It runs before anything is fetched or changed."""

    def open(self, job: str) -> Awaitable[int] | int:
        """Return the number of the last batch that the store has from the job with this id, or 0."""
        raise NotImplementedError

    def write(self, batch: Batch) -> Awaitable[None] | None:
        """Save the batch's rows together with its number: both or neither."""
        raise NotImplementedError

    def take_refused(self) -> Iterable[tuple[int, int, str]]:
        """The rows that the store has refused since the last call: each one's batch number, place and reason.

        Each fails alone. It is called in the event loop after `open` and each `write`. Save refusals with
        their batch, and give them all again after `open`, in order: the job counts each once.
        """
        return ()

    def close(self, ok: bool) -> Any:
        """Runs at the end of each run, if `open` has. `ok` says whether the crawl is ok."""
