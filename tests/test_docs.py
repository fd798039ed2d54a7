"""The manual is run: each page's `python` and `console` blocks, in order, in an empty folder."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import IS_WINDOWS, ROOT, posix_only, program

from bombyx.demo import PracticeSite

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def without_a_shell(line):
    name, *words = shlex.split(line)
    if name not in ("bombyx", "pytest"):
        pytest.skip("it needs a POSIX shell")
    return [sys.executable, "-m", name, *words]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs(page):
    if any(re.search(r"[Rr]ender\b", code) for _, code in blocks(page)):
        program("chromium")
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with PracticeSite() as site:
        for kind, code in blocks(page):
            code = code.replace("http://127.0.0.1:8765", site.url)
            if kind == "python":
                name = re.match(r"# (\w+\.py)\n", code)
                Path(file := name[1] if name else "snippet.py").write_text(code, "utf-8")
                commands = [[sys.executable, file]]
            else:
                lines = re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.M)
                commands = (
                    list(map(without_a_shell, lines)) if IS_WINDOWS else [["bash", "-ec", "\n".join(lines)]]
                )
            for command in commands:
                done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, timeout=120)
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
    index = (ROOT / "docs/index.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.name})" not in index] == ["index.md"]


@posix_only
def test_the_reference_is_what_make_docs_writes():
    written = runpy.run_path(ROOT / "docs/make_reference.py")["reference"]()
    assert written == (ROOT / "docs/reference.md").read_text("utf-8")
