"""The output behind `stream`."""

import asyncio
from collections.abc import Iterator

from bombyx.job.state import OutputState
from bombyx.outputs.output import Batch, Output

Reader = asyncio.Queue[Iterator[bytes]]
"""The reader takes each batch's lines from here, and calls `task_done` after the last of them."""


class StreamOutput(Output):
    """Owns the reader's place in the job. An item counts as read once the reader comes back for the next."""

    def __init__(self, reader: Reader, state: OutputState) -> None:
        self._reader, self._state = reader, state

    async def open(self, job: str) -> int:
        """The last batch that a reader has finished."""
        return self._state.written

    async def write(self, batch: Batch) -> None:
        """Wait until the reader has had the whole batch."""
        self._reader.put_nowait(self._unread(batch))
        await self._reader.join()

    def _unread(self, batch: Batch) -> Iterator[bytes]:
        state = self._state
        for line in batch.lines.splitlines()[state.ahead :]:
            yield line
            state.ahead += 1
        state.written, state.ahead = batch.number, 0
