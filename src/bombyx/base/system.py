"""Every call that differs between operating systems: the event loop, limits, signals, files and the console."""

import errno
import io
import math
import os
import re
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

IS_WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    from bombyx.base import win32

    BINARY = os.O_BINARY
    STOP_SIGNALS = {signal.SIGINT: signal.SIGINT, signal.SIGBREAK: signal.SIGINT}
    _OUT_OF_TIME = 1460  # ERROR_TIMEOUT
    OVER_LIMIT_STATUSES = (_OUT_OF_TIME, 0xC0000409)
    CRASH_STATUSES = (0xC0000005, 0xC00000FD, 0xC000001D, 0x80000003)
else:
    import fcntl
    import resource

    BINARY = 0
    """The flag without which `os.open` would translate line ends."""
    STOP_SIGNALS = {signal.SIGINT: signal.SIGINT, signal.SIGTERM: signal.SIGTERM}
    """The signals that stop a crawl, each with the one that it is reported as."""
    OVER_LIMIT_STATUSES = (-signal.SIGPROF, -signal.SIGALRM, -signal.SIGABRT)
    """How a process ends at `limit_time`, or when Rust code is refused memory."""
    CRASH_STATUSES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGTRAP)

_DEVICE = r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)"
_FRAGILE = re.compile(r'"|\A(--%)?\Z|\s.*\\\Z', re.S)
"""The words that PowerShell 5, which Windows comes with, does not hand on as they are. 7 has trouble with --%."""
_REPLACE_WAITS = (0.01, 0.05, 0.2, 0.5, 1)


class FileInUse(PermissionError):
    """Windows keeps a file from being written or replaced while some programs have it open."""

    def __init__(self) -> None:
        super().__init__(errno.EACCES, "it is open in another program, such as Excel. Close it there")


