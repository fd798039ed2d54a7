"""Comparing a job's rows with the history, and moving the history on."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from bombyx.base.errors import ConfigError
from bombyx.config import RunConfig
from bombyx.job.job import Job
from bombyx.job.rows import CHANGES, FINAL
from bombyx.outputs.delivery import batches
from bombyx.outputs.history.alarm import NIGHTS, alarms
from bombyx.outputs.history.file import Baseline, HistoryFile, Night
from bombyx.outputs.keys import Key
from bombyx.report import counted

_ROW = b'{"change":"%b","key":%b,"item":%b,"before":%b}\n'
_encode, _decode = msgspec.json.encode, msgspec.json.decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class _Change(msgspec.Struct, gc=False):
    change: str
    key: Any
    item: msgspec.Raw


_decode_changes = msgspec.json.Decoder(_Change).decode_lines


class Changes:
    """Owns the job's place in the comparison, and its counts of new, changed, unchanged and gone rows.

    A change is a row in the job, committed together with that place. So it reaches the output with the bit
    `output` exactly once, and the history needs no write until the crawl has finished ok.
    """

    def __init__(self, history: HistoryFile, job: Job, config: RunConfig, output: int) -> None:
        self._config, self._trail = config, job.trail
        self._history, self._outputs, self._rows, self._seen = history, CHANGES | output, job.rows, job.keys
        self._state, self._totals, self._key = job.state, job.totals, Key(job.state.key)
        if job.is_new:
            self._state.baseline = history.last.job

    @property
    def _is_baseline(self) -> bool:
        """Whether the history is still as the job found it."""
        return self._history.last.job == self._state.baseline

    def check(self) -> None:
        """Raise ConfigError if the changes so far were found against another history."""
        if not self._is_baseline and self._history.last.job != self._state.id:
            raise ConfigError(
                "the history is not the one that this job began with: a later crawl has moved it on, or it "
                "was replaced. Start a new job."
            )

    def compare(self) -> None:
        """Enter the changes among the rows that were committed since the last call."""
        for number, lines in batches(self._rows, FINAL, self._state.compared):
            values = self._key.values(lines)
            keys = list(map(self._key.text, values))
            earlier, new, changed = self._history.lines(keys), 0, []
            for key, value, line in zip(keys, values, lines.splitlines(), strict=True):
                if (before := earlier.get(key)) is None:
                    changed.append(_ROW % (b"new", _encode(value), line, b"null"))
                    new += 1
                elif before != line and self._essence(before) != self._essence(line):
                    changed.append(_ROW % (b"changed", _encode(value), line, before))
            self._rows.add(self._outputs, b"".join(changed))
            self._totals.new += new
            self._totals.changed += len(changed) - new
            self._totals.unchanged += len(keys) - len(changed)
            self._state.compared = number

    def _essence(self, line: bytes) -> bytes:
        """The row without what is no change: the order of its fields, and those in `ignore_changes`."""
        item = _decode(line)
        for field in self._config.ignore_changes:
            item.pop(field, None)
        return _encode_sorted(item)

    def alarms(self) -> list[str]:
        """Why a finished crawl is not ok beside the last ones."""
        nights = self._history.last.nights if self._is_baseline else []
        return alarms(nights, self._state.totals, self._config.max_drop)

    def mark_gone(self) -> Iterator[None]:
        """Enter the history's rows that the crawl looked for and did not bring. The caller may commit at each step."""
        state, totals, history = self._state, self._totals, self._history
        with history.explained():
            yield from history.pages.survey(self._trail, self._config.max_depth, self._seen)
        # Once each of the history's rows is changed, unchanged or gone, the rest of its keys need no look.
        while self._is_baseline and totals.changed + totals.unchanged + totals.gone < history.last.rows:
            if not (keys := history.keys_after(state.gone_through)):
                return
            for key in keys:
                if key not in self._seen and not history.pages.keeps(key):
                    before = history.line(key)
                    value = _encode(self._key.values(before)[0])
                    self._rows.add(self._outputs, _ROW % (b"gone", value, b"null", before))
                    totals.gone += 1
                state.gone_through = key
                if self._rows.uncommitted_bytes > 2**20:
                    yield
            yield

    async def move_on(self, ok: Callable[[], bool]) -> None:
        """Make this crawl the history's, in one transaction. It gives up if the crawl is no longer ok."""
        state, totals, history, text = self._state, self._totals, self._history, self._key.text
        done = 0 if self._is_baseline else history.last.batch
        with history.moving_on():
            for batch in batches(self._rows, CHANGES, done):
                changes, done = _decode_changes(batch.lines), batch.number
                history.change(
                    [(text(each.key), bytes(each.item)) for each in changes if each.change != "gone"],
                    [text(each.key) for each in changes if each.change == "gone"],
                )
                await asyncio.sleep(0)
                if not ok():
                    return
            matched = [selector for selector, place in totals.selectors.items() if place is None]
            earlier = history.last.nights[0 if self._is_baseline else 1 :]  # a job counts as one night
            is_accepted = self._config.max_drop == 1
            nights = [Night(totals.items, totals.fields, matched), *([] if is_accepted else earlier)]
            history.commit(Baseline(state.spider, state.key, state.id, done, 0, nights[:NIGHTS]))
        totals.hints.pop("kept", None)
        if (kept := history.last.rows - totals.new - totals.changed - totals.unchanged) > 0:
            totals.hints["kept"] = (
                f"The history keeps {counted(kept, 'row')} that the crawl did not bring, since pages that failed "
                "or were left out may have them."
            )
