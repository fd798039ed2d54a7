"""The trail of a crawl with a history: each page that it met, and the keys of that page's rows."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import msgpack

from bombyx.base import urls
from bombyx.job.entries import Entry, decode_entry
from bombyx.job.sql import Sql
from bombyx.job.state import State


class Step(NamedTuple):
    """What one request came to. A change here is a new job format."""

    page: int
    """A hash of the request, which is the same on every night."""
    id: int
    depth: int
    last_id: int = 0
    """Ids rise, so a request was made by the first step whose `last_id` is not below its own id."""
    size: int = 0
    """How many rows and links it gave."""
    is_whole: bool = True
    keys: bytes = b""
    """Those of its rows, as a msgpack list; or nothing."""


def _page(entry: Entry) -> int:
    name = (urls.canonical(entry.url) + entry.recipe.variant).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), signed=True)


_decode = msgpack.Decoder(list[Step]).decode


class Trail:
    """Owns the steps, which are stored many to a record and read once the crawl has finished."""

    def __init__(self, sql: Sql, state: State) -> None:
        self._sql, self._state = sql, state
        self._unwritten: list[Step] = []
        self._records = sql.rows("SELECT count(*) FROM shelf WHERE kind = 'trail'")[0][0]
        sql.before_commit.append(self._flush)

    def add(self, entry: Entry, size: int, keys: list[str], *, is_whole: bool) -> None:
        """Note a request's outcome, right after the requests that it brought are queued."""
        packed = msgpack.encode(keys) if keys else b""
        self._unwritten.append(
            Step(_page(entry), entry.id, entry.depth, self._state.last_id, size, is_whole, packed)
        )

    def _flush(self) -> None:
        if self._unwritten:
            record = msgpack.encode(self._unwritten)
            self._sql.run("INSERT INTO shelf VALUES ('trail', ?, ?)", str(self._records), record)
            self._records, self._unwritten = self._records + 1, []

    def steps(self) -> Iterator[list[Step]]:
        """The committed steps in order, some at a time."""
        for number in range(self._records):
            query = "SELECT value FROM shelf WHERE kind = 'trail' AND key = ?"
            yield _decode(self._sql.rows(query, str(number))[0][0])

    def failed(self) -> Iterator[Step]:
        """A step for each page that stands as failed. A download is no page."""
        for (blob,) in self._sql.scan("SELECT entry FROM failure WHERE kind = 'request' AND entry NOT NULL"):
            if not (entry := decode_entry(blob)).save_in:
                yield Step(_page(entry), entry.id, entry.depth, is_whole=False)
