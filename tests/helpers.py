"""What many test files share. Spiders stand at the top of a module so that workers can import them."""

import csv
import ctypes
import gzip
import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bombyx import Spider, run_spider

ROOT = Path(__file__).parent.parent
BOMBYX = [sys.executable, "-m", "bombyx"]
LACKS = " is not installed"
IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
SLOWNESS = 10 if IS_WINE else 1
"""Wine runs through QEMU, so every wait there is this much longer."""
KILLED = 1 if IS_WINDOWS else -9
"""The exit status after `process.kill()`."""
posix_only = pytest.mark.skipif(IS_WINDOWS, reason="it uses a part of POSIX that Windows lacks")


class Titles(Spider):
    """A row for each page, and every link followed. A start is a URL or a Request."""

    def __init__(self, *starts, allowed_domains=()):
        self.starts, self.allowed_domains = starts, allowed_domains

    def start_requests(self):
        return self.starts

    def parse(self, response):
        yield {"title": response.text_from("h1")}
        yield response.follow_css("a")


class Doing(Titles):
    """Its callback is any function of the spider and the response. For one process only."""

    def __init__(self, parse, *starts, **options):
        super().__init__(*starts, **options)
        self._parse = parse

    def parse(self, response, **kwargs):
        return self._parse(self, response, **kwargs)


def collect(spider, **settings):
    """The report, and the items that this run wrote. They go the default way: to a JSON Lines file."""
    output = Path(".collected", f"{settings.get('job') or uuid.uuid4()}.jsonl")
    before = len(rows(output)) if output.exists() else 0
    report = run_spider(spider, output=output, **{"min_items": 0, **settings})
    assert_balanced(report)
    return report, rows(output)[before:] if output.exists() else []


def titles(spider, **settings):
    report, items = collect(spider, **settings)
    return report, sorted(item["title"] for item in items)


def assert_balanced(report):
    ended = report.pages + sum(report.skipped.values()) + report.missing_count + report.failed_requests
    assert report.requests == ended + report.pending


def reasons(report):
    return sorted(failure.reason for failure in report.failures)


def rows(path):
    """An output's rows, read by a parser that is not Bombyx's."""
    path = Path(path)
    match path.suffix:
        case ".jsonl" | ".gz":
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            return [json.loads(line, parse_constant=pytest.fail) for line in data.splitlines()]
        case ".json":
            return json.loads(path.read_bytes())
        case ".csv":
            with path.open(newline="", encoding="utf-8") as file:
                header, *lines = list(csv.reader(file, strict=True)) or [[]]
            return [dict(zip(header, line, strict=True)) for line in lines]
        case ".xml":
            return [
                {child.tag: child.text or "" for child in item} for item in ElementTree.parse(path).getroot()
            ]
        case ".sqlite":
            with closing(sqlite3.connect(path)) as db:
                db.row_factory = sqlite3.Row
                return [dict(row) for row in db.execute("SELECT * FROM items")]
        case ".parquet":
            import pyarrow.parquet

            return pyarrow.parquet.read_table(path).to_pylist()


def multiset(records):
    return sorted(json.dumps(record, sort_keys=True) for record in records)


def bombyx(*arguments, **options):
    command = [*BOMBYX, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120 * SLOWNESS, **options)


def words_of(line):
    """What a program gets when this printed command is pasted into the shell: on Windows, PowerShell."""
    if not IS_WINDOWS:
        return shlex.split(line)
    legacy = re.fullmatch(r"& \{ \$PSNativeCommandArgumentPassing = 'Legacy'; (.*) @args \}", line.strip())
    typed = re.findall(r"'(?:[^']|'')*'|\S+", legacy[1] if legacy else line)
    words = [word[1:-1].replace("''", "'") if word[0] == "'" else word for word in typed]
    # In that mode a word in double quotes goes on as it is, and the C runtime takes them off.
    return [
        re.sub(r'(\\*)\1("|\Z)\2', r"\1\2", word[1:-1]) if legacy and word.startswith('"') else word
        for word in words
    ]


PRESS_CTRL_C = """
import ctypes, sys
api = ctypes.windll.kernel32
api.FreeConsole()
api.AttachConsole(int(sys.argv[1])) and api.SetConsoleCtrlHandler(None, True) and api.GenerateConsoleCtrlEvent(0, 0)
"""


def interrupt(process):
    """Ctrl-C, for a process of `running`. On Windows it is pressed in that process's console, so workers get it too."""
    if IS_WINDOWS:
        subprocess.run([sys.executable, "-IS", "-c", PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)


def unavailable(what):
    (pytest.fail if os.environ.get("CI") and not IS_WINDOWS else pytest.skip)(what + LACKS)


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or unavailable(name)


def need_module(name):
    if importlib.util.find_spec(name) is None:
        unavailable(name)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds * SLOWNESS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, port=None, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    if IS_WINDOWS:  # a console of its own, or `interrupt` would reach the tests too
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            wait_until(lambda: port is None or is_listening(port))
            yield process
        finally:
            process.kill()
