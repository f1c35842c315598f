"""The Windows functions that the standard library does not wrap."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import wintypes
from typing import Any

INVALID_HANDLE = wintypes.HANDLE(-1).value
LONGEST_PATH = 32768
# The rights to ask about a process, and to read its memory.
READ_MEMORY = 0x410
_NAME_AS_OPENED, _WITHOUT_VOLUME = 0x8, 0x4


def function(library: str, name: str, result: Any, *arguments: Any, checked: bool = True) -> Callable[..., Any]:
    """A `checked` one raises OSError where it gives zero."""
    call = ctypes.WinDLL(library, use_last_error=True)[name]
    call.restype, call.argtypes = result, arguments

    def checking(*values: object) -> Any:
        if not (answer := call(*values)):
            raise ctypes.WinError(ctypes.get_last_error())
        return answer

    return checking if checked else call


close_handle = function("kernel32", "CloseHandle", wintypes.BOOL, wintypes.HANDLE)
create_file = function(
    "kernel32",
    "CreateFileW",
    wintypes.HANDLE,
    wintypes.LPCWSTR,
    *[wintypes.DWORD] * 2,
    wintypes.LPVOID,
    *[wintypes.DWORD] * 2,
    wintypes.HANDLE,
)
_open_process = function("kernel32", "OpenProcess", wintypes.HANDLE, wintypes.DWORD, wintypes.BOOL, wintypes.DWORD)
_module_path = function(
    "kernel32", "K32GetModuleFileNameExW", wintypes.DWORD, *[wintypes.HANDLE] * 2, wintypes.LPWSTR, wintypes.DWORD
)
_final_path = function(
    "kernel32", "GetFinalPathNameByHandleW", wintypes.DWORD, wintypes.HANDLE, wintypes.LPWSTR, *[wintypes.DWORD] * 2
)


@contextlib.contextmanager
def opened_process(pid: int, rights: int) -> Iterator[int]:
    handle = _open_process(rights, False, pid)
    try:
        yield handle
    finally:
        close_handle(handle)


def path_of_module(process: int, module: int | None) -> str:
    """None stands for the program itself."""
    path = ctypes.create_unicode_buffer(LONGEST_PATH)
    _module_path(process, module, path, len(path))
    return path.value


def path_of_file(handle: int) -> str:
    path = ctypes.create_unicode_buffer(LONGEST_PATH)
    try:
        _final_path(handle, path, len(path), 0)
    except OSError:
        # The full form takes a drive letter, and on a share the right to read each folder above the file.
        _final_path(handle, path, len(path), _NAME_AS_OPENED | _WITHOUT_VOLUME)
    return path.value.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")
