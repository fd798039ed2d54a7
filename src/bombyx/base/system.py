"""Every call that differs between operating systems: locks, syncing, limits, signals and the event loop."""

import fcntl
import math
import os
import resource
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on a new event loop, in a process that may open as many files as a wide crawl needs."""
    import uvloop

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 10_240 if hard < 0 else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return uvloop.run(main)


def open_file_limit() -> int:
    """How many files and sockets this process may have open."""
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return soft if soft > 0 else 2**20


def limit_memory(size: int) -> None:
    """Refuse this process more memory than `size` bytes, where the system can, and let no crash dump its core."""
    for kind, most in ((resource.RLIMIT_DATA, size), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, most))


def limit_time(seconds: float) -> None:
    """End this process after so many more seconds of CPU, or ten times as long on the clock. 0 lifts the limit."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 10 * seconds)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed. False if another process or descriptor holds it."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync(descriptor: int) -> None:
    """Make a file's bytes safe from a power loss. On macOS, fsync leaves them in the drive's cache."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):  # some network file systems have fsync alone
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Make a file safe from a power loss, and its name too."""
    for each in (path, path.resolve().parent):
        descriptor = os.open(each, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def ignore_stop_signals() -> None:
    """Let SIGINT and SIGTERM pass this process by, but not its children, which would inherit SIG_IGN."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def kill_group(leader: int) -> None:
    """End a process that has a session of its own, and all that it has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def is_root() -> bool:
    """Whether this process runs as the superuser."""
    return os.geteuid() == 0


def cache_folder() -> str:
    """Where programs keep what they have downloaded for this user. It may start with ~."""
    return "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"


def usable_cores() -> int:
    """The cores that this process may use, within its CPU affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    root = Path("/sys/fs/cgroup")
    groups = [root]
    with suppress(OSError, IndexError):
        own = root / Path("/proc/self/cgroup").read_text().split("0::/")[1].splitlines()[0]
        groups = [own, *own.parents]
    limits = [[group / "cpu.max"] for group in groups]
    limits.append([root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"])
    for files in limits:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores
