"""Telling, after a crash, which bytes of an output are the job's own."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace
from zlib_ng import zlib_ng

from bombyx.base import system
from bombyx.job.state import OutputState
from bombyx.outputs.document import Document
from bombyx.outputs.json import GzipLines
from bombyx.outputs.output import Batch
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled

_CHUNK = 2**16

Mend = Callable[[], Iterator[OutputState]]
"""Makes the file whole in steps. The state after each must be committed before the next is taken."""


class Changed(Exception):
    """Someone else has changed the file, in a way that a resume would have to destroy or ignore."""


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _checksum(file: BinaryIO, start: int, end: int, so_far: int = 0) -> int:
    file.seek(start)
    for offset in range(start, end, _CHUNK):
        so_far = zlib_ng.crc32(file.read(min(_CHUNK, end - offset)), so_far)
    return so_far


def advanced(path: Path, state: OutputState, *, written: int, ahead: int = 0) -> OutputState:
    """The state that vouches for the file up to its present end."""
    with path.open("rb") as file:
        end = os.fstat(file.fileno()).st_size
        checksum = _checksum(file, state.end, end, state.checksum)
    return replace(state, written=written, ahead=ahead, end=end, checksum=checksum)


def _is_start_of(found: bytes, expected: bytes) -> bool:
    """Whether a write of `expected` could have left `found`. A power loss leaves zeros for lost blocks."""
    if expected.startswith(found):
        return True
    holed = b"\0" * 8 in found or found.endswith(b"\0")
    pairs = zip(found, expected, strict=False)
    return holed and len(found) <= len(expected) and all(a in (b, 0) for a, b in pairs)


def examine_appended(document: Document, state: OutputState, batches: Iterable[Batch]) -> Mend:
    """`batches` are those after `state.written`: any leading part of them may be in the file."""
    path, pending = document.path, list[tuple[int, bytes]]()
    unexplained = path.stat().st_size - state.end + state.ahead
    for number, lines in batches:
        if unexplained <= 0:  # the rest cannot have reached the file, and will be sent as usual
            break
        pending.append((number, document.encode(lines)))
        unexplained -= len(pending[-1][1])
    owed = b"".join(data for _, data in pending)[state.ahead :]
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < state.end:
            raise Changed("it is shorter, or gone")
        if _checksum(file, state.start, state.end) != state.checksum:
            raise Changed("some of its rows differ")
        file.seek(state.end)
        tail = file.read(len(owed))
        # Zeros beyond what is owed are blocks that a power loss took, and nobody's rows.
        alone = _is_start_of(tail, owed) and not any(map(any, iter(partial(file.read, _CHUNK), b"")))
        ours = torn = 0
        if not alone:  # another run has appended after, or in place of, what is owed
            same = len(os.path.commonprefix([tail, owed]))  # noqa: RUF071
            if isinstance(document, GzipLines):
                ends = accumulate((len(data) for _, data in pending), initial=-state.ahead)
                ours = max(end for end in ends if end <= same)
            else:
                ours = owed.rfind(b"\n", 0, same) + 1
                torn = same + 1 - ours if same > ours and tail[same : same + 1] == b"\n" else 0
            file.seek(state.end + ours + torn)
            _check_rows(file, isinstance(document, GzipLines))

    def write(offset: int, data: bytes) -> None:
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
            file.flush()
            system.sync(file.fileno())

    def mend() -> Iterator[OutputState]:
        current = state
        if alone:
            os.truncate(path, state.end + len(tail))
        if not alone or not tail:
            # Our half of a line has the other run's rows behind it. Blanks before a row are valid JSON.
            write(state.end + ours, b" " * torn)
            write(path.stat().st_size, document.header())
            yield (current := advanced(path, state, written=state.written, ahead=state.ahead + ours))
        if pending:
            write(current.end, owed[ours:])
            yield advanced(path, current, written=pending[-1][0])

    return mend


def _check_rows(file: BinaryIO, zipped: bool) -> None:
    try:
        for line in gzip.GzipFile(fileobj=file) if zipped else file:
            is_torn = line.startswith(b"{") and not line.endswith(b"\n")  # its own job will mend it
            if line.strip() and not is_torn:
                msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, OSError, EOFError, zlib.error):
        raise Changed("what was added to it is not JSON Lines") from None


def can_go_on(twin: Document, state: OutputState, owed: Iterable[Batch]) -> bool:
    """Whether the file is as `state` vouches for, with at most the `owed` batches and the footer after that."""
    if not state.end or isinstance(twin, Spooled) or not twin.restore(state.memo):
        return False
    with twin.path.open("rb") as file:
        if twin.path.stat().st_size < state.end or _checksum(file, 0, state.end) != state.checksum:
            return False
        if _is_start_of(file.read(len(twin.footer()) + 1), twin.footer()):
            return True
        file.seek(state.end)
        for expected in chain((twin.encode(batch.lines) for batch in owed), [twin.footer()]):
            if not _is_start_of(found := file.read(len(expected)), expected):
                return False
            if len(found) < len(expected):
                return True
        return not file.read(1)


def is_made_of(
    path: Path, pipeline: FilePipeline, state: OutputState, batches: Callable[[], Iterable[Batch]]
) -> bool:
    """Whether the file holds only what the job wrote: by its checksum, or else by writing the rows again."""
    with path.open("rb") as file:
        if path.stat().st_size == state.end and _checksum(file, 0, state.end) == state.checksum:
            return True
    spare = pipeline.document(path).spare.with_suffix(".check")
    twins = [pipeline.document(spare), pipeline.document(spare).as_in_format_1()]
    return any(twin and _is_twin(path, twin, batches()) for twin in twins)


def _is_twin(path: Path, twin: Document, batches: Iterable[Batch]) -> bool:
    """Write the job's rows again as `twin`. True if the file is a leading part of that, before or after its finish."""

    def is_start_of_twin() -> bool:
        with path.open("rb") as found, twin.path.open("rb") as expected:
            return all(
                _is_start_of(chunk, expected.read(_CHUNK)) for chunk in iter(lambda: found.read(_CHUNK), b"")
            )

    try:
        twin.open()
        for batch in batches:
            twin.write(batch.lines)
        if twin.path.exists() and is_start_of_twin():
            return True
        twin.finish()
        return is_start_of_twin()
    finally:
        twin.close()
        twin.path.unlink(missing_ok=True)