# The event loop and processes


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on a new event loop, in a process that may open as many files as a wide crawl needs."""
    if sys.platform == "win32":
        # Neither of asyncio's own loops has both subprocesses, for a browser, and `add_reader`, for Twisted.
        import winloop

        # It would end by handing signals back to an earlier loop, and fail if that has been closed meanwhile.
        with suppress(ValueError):  # not the main thread
            signal.set_wakeup_fd(-1)
        result: T = winloop.run(main)
        return result
    else:
        import uvloop

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard < 0 else min(hard, 65_536)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        return uvloop.run(main)


def open_file_limit() -> int:
    """How many files and sockets this process may have open."""
    if sys.platform == "win32":
        return 16_384  # the ports that it has for outgoing connections
    else:
        soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return soft if soft > 0 else 2**20


def limit_memory(size: int) -> None:
    """Refuse this process more memory than `size` bytes, where the system can, and let no crash dump its core."""
    if sys.platform == "win32":
        win32.limit_memory(size)
    else:
        for kind, most in ((resource.RLIMIT_DATA, size), (resource.RLIMIT_CORE, 0)):
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, most))


def limit_time(seconds: float) -> None:
    """End this process after so many more seconds of CPU, or ten times as long on the clock. 0 lifts the limit.

    On Windows only the clock counts, and the limit is three times as long.
    """
    if sys.platform == "win32":
        win32.exit_after(3 * seconds, _OUT_OF_TIME)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_REAL, 10 * seconds)


def exit_at_once(status: int) -> NoReturn:
    """End this process from any thread, with no cleaning up."""
    if sys.platform == "win32":
        # There, `os._exit` unloads each library, which may wait for a lock that an ended thread held.
        win32.terminate(win32.THIS_PROCESS, status)
    os._exit(status)


def ignore_stop_signals() -> None:
    """Let the stop signals pass this process by, but not its children, which would inherit SIG_IGN."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def kill_group(leader: int) -> None:
    """End a process that has a session of its own, and all that it has started. Windows has no sessions."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def is_root() -> bool:
    """Whether this process runs as the superuser."""
    if sys.platform == "win32":
        return False
    else:
        return os.geteuid() == 0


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


# Files


def open_to_lock(path: Path, mode: int | None = None) -> int:
    """A descriptor for `try_lock`. Given a `mode`, the file must be writable, and is made so if it is missing.

    The file can be renamed meanwhile, and deleted with `remove_locked`. Close it before it is replaced.
    """
    if sys.platform == "win32":
        try:
            return win32.open_movable(path, create=mode is not None)
        except PermissionError as error:
            raise FileInUse() if error.winerror == win32.SHARING_VIOLATION else error from None
    else:
        return os.open(path, os.O_RDONLY) if mode is None else os.open(path, os.O_RDWR | os.O_CREAT, mode)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed. False if another process or descriptor holds it."""
    if sys.platform == "win32":
        return win32.try_lock(descriptor, shared)
    else:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def is_at(descriptor: int, path: Path) -> bool:
    """Whether the path still leads to this open file. A lock on one that has been removed holds nobody off."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


def remove_locked(path: Path) -> None:
    """Delete a file that is open through `open_to_lock`, so that its name is free at once."""
    with suppress(FileNotFoundError, FileInUse):
        if sys.platform == "win32":  # on some drives, a deleted file keeps its name until it is closed
            replace(path, path := path.with_name(f".{os.urandom(8).hex()}.tmp"))
        path.unlink()


def replace(source: Path, target: Path) -> None:
    """Rename a file, over any that is there. Raises FileInUse."""
    if sys.platform == "win32":
        for seconds in _REPLACE_WAITS:  # a virus scanner opens each new file for a moment
            try:
                return os.replace(source, target)
            except PermissionError:
                time.sleep(seconds)
    try:
        os.replace(source, target)
    except PermissionError as error:
        is_held = IS_WINDOWS and (not target.exists() or (target.is_file() and os.access(target, os.W_OK)))
        raise FileInUse() if is_held else error from None


def sync(descriptor: int) -> None:
    """Make a file's bytes safe from a power loss. Windows needs the file to be open for writing."""
    if sys.platform != "win32" and hasattr(
        fcntl, "F_FULLFSYNC"
    ):  # on macOS, fsync stops at the drive's cache
        with suppress(OSError):  # some network file systems have fsync alone
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_path(path: Path, *, name_too: bool = True) -> None:
    """Make a file safe from a power loss, and its name too. On Windows, syncing the file does both."""
    for each in (path, path.resolve().parent) if name_too and not IS_WINDOWS else (path,):
        descriptor = os.open(each, os.O_WRONLY | BINARY if IS_WINDOWS else os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def is_device_name(name: str) -> bool:
    """Whether Windows takes a file of this name, such as aux.csv, for a device."""
    return re.match(_DEVICE, name) is not None


def check_name(path: str | os.PathLike[str]) -> None:
    """Raise OSError for a path that Windows forbids, or under which it would hide what is written."""
    if IS_WINDOWS and os.fspath(path) != os.devnull:
        pure = PureWindowsPath(os.fspath(path))  # from a Path, it would take the a: of out/a:b for a drive
        for name in pure.parts[bool(pure.anchor) :]:
            if found := re.search(r'[<>:"|?*\0-\x1f]', name):
                raise OSError(errno.EINVAL, f"Windows allows no {found[0]!r} in a file's name")
            if is_device_name(name):
                raise OSError(errno.EINVAL, f"Windows takes the name {name} for a device")


def cache_folder() -> str:
    """Where programs keep what they have downloaded for this user. It may start with ~."""
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    if sys.platform == "darwin":
        return "~/Library/Caches"
    return os.environ.get("XDG_CACHE_HOME") or "~/.cache"


def certificates() -> str:
    """As PEM, the certificates to trust where the system keeps none in a file."""
    if sys.platform == "win32":
        import ssl

        import certifi  # Windows fetches most of its roots only when its own TLS first needs them

        own = ssl.create_default_context().get_ca_certs(binary_form=True)
        return "".join(map(ssl.DER_cert_to_PEM_cert, own)) + certifi.contents()
    else:
        return ""


# The console


def use_utf8() -> None:
    """Make the standard streams UTF-8. On Windows, a pipe or a file would get a code page that lacks most letters."""
    for stream in (sys.stdout, sys.stderr) if IS_WINDOWS else ():
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def write(descriptor: int, data: bytes | memoryview) -> int:
    """`os.write`, with a console taking UTF-8, and BrokenPipeError once a pipe's reader has left."""
    if IS_WINDOWS and os.isatty(descriptor):
        with open(descriptor, "wb", buffering=0, closefd=False) as console:
            return console.write(data)
    try:
        return os.write(descriptor, data)
    except OSError as error:
        if IS_WINDOWS and error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
        raise


def quote(word: str) -> str:
    """The word as it must be typed: in PowerShell on Windows, and in a POSIX shell elsewhere."""
    if not IS_WINDOWS:
        return shlex.quote(word)
    if re.fullmatch(r"--?[\w-]*|[\w./\\][\w./\\:=+@%-]*", word, re.A):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


def bombyx_command(*words: str) -> str:
    """`bombyx` and these words, to be pasted into the shell that `quote` is for. More words may follow it."""
    program = "bombyx"
    if IS_WINDOWS and not shutil.which(program):  # Python's installer leaves its scripts off the PATH
        program = f"& {quote(sys.executable)} -m bombyx"
    if not (IS_WINDOWS and any(map(_FRAGILE.search, words))):
        return " ".join([program, *map(quote, words)])

    # No spelling of such a word suits both PowerShell 5 and 7, so 7 is told to pass it on as 5 does.
    def for_program(word: str) -> str:
        return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"' if _FRAGILE.search(word) else word

    line = " ".join(quote(for_program(word)) for word in words)
    return f"& {{ $PSNativeCommandArgumentPassing = 'Legacy'; {program} {line} @args }}"


def complete_names(names: dict[str, Any]) -> None:
    """Have Tab complete these names at a Python prompt. Windows' Python has no readline."""
    if sys.platform != "win32":
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
