"""The manual is run: each page's `python` and `console` blocks, in order, in an empty folder."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, program

from bombyx import RunConfig
from bombyx.demo import PracticeSite

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page):
    if any(re.search(r"[Rr]ender\b", code) for _, code in blocks(page)):
        program("chromium")
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with PracticeSite() as site:
        for kind, code in blocks(page):
            code = code.replace("http://127.0.0.1:8765", site.url)
            if kind == "python":
                name = re.match(r"# (\w+\.py)\n", code)
                Path(file := name[1] if name else "snippet.py").write_text(code, "utf-8")
                command = [sys.executable, file]
            else:
                lines = re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.M)
                command = ["bash", "-ec", "\n".join(lines)]
            done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=60)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
            assert "not ok" not in done.stderr, f"{code}\n{done.stderr}"


def test_every_link_leads_somewhere_and_every_page_is_linked():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
        assert [
            link
            for link in re.findall(r"\]\((?!https://)([^)#]+)", prose)
            if not (page.parent / link).exists()
        ] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `(\w+)`", (ROOT / "docs/settings.md").read_text("utf-8"), re.M)
    assert sorted(documented) == sorted(field.name for field in dataclasses.fields(RunConfig))
