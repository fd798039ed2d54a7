"""Logins against a real application, whose sessions are deleted in the middle of the crawl."""

import random
import sys
from pathlib import Path

import pytest
from helpers import ROOT, collect, need_module, running
from server import free_port

from bombyx import Spider


class Users(Spider):
    def __init__(self, site):
        self.site, self.start_urls = site, [f"{site}/admin/auth/user/?p=1"]

    async def login(self, session):
        form = await self.fetch(f"{self.site}/admin/login/?next=/admin/")
        await self.fetch(form.submit("#login-form", {"username": "user0", "password": "silk"}))

    def logged_out(self, response):
        return response.select_first("#login-form") is not None

    def parse(self, response):
        yield response.follow_css(".paginator a")
        for href in response.select_attrs("#result_list tbody th a", "href"):
            yield response.follow(href.partition("change/")[0] + "history/", callback=self.user)

    def user(self, response):
        return {"name": response.text_from("#content h1").removeprefix("Change history: ")}


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    need_module("django")
    folder, port = tmp_path_factory.mktemp("django"), free_port()
    with running(sys.executable, ROOT / "tests/django_admin.py", port, port=port, cwd=folder):
        yield folder, f"http://127.0.0.1:{port}"


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("workers", [1, 2])
def test_every_user_comes_once_with_one_login_for_each_lapse(admin, workers, request):
    folder, site = admin
    for run in range(request.config.getoption("lapse_runs")):
        rng = random.Random(run)
        Path(folder, "lapse-after").write_text(f"{rng.randrange(20, 120)} {rng.randrange(20, 120)}")
        Path(folder, "logins").write_text("")
        report, items = collect(Users(site), workers=workers)
        assert sorted(item["name"] for item in items) == sorted(f"user{n}" for n in range(300))
        assert (report.ok, report.retries, Path(folder, "logins").read_text()) == (True, 0, "login\n" * 3)
