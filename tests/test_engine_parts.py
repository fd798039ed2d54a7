"""The queue, frontier, throttle and recovery, each by itself; and the engine's shortcuts against plain ways."""

import collections
import contextlib
import gzip
import itertools
import json
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from helpers import Doing, rows
from hypothesis import given, settings
from hypothesis import strategies as st

from bombyx import CallbackPipeline, HtmlResponse
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.schedule import queue
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.schedule.pace import Pace, Throttle
from bombyx.engine.run import plan_for, run_blocking
from bombyx.job import job as job_module
from bombyx.job.entries import Entry, Recipe
from bombyx.job.job import Job
from bombyx.job.state import OutputState
from bombyx.outputs import recovery
from bombyx.outputs.json import GzipLines, Lines

few = settings(max_examples=40)


@contextlib.contextmanager
def frontier_in(path=None, pace=Pace(99, 0, 0)):  # noqa: B008
    with contextlib.closing(Job(path, "spider")) as job:
        yield job, Frontier(job.queue, job.state, lambda _: pace)


def entry(number, host="a", priority=0):
    return Entry(-priority, number, f"http://{host}.test/{number}", Recipe(priority=priority))


def take(frontier, now=0):
    if (host := frontier.next_host(now, entries_too=True)) is None:
        return None
    taken = frontier.first(host)
    frontier.lease(host, 0)
    host.send(now)
    frontier.place(host)
    return taken


steps = st.one_of(
    st.tuples(st.sampled_from("abc"), st.integers(-1, 1)), st.sampled_from(["take", "end", "commit", "crash"])
)


@few
@given(st.lists(steps, min_size=20, max_size=80), st.sampled_from([1, 6, 4096]))
def test_the_queue_gives_what_a_sorted_list_would_however_little_is_in_memory(script, in_memory):
    waiting, leased, committed = [], [], []
    script = iter(enumerate([*script, *["take"] * len(script)]))
    with mock.patch.object(queue, "_IN_MEMORY_ENTRIES", in_memory), tempfile.TemporaryDirectory() as folder:
        for first in script:
            with frontier_in(Path(folder, "job")) as (job, frontier):
                for number, step in itertools.chain([first], script):
                    if step == "crash":
                        waiting, leased = list(committed), []
                        break
                    if step == "commit":
                        job.commit()
                        committed = waiting + leased
                    elif step == "end" and leased:
                        frontier.remove(leased.pop(0))
                    elif step == "take":
                        waiting.sort(key=lambda each: (each.rank, each.id))
                        assert take(frontier) == (waiting[0] if waiting else None)
                        leased += waiting[:1]
                        del waiting[:1]
                    elif step != "end":
                        waiting.append(entry(number, *step))
                        frontier.add(waiting[-1])
                    assert frontier.is_empty == (not waiting and not leased)


def test_the_frontier_passes_over_a_host_that_is_full_or_must_wait():
    with frontier_in(pace=Pace(2, 5, 5)) as (_, frontier):
        for number, host in enumerate("aaab"):
            frontier.add(entry(number, host))
        assert [take(frontier).id, take(frontier).id, take(frontier)] == [0, 3, None]
        assert (frontier.next_wake(1), take(frontier, 4.9), frontier.is_empty) == (4, None, False)
        assert [take(frontier, 5).id, take(frontier, 60)] == [1, None]


def test_a_delayed_entry_is_pending_and_comes_when_it_is_due():
    with frontier_in() as (job, frontier), mock.patch("time.time", return_value=100) as clock:
        frontier.add(entry(1), delay=10)
        assert (take(frontier), frontier.is_empty, frontier.next_wake(0), job.totals.pending) == (
            None,
            False,
            10,
            1,
        )
        clock.return_value = 110
        assert take(frontier).id == 1


def test_the_throttle_widens_once_for_each_round_of_refusals_and_five_times_at_most():
    throttle = Throttle(usual_gap=1)
    for _ in range(8):
        throttle.refused(sent_at=0, now=1)
    assert throttle.gap == 1.4
    for moment in range(2, 20):
        throttle.refused(sent_at=moment, now=moment + 0.5)
    assert throttle.gap == 1.4 * 2**4


