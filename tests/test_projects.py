"""Folders of spiders, shared settings, and what a scheduled crawl tells of itself."""

import itertools
import json
import os
import urllib.request
from pathlib import Path

import pytest
from helpers import BOMBYX, Titles, bombyx, collect, need_module, rows, running, wait_until, words_of
from server import Reply, free_port, in_turn, page, tree

from bombyx import CallbackPipeline, ConfigError, Request, Retry, SpiderError, run_spider

SPIDER = '''
from common import Base
class {name}(Base):
    """The {name} pages."""
    start_urls = [f"{url}/{name}{{n}}" for n in range(12)]
    {more}
'''


@pytest.fixture
def project(serve):
    site = serve({"*": Reply(page("x"), wait=0.03)})
    Path("shops").mkdir()
    base = "import bombyx\nclass Base(bombyx.Spider):\n    def parse(self, response): return {'url': response.url}"
    Path("shops/common.py").write_text(base)
    Path("shops/test_ties.py").write_text("raise SystemExit(9)")
    for name, more in (("Ties", ""), ("Hats", "config = __import__('bombyx').RunConfig(user_agent='own')")):
        Path(f"shops/{name.lower()}.py").write_text(SPIDER.format(name=name, url=site.url, more=more))
    return site


def test_list_shows_each_spider_and_no_base_class(project):
    assert bombyx("list", "shops").stdout.splitlines() == [
        f"hats  {Path('shops/hats.py')}:Hats  The Hats pages.",
        f"ties  {Path('shops/ties.py')}:Ties  The Ties pages.",
    ]


def test_a_folders_spiders_run_side_by_side_within_one_hosts_limits(project):
    done = bombyx("run", "shops", "-o", "{name}.csv", "--concurrency-per-host=3", "--report={name}.json")
    assert (done.returncode, len(rows("ties.csv")), len(rows("hats.csv"))) == (0, 12, 12), done.stderr
    assert ("ties: Done: 12 items" in done.stderr, json.loads(Path("hats.json").read_text())["ok"]) == (
        True,
        True,
    )
    assert max(hit.concurrent for hit in project.log) == 3
    assert len(list(itertools.groupby(target[:3] for target in project.targets))) > 2
    project.log.clear()
    assert (
        bombyx(
            "run", "shops", "-o", "{name}.csv", "--delay=0.1", "--max-pages=5", "--no-obey-robots"
        ).returncode
        == 0
    )
    assert project.log[-1].at - project.log[0].at > 0.8


def test_one_spider_that_fails_or_does_not_load_stops_no_other_and_sets_the_status(project):
    project.routes["/Ties3"] = in_turn(Reply("", 403), Reply("", 403), page("x"))
    Path("shops/broken.py").write_text("1 / 0")
    done = bombyx("run", "shops", "-o", "{name}.csv")
    assert (done.returncode, "ZeroDivisionError" in done.stderr, len(rows("hats.csv"))) == (1, True, 12)
    project.routes.pop("/Ties3")
    assert bombyx(*words_of(done.stderr.split("Next: ")[1].strip())[1:]).returncode == 0
    assert len(rows("ties.csv")) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("shops -o all.csv", "{name}"), ("shops", "standard output"), ("shops:shoes", "It has: hats, ties")],
)
def test_a_wrong_way_to_run_a_folder_is_refused_before_a_fetch(project, arguments, message):
    done = bombyx("run", *arguments.split())
    assert (done.returncode, message in done.stderr, project.log) == (2, True, [])


def test_settings_come_from_the_project_the_spider_the_environment_and_flags_in_that_order(project):
    Path("shops/pyproject.toml").write_text(
        '[tool.bombyx]\nuser-agent = "project"\noutput = "data/{name}.csv"'
    )

    def agent(name, *flags, **variables):
        assert bombyx("run", f"shops:{name}", *flags, env=os.environ | variables).returncode == 0
        return project.log[-1].headers["user-agent"]

    assert [agent("ties"), agent("hats"), agent("hats", BOMBYX_USER_AGENT="variable")] == [
        "project",
        "own",
        "variable",
    ]
    assert agent("hats", "--user-agent=flag", BOMBYX_USER_AGENT="variable", BOMBYX_OBEY_ROBOTS="no") == "flag"
    assert len(rows("shops/data/ties.csv")) == 12
    assert (
        "BOMBYX_CONCURRENCY?"
        in bombyx("run", "shops:ties", env=os.environ | {"BOMBYX_CONCURENCY": "1"}).stderr
    )
    Path("shops/pyproject.toml").write_text("[tool.bombyx]\ndelai = 1")
    assert "pyproject.toml: unknown setting 'delai'" in bombyx("run", "shops:ties").stderr


