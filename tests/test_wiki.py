"""Crawls of real applications from Debian: DokuWiki logged in, and MediaWiki logged out."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest
from helpers import collect, program, running, unavailable
from server import free_port

from bombyx import Spider

DOKUWIKI = Path("/usr/share/dokuwiki")
PAGES = ["start", "logout", "delete", *(f"{kind}:page{n}" for kind in ("silk", "wool") for n in range(14))]

SETTINGS = """<?php
$conf['savedir'] = '{data}';
$conf['useacl'] = 1;
$conf['superuser'] = '@admin';
$conf['updatecheck'] = 0;
$conf['dnslookups'] = 0;
"""

# Each page gets two revisions. The older is dated back, as DokuWiki would else wait a second for the next.
WRITE_PAGES = """<?php
require '{dokuwiki}/inc/init.php';
$pages = explode(' ', '{pages}');
foreach ($pages as $n => $id) {{
    io_saveFile(wikiFN($id), "====== $id ======\\nA draft.");
    touch(wikiFN($id), time() - 9000);
    clearstatcache();
    $links = array_map(fn($other) => "[[:$other]]", array_slice($pages, 2 * $n + 1, 2));
    saveWikiText($id, "====== $id ======\\nThe final text. " . implode(' ', $links), 'finish');
}}
"""


@pytest.fixture
def wiki(tmp_path):
    """The URL of a wiki whose settings, sessions and data are all in `tmp_path`."""
    if not DOKUWIKI.exists():
        unavailable("dokuwiki")
    conf, data = tmp_path / "conf", tmp_path / "data"
    conf.mkdir()
    for name in [
        "pages",
        "attic",
        "media",
        "media_attic",
        "media_meta",
        "meta",
        "cache",
        "index",
        "locks",
        "tmp",
        "log",
    ]:
        (data / name).mkdir(parents=True)
    (conf / "local.php").write_text(SETTINGS.format(data=data))
    (conf / "acl.auth.php").write_text("* @ALL 0\n")
    (conf / "users.auth.php").write_text(
        f"ada:{hashlib.md5(b'silk').hexdigest()}:Ada:ada@a.test:admin,user\n"
    )
    Path("first.php").write_text(f"<?php define('DOKU_CONF', '{conf}/');")
    Path("write.php").write_text(WRITE_PAGES.format(dokuwiki=DOKUWIKI, pages=" ".join(PAGES)))
    php = [
        program("php"),
        "-d",
        f"auto_prepend_file={tmp_path}/first.php",
        "-d",
        f"session.save_path={data}/tmp",
    ]
    subprocess.run([*php, "write.php"], check=True, capture_output=True)
    port = free_port()
    with running(*php, "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", DOKUWIKI, port=port):
        yield f"http://127.0.0.1:{port}/doku.php"


class Reader(Spider):
    def __init__(self, url):
        self.start_urls = [f"{url}?id=start&do=login"]

    def parse(self, response):
        return response.submit("#dw__login", {"u": "ada", "p": "silk"}, callback=self.read)

    def read(self, response):
        yield {"title": response.text_from(".page h1"), "user": response.text_from("li.user")}
        yield response.follow_links()


def contents():
    files = [
        *Path("data/pages").rglob("*.txt"),
        *Path("data/attic").rglob("*.gz"),
        *Path("data/meta").rglob("*.changes"),
    ]
    return {path: path.read_bytes() for path in [*files, *Path("conf").iterdir()]}


def test_a_logged_in_crawl_of_a_wiki_ends_with_every_page_and_changes_nothing(wiki):
    before = contents()
    assert len(list(Path("data/attic").rglob("*.gz"))) == 2 * len(PAGES) == 62
    report, items = collect(Reader(wiki), max_pages=100, concurrency_per_host=4)
    assert (report.ok, report.finished) == (True, True)
    assert report.pages + report.missing_count + report.skipped.get("redirect_duplicate", 0) < 100
    assert {item["title"] for item in items} >= set(PAGES)
    assert all("Ada" in item["user"] for item in items)
    assert report.skipped["logout"] >= len(PAGES)
    assert contents() == before
    assert not list(Path("data/locks").glob("*.lock"))


MEDIAWIKI = Path("/usr/share/mediawiki")
ARTICLES = [f"Silk {n}" for n in range(12)]


@pytest.fixture
def mediawiki(tmp_path):
    """Each article has two revisions. The last is linked only from its category and the special pages."""
    if not MEDIAWIKI.exists():
        unavailable("mediawiki")
    port, env = free_port(), {**os.environ, "MW_CONFIG_FILE": f"{tmp_path}/LocalSettings.php"}
    php = [program("php"), "-d", "opcache.enable_cli=1", "-d", f"session.save_path={tmp_path}"]

    def maintain(script, *arguments):
        subprocess.run(
            [*php, MEDIAWIKI / "maintenance" / script, *arguments], check=True, capture_output=True, env=env
        )

    options = f"--dbtype=sqlite --dbpath={tmp_path} --confpath={tmp_path} --scriptpath= --skins=Vector"
    maintain(
        "install.php",
        *options.split(),
        f"--server=http://127.0.0.1:{port}",
        "--pass=mulberry-leaves",
        "W",
        "Ada",
    )
    with open("LocalSettings.php", "a") as settings:
        settings.write(
            f"$wgPingback = $wgUseInstantCommons = false; $wgCacheDirectory = '{tmp_path}/cache';\n"
        )
    texts = {title: f"[[Silk {min(n + 1, 10)}]] [[Category:Silk]]" for n, title in enumerate(ARTICLES)}
    pages = "".join(
        f"<page><title>{title}</title><ns>0</ns>"
        + "".join(
            f"<revision><timestamp>203{n}-01-01T00:00:00Z</timestamp><contributor><username>Ada</username>"
            f"</contributor><text>Version {n}. {text}</text></revision>"
            for n in range(2)
        )
        + "</page>"
        for title, text in (texts | {"Main Page": "[[Silk 0]]"}).items()
    )
    Path("dump.xml").write_text(
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{pages}</mediawiki>'
    )
    maintain("importDump.php", "dump.xml")
    with running(*php, "-S", f"127.0.0.1:{port}", "-t", MEDIAWIKI, port=port, env=env):
        yield f"http://127.0.0.1:{port}/index.php"


class Visitor(Spider):
    def __init__(self, url):
        self.start_urls = [url]

    def parse(self, response):
        yield {"url": response.url, "title": response.text_from("h1")}
        yield response.follow_links()


def test_a_logged_out_crawl_of_mediawiki_ends_with_every_article(mediawiki):
    report, items = collect(Visitor(mediawiki), max_pages=400, concurrency_per_host=2)
    assert (report.ok, report.finished) == (True, True)
    assert {item["title"] for item in items} >= set(ARTICLES)
