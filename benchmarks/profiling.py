"""Where a crawl's CPU time goes, by Linux's perf."""

import subprocess
from collections import Counter
from pathlib import Path

PYTHON = "Python"
LIBRARIES = {
    "wreq": ("/wreq/",),
    "turbohtml": ("/turbohtml/",),
    "SQLite": ("sqlite3",),
    "event loop": ("/uvloop/", "/_asyncio"),
    "msgspec, can_ada, zlib": ("/msgspec/", "can_ada", "libz.", "/zlib."),
}
RECORD = (
    "record",
    "--quiet",
    "--no-buildid",
    "-g",
    "--event=cpu-clock:u",
    "--freq=5000",
    "--output=perf.data",
)


def _owner(stack: str) -> str:
    """The innermost library, unless the interpreter's loop lies nearer. So a library owns the objects that it
    makes, and Python owns the built-in functions that it calls."""
    for frame in stack.splitlines():
        if "_PyEval_EvalFrameDefault" in frame:
            break
        for library, marks in LIBRARIES.items():
            if any(mark in frame.rpartition("(")[2] for mark in marks):
                return library
    return PYTHON


def samples(folder: Path) -> Counter:
    """How many of the user-mode samples that RECORD left in the folder each library owns."""
    command = ["perf", "script", "--input=perf.data", "--fields=ip,sym,dso", "--max-stack=24"]
    text = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return Counter(map(_owner, filter(str.strip, text.split("\n\n"))))
