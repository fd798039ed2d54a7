"""Finding the item that makes a pipeline's `flush` raise."""

from bombyx.job.job import Job

_MARGIN = 1000
_MAX_IN_A_ROW = 20


class Suspects:
    """Owns the count of items that are to be flushed one at a time.

    A flush that fails says nothing of which item is at fault, if any is, so the crawl stops. The
    resume then flushes after each of about as many items, and one that is at fault fails alone.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._rows = job, job.rows
        self._span = self._left = job.rows.suspects
        self._unflushed = self._in_a_row = 0

    def includes_next(self) -> bool:
        """Count an item, and return whether it must be flushed alone."""
        self._unflushed += 1
        if self._left:
            self._left -= 1
            if not self._left:
                self._rows.set_suspects(0)
            return True
        return False

    def flushed(self) -> None:
        """Every item so far is safe."""
        self._unflushed = 0

    def cleared(self) -> None:
        """An item was flushed alone, with no error."""
        self._in_a_row = 0

    def convicted(self) -> bool:
        """An item's flush has failed. False if so many have in a row that the fault is the store's."""
        self._left, self._in_a_row = self._span, self._in_a_row + 1
        self._rows.set_suspects(self._span)
        return self._in_a_row < _MAX_IN_A_ROW

    def leave_for_resume(self) -> None:
        """Return the job to its last commit, and note there that the items since then are under suspicion."""
        self._job.roll_back()
        self._rows.set_suspects(2 * self._unflushed + _MARGIN, commit=True)
