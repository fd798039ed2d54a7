"""The rules of ownership and cancellation, for file pipelines that are called directly."""

import asyncio
import json
import os
import signal
import threading
from pathlib import Path

import pytest
from helpers import posix_only, rows

from bombyx import CsvPipeline, JsonLinesPipeline, PipelineError, XmlPipeline

PIPELINES = {".jsonl": JsonLinesPipeline, ".csv": CsvPipeline, ".xml": XmlPipeline}
BIG = "x" * 100_000


@pytest.fixture(params=PIPELINES)
def suffix(request):
    return request.param


class Clogged:
    """A pipeline on a pipe that nobody reads yet, with its writer stuck in item 0."""

    def __init__(self, suffix):
        self.suffix = suffix
        os.mkfifo("pipe")
        self._pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.pipeline = PIPELINES[suffix]("pipe")

    async def submit(self, count):
        await self.pipeline.open(None)
        calls = [asyncio.create_task(self.pipeline.process_item({"n": "0", "pad": BIG}, None))]
        await asyncio.sleep(0.05)
        calls += [
            asyncio.create_task(self.pipeline.process_item({"n": str(n), "pad": ""}, None))
            for n in range(1, count)
        ]
        await asyncio.sleep(0.05)
        return calls

    async def written(self):
        os.set_blocking(self._pipe, True)
        with open(self._pipe, "rb") as pipe:
            Path(f"out{self.suffix}").write_bytes(await asyncio.to_thread(pipe.read))
        return [int(row["n"]) for row in rows(f"out{self.suffix}")]


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_concurrent_calls_are_written_whole_in_order_by_one_task(suffix):
    pipeline, before = PIPELINES[suffix](f"new/folder/out{suffix}"), asyncio.all_tasks()
    await pipeline.open(None)
    assert len(asyncio.all_tasks() - before) == 1
    items = [{"n": str(n), "pad": "x" * (n * 100)} for n in range(200)]
    assert await asyncio.gather(*(pipeline.process_item(item, None) for item in items)) == items
    await pipeline.close(None)
    assert rows(f"new/folder/out{suffix}") == items
    assert asyncio.all_tasks() == before


@posix_only
async def test_sixteen_admitted_calls_outlive_their_callers_and_the_rest_do_not(suffix):
    clogged = Clogged(suffix)
    await cancel(*await clogged.submit(30))
    written, _ = await asyncio.gather(clogged.written(), clogged.pipeline.close(None))
    assert written == list(range(1 + 16))


@posix_only
async def test_close_drains_what_was_admitted_and_refuses_the_rest(suffix):
    clogged = Clogged(suffix)
    calls = await clogged.submit(20)
    closing = asyncio.create_task(clogged.pipeline.close(None))
    await asyncio.sleep(0)
    with pytest.raises(PipelineError, match="closed"):
        await clogged.pipeline.process_item({"n": "99"}, None)
    assert await clogged.written() == list(range(17))
    await closing
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [isinstance(result, PipelineError) for result in results] == [False] * 17 + [True] * 3


@posix_only
async def test_a_cancelled_close_goes_on_and_reopening_waits_for_it(suffix):
    clogged = Clogged(suffix)
    calls = await clogged.submit(5)
    closing = asyncio.create_task(clogged.pipeline.close(None))
    await asyncio.sleep(0)
    await cancel(closing)
    with pytest.raises(PipelineError, match="still closing"):
        await clogged.pipeline.open(None)
    assert await clogged.written() == list(range(5))
    await asyncio.gather(*calls, clogged.pipeline.close(None))
    os.unlink("pipe")
    await clogged.pipeline.open(None)
    await clogged.pipeline.close(None)


async def test_a_second_open_fails_before_touching_the_file(suffix):
    pipeline = PIPELINES[suffix](f"out{suffix}")
    await pipeline.open(None)
    await pipeline.process_item({"pad": BIG}, None)
    with pytest.raises(PipelineError, match="already open"):
        await pipeline.open(None)
    await pipeline.close(None)
    assert rows(f"out{suffix}") == [{"pad": BIG}]


@posix_only
async def test_an_io_error_is_kept_and_nothing_more_is_written(suffix):
    import resource

    pipeline, limits = PIPELINES[suffix](f"out{suffix}"), resource.getrlimit(resource.RLIMIT_FSIZE)
    await pipeline.open(None)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, limits[1]))
    try:
        with pytest.raises(PipelineError, match="File too large"):
            await pipeline.process_item({"pad": BIG * 201}, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for call in (pipeline.process_item({"pad": BIG}, None), pipeline.close(None)):
        with pytest.raises(PipelineError, match="File too large"):
            await call
    assert os.path.getsize(f"out{suffix}") == 20_000_000


@posix_only
async def test_an_error_is_logged_though_its_caller_was_cancelled(caplog):
    pipeline = JsonLinesPipeline("/dev/full")
    await pipeline.open(None)
    call = asyncio.create_task(pipeline.process_item({"pad": BIG}, None))
    await asyncio.sleep(0)
    await cancel(call)
    await asyncio.sleep(0.1)
    assert "No space left" in caplog.text
    with pytest.raises(PipelineError):
        await pipeline.close(None)


async def test_a_write_is_buffered_and_close_flushes_without_fsync(suffix, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("fsync"))
    pipeline = PIPELINES[suffix](f"out{suffix}")
    await pipeline.open(None)
    await pipeline.process_item({"a": "needle"}, None)
    assert "needle" not in Path(f"out{suffix}").read_text()
    await pipeline.close(None)
    assert rows(f"out{suffix}") == [{"a": "needle"}]


def test_a_loop_that_ends_in_good_order_lets_the_writer_finish(suffix):
    async def forget_to_close():
        pipeline = PIPELINES[suffix](f"out{suffix}")
        await pipeline.open(None)
        await pipeline.process_item({"a": "1"}, None)

    asyncio.run(forget_to_close())
    assert rows(f"out{suffix}") == [{"a": "1"}]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bombyx-writer")]


async def test_open_truncates_csv_and_xml_and_appends_to_json_lines(suffix):
    Path(f"out{suffix}").write_text(json.dumps({"a": "old"}))
    pipeline = PIPELINES[suffix](f"out{suffix}")
    with pytest.raises(PipelineError, match="not open"):
        await pipeline.process_item({}, None)
    await pipeline.open(None)
    assert ("old" in Path(f"out{suffix}").read_text()) == (suffix == ".jsonl")
    with pytest.raises(PipelineError, match="cannot be written as JSON"):
        await pipeline.process_item({"a": object()}, None)
    await pipeline.process_item({"a": "new"}, None)
    await pipeline.close(None)
    assert rows(f"out{suffix}") == [{"a": "old"}] * (suffix == ".jsonl") + [{"a": "new"}]
