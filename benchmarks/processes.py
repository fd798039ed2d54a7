"""Each crawler's own environment, and measuring one whole process in it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
PEERS = {
    "scrapy": "scrapy==2.20.0 openpyxl==3.1.5",
    "scrapling": "scrapling[fetchers]==0.5",
    "crawlee": "crawlee[parsel]==1.11.0",
    "silkworm": "silkworm-rs[polars]==0.16.0",
}
BROWSER_PEERS = {
    "scrapy-playwright": "scrapy==2.20.0 scrapy-playwright==0.0.48 playwright==1.66.1",
    "crawlee-playwright": "crawlee[playwright]==1.11.0 playwright==1.66.1",
}
EXTRACTORS = {"trafilatura": "trafilatura==2.4.0 lxml_html_clean", "markitdown": "markitdown[pdf]==0.1.10"}
_EXTRAS = {"adapter": "scrapy", "dask": "cluster", "documents": "documents"}

# A process's peak memory starts at its parent's, so the parent is one that has next to none.
_METER = """
import json, os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
wall = time.perf_counter() - began
print(json.dumps([usage.ru_utime + usage.ru_stime, usage.ru_stime, wall, usage.ru_maxrss / 1024]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    cpu: float
    kernel: float
    """The part of `cpu` that the kernel took."""
    wall: float
    megabytes: float
    printed: str


def program(crawler: str, name: str = "python") -> Path:
    """A program in the crawler's environment, which is made on first use, from this Python."""
    peers = PEERS | BROWSER_PEERS | EXTRACTORS
    kind = crawler if crawler in peers or crawler in _EXTRAS else "bombyx"
    folder = HERE / ".work" / f"{kind}-{sys.version_info.major}.{sys.version_info.minor}"
    if not (folder / "ready").exists():
        extra = _EXTRAS.get(kind, "parquet")
        wanted = (
            [*peers[kind].split(), "uvloop"] if kind in peers else ["--editable", f"{HERE.parent}[{extra}]"]
        )
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted, "pydantic"], check=True)
        (folder / "ready").touch()
    return folder / "bin" / name


def measure(command: list, folder: Path, **env: str) -> Usage:
    clean = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    clean.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers were compiled when they were installed
    arguments = [sys.executable, "-S", "-c", _METER, *map(str, command)]
    done = subprocess.run(
        arguments, cwd=folder, env=clean | env, capture_output=True, text=True, timeout=3600
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    *printed, figures = done.stdout.splitlines()
    return Usage(*json.loads(figures), "\n".join(printed))