def test_a_host_may_have_a_pace_of_its_own(serve):
    slow, usual = (serve({"*": Reply(page("x"), wait=0.05)}) for _ in range(2))
    starts = [f"{site.url}/{n}" for site in (slow, usual) for n in range(8)]
    collect(Titles(*starts), hosts={slow.url: {"concurrency_per_host": 1}})
    assert [max(hit.concurrent for hit in site.log) > 1 for site in (slow, usual)] == [False, True]
    with pytest.raises(ConfigError, match="delay or concurrency_per_host"):
        run_spider(Titles(slow.url), hosts={"a.test": {"timeout": 1}})


def test_a_request_may_have_a_dedupe_key_of_its_own(serve):
    url = (site := serve({"*": page("x")})).url
    collect(Titles(*(Request(f"{url}/{path}", key=key) for path, key in ("a1", "b1", "a2"))))
    assert site.targets == ["/a", "/a"]


class Counting(Titles):
    def parse(self, response):
        self.count("cards", 2)
        if response.url.endswith("/7") and not response.request.retry_times:
            raise Retry(delay=0)
        return super().parse(response)

    def finished(self, report):
        Path("alert").write_text(f"{report.reason} {report.counters}")


def test_counters_are_exact_across_retries_resumes_and_workers_and_finished_gets_them(serve, mode):
    spider, saved = (
        Counting(f"{serve(tree(40)).url}/0"),
        CallbackPipeline(lambda _, spider: spider.count("saved")),
    )
    for limit in (15, None):
        report = run_spider(spider, job="job", max_pages=limit, item_pipelines=[saved], **mode)
    assert report.counters == {"cards": 80, "saved": 40}
    assert Path("alert").read_text() == f"finished {report.counters}"


def test_an_alert_that_cannot_be_sent_is_an_error(serve):
    class Alerting(Titles):
        async def finished(self, report):
            await self.fetch(f"{self.starts[0]}/alert")

    with pytest.raises(SpiderError, match=r"finished\(\) failed.*404"):
        run_spider(Alerting(serve({"/": page("x")}).url))


def test_the_report_counts_answers_by_status_size_and_time(serve):
    site = serve({"/slow": Reply("x" * 1000, wait=1), "/500": in_turn(Reply("", 500), "x"), "*": "x" * 10})
    report, _ = collect(Titles(*(f"{site.url}/{path}" for path in ("slow", 500, *range(20)))))
    assert (report.statuses, report.bytes) == ({200: 22, 404: 1, 500: 1}, 1201)
    assert report.latency["p50"] <= report.latency["p90"] < report.latency["p99"] >= 0.9


def test_metrics_are_served_while_the_crawl_runs_and_status_gives_json(serve):
    need_module("prometheus_client")
    site, port = serve(tree(10**6, wait=0.05)), free_port()
    with running(*BOMBYX, "scrape", site.url, "--follow=a", "--metrics", port, port=port):
        wait_until(lambda: json.loads(bombyx("status", "--json").stdout or "{}").get("pages"))
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            assert 'bombyx_responses_total{spider="scrape",status="200"}' in answer.read().decode()
        status = json.loads(bombyx("status", "--json").stdout)
    assert (status["running"], status["ok"], status["spider"]) == (True, False, "scrape")


def test_metrics_go_to_a_text_file_that_a_folders_spiders_share(project):
    need_module("prometheus_client")
    from prometheus_client.parser import text_string_to_metric_families

    assert bombyx("run", "shops", "-o", "{name}.csv", "--metrics=out/all.prom").returncode == 0
    families = text_string_to_metric_families(Path("out/all.prom").read_text())
    samples = {
        (each.name, each.labels["spider"]): each.value for family in families for each in family.samples
    }
    assert [samples[name, "hats"] for name in ("bombyx_items_total", "bombyx_ok")] == [12, 1]
    assert samples["bombyx_pages_total", "ties"] == 12
    with pytest.raises(ConfigError, match="something other"):
        run_spider(Titles(project.url), metrics="ties.csv")
