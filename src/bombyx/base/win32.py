"""The calls of Windows that Python does not offer. Only `system` imports this."""

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
import os
from ctypes import c_int64, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR
from typing import Any

SHARING_VIOLATION, LOCK_VIOLATION, ACCESS_DENIED = 32, 33, 5

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)


def _function(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(_kernel, name)
    function.restype, function.argtypes = result, parameters
    return function


_create_file = _function("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, c_void_p, DWORD, DWORD, HANDLE)
_lock_file = _function("LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, c_void_p)
_create_job = _function("CreateJobObjectW", HANDLE, c_void_p, LPCWSTR)
_set_job = _function("SetInformationJobObject", BOOL, HANDLE, DWORD, c_void_p, DWORD)
_join_job = _function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_create_timer = _function(
    "CreateTimerQueueTimer", BOOL, c_void_p, HANDLE, c_void_p, c_void_p, DWORD, DWORD, DWORD
)
_delete_timer = _function("DeleteTimerQueueTimer", BOOL, HANDLE, HANDLE, HANDLE)
terminate = _function("TerminateProcess", BOOL, HANDLE, DWORD)
THIS_PROCESS = -1


class _Overlapped(ctypes.Structure):
    _fields_ = (("status", c_size_t * 2), ("offset", c_int64), ("event", HANDLE))


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        *(("times", c_int64 * 2), ("flags", DWORD), ("working_set", c_size_t * 2), ("processes", DWORD)),
        *(("affinity", c_size_t), ("classes", DWORD * 2), ("io", c_int64 * 6), ("memory", c_size_t * 4)),
    )


def open_movable(path: os.PathLike[str], create: bool) -> int:
    """A descriptor that, unlike one from `os.open`, lets the file be renamed or deleted while it is open."""
    read, write, share_all, open_existing, open_always, normal = 1 << 31, 1 << 30, 7, 3, 4, 0x80
    access, disposition = (read | write, open_always) if create else (read, open_existing)
    handle = _create_file(os.fspath(path), access, share_all, None, disposition, normal, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def try_lock(descriptor: int, shared: bool) -> bool:
    """Lock a byte far past the file's end, since nobody else can read or write a locked one."""
    at_once, exclusive, place = 1, 2, ctypes.byref(_Overlapped(offset=2**62))
    if _lock_file(msvcrt.get_osfhandle(descriptor), at_once | (0 if shared else exclusive), 0, 1, 0, place):
        return True
    if (code := ctypes.get_last_error()) != LOCK_VIOLATION:
        raise ctypes.WinError(code)
    return False


def limit_memory(size: int) -> None:
    """Refuse this process more memory, and let a crash end it with no dialog."""
    process_memory, no_dialog, extended_limits = 0x100, 0x400, 9
    limits, job = _JobLimits(flags=process_memory | no_dialog, memory=(size,)), _create_job(None, None)
    _set_job(job, extended_limits, ctypes.byref(limits), ctypes.sizeof(limits))
    _join_job(job, THIS_PROCESS)


_timer = HANDLE()


def exit_after(seconds: float, status: int) -> None:
    """Have a thread of Windows' own end the process, which works while a library holds the GIL. 0 calls it off."""
    if _timer.value:
        _delete_timer(None, _timer, None)
        _timer.value = None
    if seconds:
        _create_timer(ctypes.byref(_timer), None, _kernel.ExitProcess, status, int(seconds * 1000), 0, 0)