def test_the_throttle_narrows_with_each_answer_until_it_is_lifted():
    throttle = Throttle(usual_gap=1)
    throttle.refused(0, 1)
    assert [throttle.served() for _ in range(27)] == [True] * 26 + [False]


@few
@given(st.data(), st.sampled_from([Lines, GzipLines]), st.booleans())
def test_recovery_completes_a_file_that_was_cut_at_any_byte(data, kind, zeros):
    batches = [b'{"a":1}\n{"a":2}\n', b'{"a":3}\n']
    with tempfile.TemporaryDirectory() as folder:
        document = kind(Path(folder, "o.gz" if kind is GzipLines else "o.jsonl"))
        old, pending = document.encode(b'{"a":0}\n'), list(enumerate(batches, 1))
        owed = b"".join(map(document.encode, batches))
        cut = data.draw(st.integers(0, len(owed)))
        document.path.write_bytes(old + owed[:cut] + bytes(zeros * (len(owed) - cut)))
        *_, state = recovery.examine_appended(
            document, OutputState("", start=len(old), end=len(old)), pending
        )()
        # A batch of which nothing had reached the file is left for the usual delivery.
        assert rows(document.path) == [{"a": n} for n in range([1, 3, 4][state.written])]
        assert state.written == (2 if zeros or cut > len(document.encode(batches[0])) else cut > 0)
        assert list(recovery.examine_appended(document, state, [])())[-1] == state


@pytest.mark.parametrize("found", [b"", b"not a row\n", gzip.compress(b"{}\n", mtime=0)])
def test_recovery_refuses_a_file_that_is_shorter_or_has_other_things_added(found):
    Path("o.jsonl").write_bytes(found and b"{}\n" + found + b"\n")
    with pytest.raises(recovery.Changed):
        recovery.examine_appended(Lines(Path("o.jsonl")), OutputState("", start=3, end=3), [(1, b"[]\n")])


@few
@given(st.lists(st.tuples(st.sampled_from(["add", "put", "in", "commit"]), st.integers(0, 12)), min_size=30))
def test_a_key_set_is_a_set_however_small_its_cache(script):
    model = set()
    with mock.patch.object(job_module, "_KEY_BYTES", 500), contextlib.closing(Job(None, "spider")) as job:
        for step, key in ((step, f"/{number}#é") for step, number in script):
            assert key in job.landed.perhaps_new([key]) or key in model
            if step == "commit":
                job.commit()
            elif step == "in":
                assert (key in job.landed) == (key in model)
            else:
                assert getattr(job.landed, step)(key) in (None, key not in model)
                model.add(key)


values = st.sampled_from([0, False, 1.5, "", "x", ':""', None, [], [0], {}, {"a": ""}])
items = st.one_of(
    st.fixed_dictionaries({"a": values, "b": values}), st.dictionaries(st.sampled_from('ab"é'), values)
)


@given(st.lists(st.lists(items | values, min_size=1, max_size=3), max_size=6))
def test_fields_are_counted_as_if_every_item_were_decoded(pages):
    expected = collections.Counter()
    with contextlib.closing(Job(None, "spider")) as job:
        stats = Stats(job)
        for some in pages:
            stats.add_items(
                b"".join(json.dumps(item, separators=",:").encode() + b"\n" for item in some), len(some)
            )
            job.commit()
            for item in filter(lambda item: isinstance(item, dict), some):
                expected.update({name: int(value not in ("", None, [], {})) for name, value in item.items()})
        assert job.totals.fields == dict(expected)


@settings(max_examples=15)
@given(st.lists(items, min_size=1, max_size=5), st.none() | st.integers(1, 6))
def test_rows_that_pass_no_pipeline_equal_those_that_pass_an_idle_one(yielded, limit):
    def run(folder, pipelines):
        spider, output = Doing(lambda *_: yielded, "http://a.test/"), Path(folder, f"{len(pipelines)}.jsonl")
        plan = plan_for(spider, {"output": output, "max_items": limit, "item_pipelines": pipelines})
        report = run_blocking(plan._replace(transport=OnePage())).report
        return output.read_bytes(), report.items, report.held_items, report.fields

    with tempfile.TemporaryDirectory() as folder:
        assert run(folder, []) == run(folder, [CallbackPipeline(lambda *_: None)])


class OnePage:
    async def send(self, hop):
        return HtmlResponse(hop.url, request=hop.request)
